"""Backbone, head and score fusion: tensors in, tensors out."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Backbone
from mmhoi.models.heads import HeadOutput, HOIHead
from mmhoi.models.similar_objects import ObjectSwap, log_verb_prior
from mmhoi.structures.batch import HOIBatch, rows_by_object
from mmhoi.structures.vocabulary import Vocabulary

LARGEST_SHIFT = 80  # Its exponential still fits float32.


class Scorer(nn.Module):
    """What the ADG paper calls the network. `final_scores` is for inference.

    Args:
        valid_only: Give an object only the verbs that the vocabulary lists for it.
        box_score_power: How much the two detection scores count in the final one.
        unseen_bias: Added to the logit of each combination that training never showed.
        unseen_prior: Also add to each of those logits so many times its `log_verb_prior`.
        swap_objects: The share of training objects that `ObjectSwap` changes. It is for heads
            that read an object's class, or the features of its box.
    """

    # All are (objects + 2, verbs). See `rows_by_object`.
    allowed: Tensor
    unseen: Tensor
    log_prior: Tensor

    def __init__(
        self,
        backbone: Backbone | None,
        head: HOIHead,
        vocabulary: Vocabulary,
        valid_only: bool = False,
        box_score_power: float = 1,
        unseen_bias: float = 0,
        unseen_prior: float = 0,
        swap_objects: float = 0,
    ) -> None:
        super().__init__()
        if not math.isfinite(unseen_bias + unseen_prior) or not 0 <= swap_objects <= 1:
            raise InputError(
                "model.unseen_bias and unseen_prior must be finite, and swap_objects from 0 to 1"
            )
        self.backbone = backbone
        self.head = head
        self.box_score_power = box_score_power
        self.unseen_bias = unseen_bias
        self.unseen_prior = unseen_prior
        self.swap = ObjectSwap(vocabulary, swap_objects) if swap_objects else None
        tables = {"allowed": _allowed(vocabulary, valid_only), "unseen": _unseen(vocabulary)}
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        prior = F.pad(log_verb_prior(vocabulary), (0, 0, 0, 2)) if unseen_prior else torch.zeros(())
        self.register_buffer("log_prior", prior.expand(self.unseen.shape).clone(), persistent=False)

    def forward(self, images: Sequence[Tensor], batch: HOIBatch) -> HeadOutput:
        if self.backbone is not None and not images:
            raise InputError("this model reads pixels, but the pipeline has no LoadImage")
        if self.training and self.swap is not None:
            batch = self.swap(batch)
        return self.head(None if self.backbone is None else self.backbone(images), batch)

    def final_scores(self, output: HeadOutput, batch: HOIBatch) -> tuple[Tensor, Tensor]:
        """Return the (P, V) final scores (VS-GATs' equation 15), and which verbs are possible.

        The batch's queries add a column each.
        """
        scores = self._with_unseen_bias(self.head.scores(output), batch)
        allowed = rows_by_object(self.allowed, batch)
        if (queries := batch.queries) is not None:
            scores = torch.cat([scores, self.head.query_scores(output, batch, queries)], dim=1)
            is_known = batch.object_labels[:, None] < len(self.allowed) - 2
            allowed = allowed & is_known if queries.keeps_own else torch.zeros_like(allowed)
            allowed = torch.cat([allowed, batch.object_labels[:, None] == queries.labels], dim=1)
        subject, obj = batch.scores[batch.pairs].unbind(dim=1)
        box_scores = (subject * obj.masked_fill(batch.objectless, 1)) ** self.box_score_power
        return scores * box_scores[:, None], allowed

    def _with_unseen_bias(self, scores: Tensor, batch: HOIBatch) -> Tensor:
        """Shift the logits of the combinations that training never showed."""
        if not (self.unseen_bias or self.unseen_prior):
            return scores
        shift = self.unseen_bias + self.unseen_prior * rows_by_object(self.log_prior, batch)
        raised = scores * shift.clamp(-LARGEST_SHIFT, LARGEST_SHIFT).exp()
        is_unseen = rows_by_object(self.unseen, batch)
        return torch.where(is_unseen, raised / (raised + (1 - scores)), scores)


def _allowed(vocabulary: Vocabulary, valid_only: bool) -> np.ndarray:
    valid = vocabulary.table(True, False).T
    with_object, alone = valid[:-1], valid[-1:]
    takes_object = with_object.any(axis=0, keepdims=True) | ~alone
    if not valid_only:
        with_object = np.repeat(takes_object, len(with_object), axis=0)
    return np.concatenate([with_object, takes_object, alone])


def _unseen(vocabulary: Vocabulary) -> np.ndarray:
    unseen = vocabulary.table(vocabulary.train_counts or 1, 0).T == 0
    return np.insert(unseen, -1, False, axis=0)
