"""From typed actions to the `Queries` of a vision-language head."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmhoi.models.heads.base import EmbedCaptions
from mmhoi.structures.actions import ANY_VERB, Action
from mmhoi.structures.batch import Queries
from mmhoi.structures.captions import caption, subject_name
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# Whether a new verb means the same as an own one is a logistic regression on these two cosines.
CAPTION_COSINE_WEIGHT, SAME_CAPTION = 122.0, 0.93
VERB_COSINE_WEIGHT, SAME_VERB = 8.2, 0.6
UNLISTED = -4.6  # Added for an own verb that the vocabulary does not list with this class.
MAX_SYNONYMS = 4
RUNNER_UP = 0.4  # A synonym's probability falls by this power of its odds against the best's.
VAGUE_VERBS = ("do something", "work", "play", "move", "hold", "use", "look", "make")
LEAST_COSINE = 0.86  # Of captions. Below it the verbs need not be compared.


class Kind(IntEnum):
    """How an action is judged."""

    OWN = 0  # By the head's own verbs.
    NEW_VERB = 1  # On pairs with a known class: by a synonym, or by the verb alone.
    NEW_CLASS = 2  # On pairs with a class that the head never saw.
    SUBJECT = 3  # On the subject's own crop.
    NO_VERB = 4  # It has no verb: only its modifiers count.


class QueryMaker:
    """Embeds only the captions that an action needs, so an own combination loads no text tower.

    Args:
        texts: (C, D) the caption of each of the vocabulary's combinations.
        classes: The vocabulary's objects, then any others that the actions' labels index.
    """

    def __init__(
        self, vocabulary: Vocabulary, texts: Tensor, classes: tuple[str, ...], embed: EmbedCaptions
    ) -> None:
        self.vocabulary = vocabulary
        self.texts = texts.float().cpu()
        self.classes = classes
        self.embed = embed
        self.subject = subject_name(vocabulary)
        self.verbs, self.objects = np.array(vocabulary.combinations, np.int64).reshape(-1, 2).T
        self.acts = join_names(vocabulary.verbs, ["no_interaction"])[self.verbs] < 0

    def __call__(self, actions: Sequence[Action]) -> Queries:
        """Return their queries."""
        kinds = [self._kind(action) for action in actions]
        both = list(zip(actions, kinds, strict=True))
        needs_neutral = any(kind != Kind.OWN for kind in kinds)
        is_about_subject = any(kind in (Kind.SUBJECT, Kind.NEW_CLASS) for kind in kinds)
        captions = [
            self._verbs_alone([""] if needs_neutral else []),
            self._verbs_alone(VAGUE_VERBS if is_about_subject else []),
            *(self._captions(*one) for one in both),
        ]
        self._embed(list(chain(*captions)))  # In one pass. The encoder keeps their vectors.
        neutral, vague, *vectors = map(self._embed, captions)
        texts = torch.stack(
            [
                own if len(own) == 3 else self.texts[self._own_rows(action)[0]].repeat(3, 1)
                for action, own in zip(actions, vectors, strict=True)
            ]
        )
        similar, similarity = zip(
            *(self._similar(*one, own, neutral) for one, own in zip(both, texts, strict=True)),
            strict=True,
        )
        rivals = pad_sequence([self._rivals(*one) for one in both], batch_first=True)
        common = join_names(self.vocabulary.common_verbs(), self.vocabulary.verbs)
        return Queries(
            labels=torch.tensor([action.label for action in actions]),
            texts=texts,
            neutral=neutral,
            any_action=vague.mean(dim=0, keepdim=True),
            rivals=rivals,
            rival_verbs=torch.from_numpy(common[: rivals.shape[1]]),
            similar=pad_sequence(list(similar), batch_first=True),
            similarity=pad_sequence(list(similarity), batch_first=True),
            kinds=torch.tensor(kinds),
            has_modifiers=torch.tensor([action != action.general for action in actions]),
        )

    def _kind(self, action: Action) -> Kind:
        if len(self._own_rows(action)):
            return Kind.OWN
        if action.label == NO_OBJECT:
            return Kind.SUBJECT if action.verb else Kind.NO_VERB
        return Kind.NEW_VERB if action.label in self.objects else Kind.NEW_CLASS

    def _own_rows(self, action: Action) -> np.ndarray:
        """Return the combinations that are this action: all of a class, if it names no verb."""
        (verb,) = join_names([action.verb], self.vocabulary.verbs)
        is_any = action.verb == ANY_VERB and verb < 0
        fits = self.acts if is_any else self.verbs == verb
        return np.flatnonzero(fits & (self.objects == action.label))

    def _captions(self, action: Action, kind: Kind) -> list[str]:
        """Return those of `Queries.texts`, or none if the head has the action's vector."""
        full, general = (
            one.caption(self.classes, self.subject) for one in (action, action.general)
        )
        if kind == Kind.OWN and full == general:
            return []
        alone = caption(action.verb, "", self.subject) if kind == Kind.NEW_VERB else general
        return [full, general, alone]

    def _verbs_alone(self, verbs: Sequence[str]) -> list[str]:
        return [caption(verb, "", self.subject) for verb in verbs]

    def _rivals(self, action: Action, kind: Kind) -> Tensor:
        """A caption fits wherever its object shows, so its verb is held against others."""
        if kind != Kind.NEW_CLASS or action.verb == ANY_VERB:
            return self._embed([])
        rivals = (Action(verb, action.label) for verb in self.vocabulary.common_verbs())
        return self._embed([rival.caption(self.classes, self.subject) for rival in rivals])

    def _similar(
        self, action: Action, kind: Kind, texts: Tensor, neutral: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return own verbs, and the probability that each means the same as the action's."""
        if kind == Kind.OWN:
            verbs = torch.from_numpy(self.verbs[self._own_rows(action)])
            return verbs, torch.ones(len(verbs))
        if kind == Kind.NEW_CLASS:
            verbs = torch.from_numpy(join_names([action.verb], self.vocabulary.verbs))
            return verbs.clamp(min=0), (verbs >= 0).float()
        none = torch.zeros(1, dtype=torch.int64), torch.zeros(1)
        if kind != Kind.NEW_VERB:
            return none
        cosines = F.cosine_similarity(self.texts, texts[1]).numpy()
        rows = np.flatnonzero(self.acts & (self.objects == action.label) & (cosines > LEAST_COSINE))
        rows = rows[np.argsort(-cosines[rows], kind="stable")[:MAX_SYNONYMS]]
        if not len(rows):
            return none
        names = [self.vocabulary.verbs[verb] for verb in self.verbs[rows]]
        alone = self._embed(self._verbs_alone(names))
        verb_cosines = F.cosine_similarity(alone - neutral, texts[2] - neutral)
        is_unlisted = name_key(action.verb) in map(name_key, self.vocabulary.verbs)
        logits = CAPTION_COSINE_WEIGHT * (torch.from_numpy(cosines[rows]) - SAME_CAPTION)
        logits += VERB_COSINE_WEIGHT * (verb_cosines - SAME_VERB) + UNLISTED * is_unlisted
        trailing = (RUNNER_UP * (logits - logits.max())).exp()
        return torch.from_numpy(self.verbs[rows]), logits.sigmoid() * trailing

    def _embed(self, captions: list[str]) -> Tensor:
        """Return (S, D) vectors; for no captions, one of zeros."""
        return self.embed(captions).float().cpu() if captions else torch.zeros_like(self.texts[:1])
