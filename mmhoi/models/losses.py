"""Losses, and the counts that make them the same however a batch is spread over the ranks."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from mmengine.dist import all_reduce
from torch import Tensor


def mean(total: Tensor, count: Tensor) -> Tensor:
    """Divide a sum by its count. 0 / 0 is 0."""
    return total / count.float().clamp(min=1e-6)


def averaged_over_ranks(counts: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Average counts over the ranks, as gradients will be, in one collective."""
    stacked = torch.stack([count.float() for count in counts.values()])
    all_reduce(stacked, op="mean")
    return dict(zip(counts, stacked, strict=True))


def verb_loss(logits: Tensor, positive: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean binary cross-entropy. All are (P, V); weights may be booleans."""
    losses = F.binary_cross_entropy_with_logits(logits.float(), positive.float(), reduction="none")
    return mean((losses * weights).sum(), weights.sum())


def sample_labels(positive: Tensor, ignored: Tensor, negatives_per_positive: int | None) -> Tensor:
    """Choose each pair's true labels, and so many false ones for each, or all if None.

    A pair with no true label counts as having one. All tensors are (P, V) booleans.
    """
    negative = ~positive & ~ignored
    if negatives_per_positive is None:
        return positive | negative
    wanted = negatives_per_positive * positive.sum(dim=1, keepdim=True).clamp(min=1)
    draws = torch.rand(positive.shape, device=positive.device).masked_fill(~negative, 2)
    return positive | (negative & (draws.argsort(dim=1).argsort(dim=1) < wanted))


def count_labels(positive: Tensor, ignored: Tensor, negatives_per_positive: int | None) -> Tensor:
    """Return how many labels `sample_labels` chooses in all."""
    positives, negatives = positive.sum(dim=1), (~positive & ~ignored).sum(dim=1)
    if negatives_per_positive is not None:
        negatives = negatives.minimum(negatives_per_positive * positives.clamp(min=1))
    return (positives + negatives).sum()
