"""How what a crop shows, what the boxes suggest and the detector's scores make one logit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmhoi.models.heads.layout_prior import Prior, cell_count, cells, first_of_class, first_rows
from mmhoi.perception.tiles import LARGE, SMALL
from mmhoi.structures.batch import HOIBatch

SURE = 2.0  # Boxes cannot make a pair more likely than this logit to show a caption.
CLEAR_LEAD = 0.1  # A pair that trails another by this logit takes the whole penalty.
LOWEST = -1e4


class Views(NamedTuple):
    """What the encoder saw of P pairs.

    Attributes:
        embeddings: (L + 1, views, D). The first view is the context, any other a part of the
            subject. The last row is zeros.
        rows: (P,) each pair's row; the last for a pair that was not looked at.
        seen: (P, 1) True for the others.
    """

    embeddings: Tensor
    rows: Tensor
    seen: Tensor

    @classmethod
    def of(cls, batch: HOIBatch, channels: int) -> "Views":
        """Read a `CropEncoder`'s features. Labels without images have none."""
        features = batch.named_features
        name = "view" if "view" in features else "crop"
        if name not in features:
            rows = torch.zeros_like(batch.pair_images)
            return cls(batch.boxes.new_zeros(1, 1, channels), rows, rows[:, None] > 0)
        embeddings = features[name].float()
        embeddings = F.pad(
            embeddings if name == "view" else embeddings[:, None], (0, 0, 0, 0, 0, 1)
        )
        in_image = row_of_pair(batch, name)
        first = first_rows(batch.feature_images[name], len(batch.sizes))[batch.pair_images]
        rows = torch.where(in_image >= 0, first + in_image, len(embeddings) - 1)
        return cls(embeddings, rows, (in_image >= 0)[:, None])

    def match(self, texts: Tensor) -> Tensor:
        """Return the (L + 1, views, C) match with (C, D) captions, in logits."""
        with torch.autocast(self.embeddings.device.type, enabled=False):
            return self.embeddings @ texts.float().T


def row_of_pair(batch: HOIBatch, name: str) -> Tensor:
    """Return (P,): which of its image's rows of ``crop`` or ``view`` shows each pair, or -1."""
    table = batch.named_features[f"{name}_of_pair"]
    return table[cells(batch, *batch.pairs.unbind(dim=1))].long()


def mix_views(values: Tensor, batch: HOIBatch, share: float, at_body: Tensor | int = 0) -> Tensor:
    """Mix (P, views, C) values: that of the subject's best part has a share, against context.

    The share is halved for a large subject. What lies around them is theirs, such as a mop;
    around a small subject it is the room.

    Args:
        at_body: (C,) 1 for the columns that keep the whole share.
    """
    if values.shape[1] == 1:
        return values[:, 0]
    boxes = batch.boxes[batch.pairs[:, 0]]
    sides = (boxes[:, 2:] - boxes[:, :2]) / batch.sizes[batch.pair_images]
    largeness = (((sides[:, :1] * sides[:, 1:]).sqrt() - SMALL) / (LARGE - SMALL)).clamp(0, 1)
    shares = share * (1 - largeness / 2 * (1 - at_body))
    return (1 - shares) * values[:, 0] + shares * values[:, 1:].amax(dim=1)


def log_box_scores(batch: HOIBatch) -> tuple[Tensor, Tensor]:
    """Return the (P, 1) logarithms of the subject's and the object's detection scores."""
    scores = batch.scores[batch.pairs].clamp(min=1e-3).log()
    return scores[:, :1], scores[:, 1:] * ~batch.objectless[:, None]


