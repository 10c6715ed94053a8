"""CADG-JSD: does the feature come from this object, or from any object that the verb has?"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.adg.adversary import Adversary, Counts, Settings, object_shares
from mmhoi.adg.discriminators import ProjectionDiscriminator, class_embedding

if TYPE_CHECKING:
    from typing_extensions import Unpack


class CADGJSD(Adversary):
    """Equation 15, with the exact sum over the objects.

    Args:
        projection: False gives Table 10's discriminator, which cannot see a leak. The other
            arguments are `Adversary`'s.
    """

    shares: Tensor
    divergence_per_value = 0.5  # Theorem 3.
    leak_per_value = 2.0  # Between close distributions, the KLD is four times the JSD.
    # A leak that grows past the ceiling in spite of its price is one that the labels need.
    leak_range = (-1.0, 1.0)

    def __init__(
        self,
        channels: int,
        counts: Counts,
        weight: float | None = None,
        *,
        projection: bool = True,
        **settings: "Unpack[Settings]",
    ) -> None:
        self.projection = projection
        super().__init__(channels, counts, weight, **settings)

    def build_discriminator(
        self, hidden: Sequence[int], verb_vectors: Tensor | None, object_vectors: Tensor | None
    ) -> nn.Module:
        num_verbs, num_objects = self.counts.shape
        verbs = class_embedding(num_verbs, verb_vectors)
        objects = class_embedding(num_objects, object_vectors)
        return ProjectionDiscriminator(self.channels, verbs, objects, hidden, self.projection)

    def build_tables(self) -> dict[str, Tensor]:
        return {"shares": object_shares(self.counts)}

    def value(self, logits: Tensor, verbs: Tensor, objects: Tensor) -> Tensor:
        real = F.logsigmoid(logits.gather(1, objects[:, None]).squeeze(1))
        pooled = (self.shares[verbs] * F.logsigmoid(-logits)).sum(dim=1)
        return real + pooled

    def blind_value(self, verbs: Tensor, objects: Tensor) -> float:
        return -math.log(4)
