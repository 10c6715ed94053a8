"""Losses that come out the same however a batch is spread over the ranks."""

import torch
import torch.nn.functional as F
from mmengine.dist import all_reduce
from torch import Tensor


def mean_over_ranks(total: Tensor, count: Tensor | int) -> Tensor:
    """Divide by the count averaged over the ranks, as their gradients will be. 0 / 0 is 0."""
    count = torch.as_tensor(count, device=total.device).float().clone()
    all_reduce(count, op="mean")
    return total / count.clamp(min=1e-6)


def verb_loss(logits: Tensor, positive: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean binary cross-entropy. All are (P, V); weights may be booleans."""
    losses = F.binary_cross_entropy_with_logits(logits.float(), positive.float(), reduction="none")
    return mean_over_ranks((losses * weights).sum(), weights.sum())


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