@dataclass(frozen=True)
class Fusion:
    """How a verb's logit is made. The defaults suit DETR and whole crops of SigLIP 2 (base).

    A caption's *evidence* is its match with the crop, less part of the match of the best
    everyday caption: 0 where it describes the crop as well as captions usually do. Configs and
    checkpoints hold these names.

    Attributes:
        background: How much of that best match is taken off.
        usual_match: What that match usually is.
        gain: The weight of the evidence on top of the prior.
        neutral: The evidence that leaves the prior as it is.
        plain_sight: The logit that evidence 0 gives by itself, however rare the verb.
        plain_sight_layout: The weight, in that, of the logit that the pair interacts at all.
        unlooked: Added to the prior of a pair that the encoder did not look at.
        subject_score: The weight of the logarithm of the subject's detection score.
        object_score: The same for the object.
        subject_views: The share of a small subject's own views in the evidence; see `mix_views`.
        verbs_at_body: Those that show at the subject's body, so that size does not change that.
        runner_up: Taken off a verb's logit where another subject has a higher one for the same
            object, or another object of the class for the same subject.
        gap: So many times the gap to that higher logit is taken off too.
        overlap: And this much more, if the object's box lies within another of its class.
        verb_bias: Added for some verbs, by name. A name that the head lacks is passed over.
        typed: Added for a typed phrase that is no combination of the model's.
    """

    background: float = 0.75
    usual_match: float = 15.0
    gain: float = 0.4
    neutral: float = -3.2
    plain_sight: float = -0.3
    plain_sight_layout: float = 0.5
    unlooked: float = -1.5
    subject_score: float = 5.0
    object_score: float = 2.0
    subject_views: float = 0.7
    verbs_at_body: Sequence[str] = ()
    runner_up: float = 0.0
    gap: float = 0.0
    overlap: float = 0.0
    verb_bias: Mapping[str, float] = field(default_factory=dict)
    typed: float = 0.0

    def evidence(self, views: Views, texts: Tensor, background: Tensor) -> Tensor:
        """Return the (L + 1, views, C) evidence for (C, D) captions, against the everyday ones."""
        best = views.match(background).logsumexp(dim=2, keepdim=True) - self.usual_match
        return views.match(texts) - self.usual_match - self.background * best

    def logits(self, prior: Prior, evidence: Tensor, seen: Tensor) -> Tensor:
        """A verb holds if the layout suggests it and the image agrees, or if it plainly shows."""
        agreed = prior.verbs + self.gain * (evidence - self.neutral)
        layout = self.plain_sight_layout * prior.interacts.clamp(max=SURE)
        plain = evidence + layout + self.plain_sight
        either = agreed + F.softplus(plain - agreed)
        return torch.where(seen, either, prior.verbs + self.unlooked)

    def box_logits(self, batch: HOIBatch) -> Tensor:
        """Return (P, 1): what unsure boxes take off."""
        subject, obj = log_box_scores(batch)
        return self.subject_score * subject + self.object_score * obj

    def compete(self, logits: Tensor, batch: HOIBatch) -> Tensor:
        """Lower the (P, V) logits that trail another claim: one cup has one holder."""
        if not (self.runner_up or self.gap or self.overlap):
            return logits
        subjects, objects = batch.pairs.unbind(dim=1)
        claims = logits.detach().masked_fill(batch.objectless[:, None], LOWEST)
        same_class = cells(batch, subjects, first_of_class(batch)[objects])
        for groups, count, step in (
            (objects, len(batch.labels), self.runner_up),
            (same_class, cell_count(batch), self.runner_up + self.overlap * _nesting(batch)),
        ):
            gaps = _best_of_group(claims, groups, count) - claims
            penalty = step * (gaps / CLEAR_LEAD).clamp(max=1) + self.gap * gaps
            logits = logits - penalty * ~batch.objectless[:, None]
        return logits


def _best_of_group(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return, for each of (P, V) values, the highest in its column among the rows of its group."""
    best = values.new_full((count, values.shape[1]), LOWEST)
    best = best.scatter_reduce(0, groups[:, None].expand_as(values), values, "amax")
    return best.index_select(0, groups)


def _nesting(batch: HOIBatch) -> Tensor:
    """Return (P, 1): the largest overlap of the object with another of its class, from 0 to 1."""
    i, j = batch.edges.ends.unbind(dim=1)
    first, second = batch.boxes[i], batch.boxes[j]
    sides = first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])
    areas = (batch.boxes[:, 2:] - batch.boxes[:, :2]).prod(dim=1)
    shares = sides.clamp(min=0).prod(dim=1) / areas[i].minimum(areas[j]).clamp(min=1e-6)
    shares = shares * (batch.labels[i] == batch.labels[j])
    return torch.zeros_like(areas).scatter_reduce(0, i, shares, "amax")[batch.pairs[:, 1:]]
