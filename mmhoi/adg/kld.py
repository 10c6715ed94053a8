"""The methods whose discriminator names the object: ADG-KLD, CADG-KLD and DeepC."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.adg.adversary import Adversary, Counts, Settings, object_shares
from mmhoi.adg.discriminators import MLPDiscriminator, class_embedding

if TYPE_CHECKING:
    from typing_extensions import Unpack


class CADGKLD(Adversary):
    """Equation 12: the discriminator names the object from the feature and the verb.

    Args:
        add_prior: Add log P(object | verb) to its logits, so that it learns only what the feature
            tells. Table 10 does not. The other arguments are `Adversary`'s.
    """

    log_prior: Tensor

    def __init__(
        self,
        channels: int,
        counts: Counts,
        weight: float | None = None,
        *,
        add_prior: bool = True,
        **settings: "Unpack[Settings]",
    ) -> None:
        super().__init__(channels, counts, weight, **settings)
        self.add_prior = add_prior

    def build_discriminator(
        self, hidden: Sequence[int], verb_vectors: Tensor | None, object_vectors: Tensor | None
    ) -> nn.Module:
        num_verbs, num_objects = self.counts.shape
        verbs = class_embedding(num_verbs, verb_vectors) if self.conditional else None
        return MLPDiscriminator(self.channels, verbs, hidden, num_objects)

    def build_tables(self) -> dict[str, Tensor]:
        return {"log_prior": _log_shares(self.counts)}

    def value(self, logits: Tensor, verbs: Tensor, objects: Tensor) -> Tensor:
        if self.add_prior:
            logits = logits + self.log_prior[verbs]
        return F.log_softmax(logits, dim=1).gather(1, objects[:, None]).squeeze(1)

    def blind_value(self, verbs: Tensor, objects: Tensor) -> Tensor:
        return self.log_prior[verbs, objects]


class ADGKLD(CADGKLD):
    """Equation 6: the same game, but the discriminator is not told the verb."""

    conditional = False
    # Its leak includes what the verb says of the object. At the full price, the network would
    # gain as much by forgetting the verb as it loses.
    leak_price = 0.5

    def build_tables(self) -> dict[str, Tensor]:
        return {"log_prior": _log_shares(self.counts.sum(dim=0).expand_as(self.counts))}


class DeepC(CADGKLD):
    """Equation 25 with equal weights: each seen combination counts as much as any other."""

    combination_weights: Tensor

    def build_tables(self) -> dict[str, Tensor]:
        seen = self.counts > 0
        mean_count = self.counts[seen].mean()
        return {
            "log_prior": _log_shares(seen.float()),
            "combination_weights": (mean_count / self.counts).where(seen, 0),
        }

    def sample_weights(self, verbs: Tensor, objects: Tensor) -> Tensor:
        return self.combination_weights[verbs, objects]


def _log_shares(counts: Tensor) -> Tensor:
    return object_shares(counts).clamp(min=1e-12).log()
