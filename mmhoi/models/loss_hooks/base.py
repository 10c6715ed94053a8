"""The base class of loss hooks, and the samples that they get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from mmhoi.models.losses import mean
from mmhoi.structures.batch import HOIBatch


@dataclass(frozen=True, eq=False)
class PairSamples:
    """S samples, each one pair with one of its true verbs.

    Attributes:
        features: (S, D) the pair feature that the hook named.
        verbs: (S,)
        objects: (S,) object classes.
        count: S, averaged over the ranks, in training.
    """

    features: Tensor
    verbs: Tensor
    objects: Tensor
    count: Tensor | None = None

    @classmethod
    def of(cls, features: Tensor, batch: HOIBatch, count: Tensor | None = None) -> "PairSamples":
        """Take the samples of a batch, given its (P, D) pair features."""
        pairs, verbs = batch.true_triplets
        return cls(features.index_select(0, pairs), verbs, batch.object_labels[pairs], count)

    @classmethod
    def join(cls, parts: Sequence["PairSamples"]) -> "PairSamples":
        """Concatenate the samples of several batches."""
        return cls(
            torch.cat([part.features for part in parts]),
            torch.cat([part.verbs for part in parts]),
            torch.cat([part.objects for part in parts]),
            torch.stack([part._count() for part in parts]).sum(),
        )

    def detach(self) -> "PairSamples":
        """Return the samples with detached features."""
        return replace(self, features=self.features.detach())

    def per_sample(self, total: Tensor) -> Tensor:
        """Turn a sum over the samples into a mean, even if the ranks have unequal numbers."""
        return mean(total, self._count())

    def _count(self) -> Tensor:
        return self.verbs.new_full((), len(self.verbs)) if self.count is None else self.count


class LossHook(nn.Module):
    """A hook with no weights needs only `network_loss`.

    The model passes to a hook's constructor those of these arguments that it names:
    ``vocabulary``, and ``channels``, the width of the feature. The key ``feature`` in a
    hook's config chooses that feature.
    """

    def network_loss(self, samples: PairSamples, label_count: Tensor) -> dict[str, Tensor]:
        """Return ``loss``, which the network lowers, and any other values to log.

        The hook's own weights are frozen during this call, so ``loss`` never trains them.

        Args:
            label_count: How many labels the head's loss is a mean of, averaged over the ranks.
                A sum divided by it is on that loss's scale, whatever the head.
        """
        raise NotImplementedError

    def forward(self, samples: PairSamples) -> Tensor:
        """Return the loss that the hook's own weights lower. The samples are detached."""
        raise NotImplementedError
