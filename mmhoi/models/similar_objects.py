"""Two ways in which objects that share verbs in training lend each other the rest.

Neither needs word vectors, or any list of the combinations to come: only the training counts.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.structures.batch import Edges, HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

SHARPNESS = 6  # An object with the same verbs weighs e ** 6 times one with none of them.
LEAST_PRIOR = 1e-3


def neighbours(counts: Tensor) -> Tensor:
    """Return (O, O) weights of the other trained objects, from (O, V) counts. Rows sum to 1."""
    verbs = F.normalize((counts > 0).float())
    weights = (SHARPNESS * verbs @ verbs.T).exp().fill_diagonal_(0) * counts.any(dim=1)
    return F.normalize(weights, p=1)


def log_verb_prior(vocabulary: Vocabulary) -> Tensor:
    """Return (O, V) logs of how much each object's neighbours use each verb."""
    counts = _counts(vocabulary)
    prior = neighbours(counts) @ F.normalize(counts, p=1).sqrt()
    # The counts say nothing against a verb that was never trained; a text encoder may know it.
    prior = prior.where(counts.any(dim=0), prior.mean(dim=1, keepdim=True))
    return (prior + LEAST_PRIOR).log()


class ObjectSwap(nn.Module):
    """Composes new training pairs: an object keeps its box and verbs, but becomes a neighbour.

    It takes that neighbour's class and, where boxes have features, those of one in the batch.
    """

    weights: Tensor

    def __init__(self, vocabulary: Vocabulary, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("weights", neighbours(_counts(vocabulary)), persistent=False)

    def forward(self, batch: HOIBatch) -> HOIBatch:
        labels, features = batch.labels, dict(batch.named_features)
        if not len(labels):
            return batch
        swapped = torch.rand(len(labels), device=labels.device) < self.share
        swapped[batch.subjects[0]] = False
        sizes = torch.zeros(len(self.weights), device=labels.device)
        sizes.index_add_(0, labels, torch.ones_like(batch.scores))
        weights = self.weights * (sizes > 0) if "box" in features else self.weights
        classes, possible = _draw(weights[labels])
        swapped &= possible
        if "box" in features:
            places = (sizes.cumsum(0) - sizes)[classes] + _uniform_below(sizes[classes])
            donors = labels.argsort(stable=True)[places.long().clamp(max=len(labels) - 1)]
            features["box"] = features["box"][donors].where(swapped[:, None], features["box"])
        labels = classes.where(swapped, labels)
        ends, offsets = batch.edges[:2]
        return replace(
            batch,
            labels=labels,
            object_labels=labels[batch.pairs[:, 1]].where(~batch.objectless, batch.object_labels),
            edges=Edges(ends, offsets, labels[ends], torch.arange(len(ends), device=ends.device)),
            named_features=features,
        )


def _draw(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a column for each of N rows. Also return which rows have any weight."""
    running = weights.cumsum(dim=1)
    total = running[:, -1:]
    columns = torch.searchsorted(running, torch.rand_like(total) * total, right=True)
    return columns[:, 0].clamp(max=weights.shape[1] - 1), total[:, 0] > 0


def _uniform_below(limits: Tensor) -> Tensor:
    return (torch.rand_like(limits) * limits).floor()


def _counts(vocabulary: Vocabulary) -> Tensor:
    return torch.from_numpy(vocabulary.count_table()).T.float()
