"""The scores of typed actions. The constants calibrate SigLIP 2 (base, 224) on validation data.

A caption's match with an image has no scale of its own, so each is measured against another
caption on the same view. One threshold then suits every phrase.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmhoi.models.heads.fusion import Fusion, Views, log_box_scores, mix_views
from mmhoi.models.heads.layout_prior import Prior
from mmhoi.models.heads.queries import Kind
from mmhoi.structures.batch import HOIBatch, Queries

# A caption of the subject, against the neutral one.
SUBJECT_VIEWS = 0.8
SUBJECT_GAIN, SUBJECT_BIAS = 0.7, -1.45
ANY_ACTION_WEIGHT = 0.5  # Every action's caption fits a busy subject better than the neutral one.
SUBJECT_SCORE = 2.0  # The weight of the logarithm of its detection score.
# Where a background caption beats the neutral one by more, the subject does something else.
USUAL_LEAD, LEAD_PENALTY = 5.0, 0.5
# A new verb without its object, against the neutral caption.
VERB_GAIN, CAPTION_WEIGHT, VERB_BIAS = 0.8, 0.5, -1.85
# A caption against the same less its modifiers.
MODIFIER_GAIN, MODIFIER_BIAS = 1.5, 1.0
# A new class. Its box says that it is there, so its caption counts less than a subject's.
NEW_CLASS_GAIN, NEW_CLASS_BIAS, NEW_CLASS_LAYOUT = 0.5, 0.8, 1.5
RIVAL_MATCH, RIVAL_GAIN, RIVAL_BIAS = 0.4, 3.0, 1.5
UNKNOWN_VERB = -1.0  # Its layout logit, against that of the likeliest rival.


def query_scores(
    queries: Queries,
    batch: HOIBatch,
    views: Views,
    own_scores: Tensor,
    prior: Prior,
    background: Tensor,
    fusion: Fusion,
) -> Tensor:
    """Return the (P, Q) probabilities.

    Args:
        own_scores: (P, V) those of the head's own verbs.
        background: (B, D) captions of everyday actions.
    """
    full, general, verb = (views.match(texts) for texts in queries.texts.unbind(dim=1))
    neutral = views.match(queries.neutral)
    best_background = views.match(background).logsumexp(dim=2, keepdim=True)

    def of_pairs(values: Tensor, share: float = fusion.subject_views) -> Tensor:
        return mix_views(values[views.rows], batch, share)

    penalty = LEAD_PENALTY * F.softplus((best_background - neutral).mean(dim=1) - USUAL_LEAD)
    penalty += ANY_ACTION_WEIGHT * (views.match(queries.any_action) - neutral).mean(dim=1)
    margin = of_pairs(general - neutral, SUBJECT_VIEWS) - penalty[views.rows]
    sure_subject = SUBJECT_SCORE * log_box_scores(batch)[0]
    by_subject = SUBJECT_GAIN * margin + SUBJECT_BIAS + sure_subject + fusion.typed

    verb_margin = of_pairs(verb - neutral) + CAPTION_WEIGHT * of_pairs(general - best_background)
    by_verb_alone = (
        VERB_GAIN * verb_margin
        + VERB_BIAS
        + F.logsigmoid(prior.interacts)
        + fusion.box_logits(batch)
    )
    by_verb_alone = fusion.compete(by_verb_alone + fusion.typed, batch).sigmoid() * views.seen
    by_synonym = (own_scores[:, queries.similar] * queries.similarity).amax(dim=2)

    rivals = of_pairs(views.match(queries.rivals.flatten(0, 1)))
    rivals = rivals.unflatten(1, queries.rivals.shape[:2])
    best_verb = _beats_rivals(queries, prior, of_pairs(general), rivals)
    near = F.logsigmoid(prior.interacts + NEW_CLASS_LAYOUT)
    with_new_class = fusion.compete(NEW_CLASS_GAIN * by_subject + NEW_CLASS_BIAS + near, batch)

    by_kind = {
        Kind.OWN: by_synonym,
        Kind.NEW_VERB: by_synonym.maximum(by_verb_alone),
        Kind.NEW_CLASS: with_new_class.sigmoid() * best_verb,
        Kind.SUBJECT: by_subject.sigmoid(),
    }
    scores = torch.ones_like(by_subject)  # Those of `Kind.NO_VERB`.
    for kind, own in by_kind.items():
        scores = torch.where(queries.kinds == int(kind), own, scores)
    fits_modifiers = torch.sigmoid(MODIFIER_GAIN * of_pairs(full - general) + MODIFIER_BIAS)
    return torch.where(queries.has_modifiers, scores * fits_modifiers, scores)


def _beats_rivals(queries: Queries, prior: Prior, matches: Tensor, rivals: Tensor) -> Tensor:
    """Return (P, Q): how well each verb holds up against the commonest, by layout and by caption.

    Args:
        matches: (P, Q) with the actions' captions, and ``rivals`` (P, Q, R) with theirs.
    """
    rival_layout = prior.verbs[:, queries.rival_verbs]
    unknown = rival_layout.amax(dim=1, keepdim=True) + UNKNOWN_VERB
    layout = torch.where(
        queries.similarity[:, 0] > 0, prior.verbs[:, queries.similar[:, 0]], unknown
    )
    best_rival = (rival_layout[:, None] + RIVAL_MATCH * rivals).amax(dim=2)
    lead = layout + RIVAL_MATCH * matches - best_rival
    has_rivals = queries.rivals.flatten(1).ne(0).any(dim=1)
    return torch.where(has_rivals, torch.sigmoid(RIVAL_GAIN * lead + RIVAL_BIAS), 1)
