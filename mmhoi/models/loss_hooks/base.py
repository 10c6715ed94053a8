"""What every loss hook is."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmhoi.structures.batch import HOIBatch


class PairSamples(NamedTuple):
    """S samples, each one pair with one of its true verbs.

    Attributes:
        features: (S, D) the pair feature that the hook named.
        verbs: (S,)
        objects: (S,) object classes.
    """

    features: Tensor
    verbs: Tensor
    objects: Tensor

    @classmethod
    def of(cls, features: Tensor, batch: HOIBatch) -> "PairSamples":
        """Take the samples of a batch, given its (P, D) pair features."""
        pairs, verbs = batch.true_triplets
        return cls(features.index_select(0, pairs), verbs, batch.object_labels[pairs])

    @classmethod
    def join(cls, parts: Sequence["PairSamples"]) -> "PairSamples":
        """Lay several batches' samples end to end."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def detach(self) -> "PairSamples":
        """Return the samples cut off from the network."""
        return self._replace(features=self.features.detach())


class LossHook(nn.Module):
    """A hook with no weights needs only `network_loss`.

    The model passes to a hook's constructor those of these arguments that it names:
    ``vocabulary``, and ``channels``, the width of the feature. The key ``feature`` in a
    hook's config chooses that feature.
    """

    def network_loss(self, samples: PairSamples, label_count: Tensor) -> dict[str, Tensor]:
        """Return ``loss``, which the network lowers, and any other figures to log.

        Args:
            label_count: How many labels the head's loss is a mean of. A sum divided by it is
                on that loss's scale, whatever the head.
        """
        raise NotImplementedError

    def forward(self, samples: PairSamples) -> Tensor:
        """Return the loss that the hook's own weights lower. The samples are detached."""
        raise NotImplementedError
