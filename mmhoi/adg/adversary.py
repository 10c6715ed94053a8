"""The minimax game that the four methods share (section 4.2 of the paper)."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from mmhoi.errors import InputError

Counts = Tensor | Sequence[Sequence[float]]


class Settings(TypedDict, total=False):
    """The keyword arguments of `Adversary`, which its subclasses pass on."""

    strength: float
    hidden: Sequence[int]
    normalize: bool
    norm_penalty: float
    verb_vectors: Tensor | None
    object_vectors: Tensor | None


class NetworkTerms(NamedTuple):
    """The (S,) terms of the network's loss, and of the estimated divergence, which is detached."""

    loss: Tensor
    divergence: Tensor


class Adversary(nn.Module):
    """A discriminator raises the game's value V, and the network lowers it.

    A subclass gives `build_discriminator`, `value` and `blind_value`. The paper's form is
    ``weight=lambda, hidden=(), normalize=False, norm_penalty=0``.

    Args:
        channels: The width D of the features.
        counts: (verbs, objects): how many training samples each combination has.
        weight: The paper's lambda: the network lowers ``weight * V``. By default it lowers the
            leak instead, the nats that the discriminator gains from the feature, and each sample's
            leak is clipped to `leak_range`.
        strength: Scales that default.
        hidden: The widths of the discriminator's hidden layers.
        normalize: Layer-normalise the discriminator's input, so that the network cannot win by
            scaling its features.
        norm_penalty: The weight of the features' mean square. Without it the network hides from
            the normalised discriminator behind a large constant.
        verb_vectors: (verbs, E) fixed word vectors, in place of a learned embedding.
        object_vectors: (objects, E) likewise. Only CADG-JSD embeds the objects.

    Attributes:
        divergence: The latest call's estimate of the divergence (Theorems 1 to 3), for logging.
    """

    divergence_per_value = 1.0
    leak_per_value = 1.0
    leak_price = 1.0  # Nats of task loss that the network pays for one nat of leak.
    # In nats. With no floor, the network gains without bound by misleading a slow discriminator.
    leak_range = (-1.0, math.inf)
    conditional = True

    def __init__(
        self,
        channels: int,
        counts: Counts,
        weight: float | None = None,
        *,
        strength: float = 1.0,
        hidden: Sequence[int] = (128,),
        normalize: bool = True,
        norm_penalty: float = 0.02,
        verb_vectors: Tensor | None = None,
        object_vectors: Tensor | None = None,
    ) -> None:
        super().__init__()
        if weight is not None and strength != 1:
            raise InputError("set either weight or strength: strength scales the default weight")
        if not all(0 <= value < math.inf for value in (weight or 0, strength, norm_penalty)):
            raise InputError("weight, strength and norm_penalty must be finite, and 0 or more")
        self.channels = channels
        self.weight = weight
        self.strength = strength
        self.normalize = normalize
        self.norm_penalty = norm_penalty
        self.divergence: Tensor | None = None
        self.counts = _checked_counts(counts)
        if self.conditional and self.counts.count_nonzero(dim=1).max() < 2:
            message = f"{type(self).__name__} has no effect: no verb occurs with two objects"
            warnings.warn(message, stacklevel=2)
        self.discriminator = self.build_discriminator(hidden, verb_vectors, object_vectors)
        for name, table in self.build_tables().items():
            self.register_buffer(name, table, persistent=False)

    def build_discriminator(
        self, hidden: Sequence[int], verb_vectors: Tensor | None, object_vectors: Tensor | None
    ) -> nn.Module:
        """Return a module from (S, D) features and (S,) verbs to (S, objects) logits."""
        raise NotImplementedError

    def build_tables(self) -> dict[str, Tensor]:
        """Return what the equations need of ``counts``. Each table becomes a buffer."""
        return {}

    def value(self, logits: Tensor, verbs: Tensor, objects: Tensor) -> Tensor:
        """Return each sample's (S,) term of V."""
        raise NotImplementedError

    def blind_value(self, verbs: Tensor, objects: Tensor) -> Tensor | float:
        """Return `value` for the best discriminator that ignores the feature."""
        raise NotImplementedError

    def sample_weights(self, verbs: Tensor, objects: Tensor) -> Tensor | float:
        """Return how much each sample counts in V."""
        return 1.0

    def forward(
        self, features: Tensor, verbs: Tensor, objects: Tensor, count: Tensor | int | None = None
    ) -> Tensor:
        """Return the sum of both players' losses. Each reaches only its own player's weights.

        Args:
            features: (S, D)
            verbs: (S,) class indices.
            objects: (S,) domain indices.
            count: What to divide the sum over the samples by. By default it is S, which in
                distributed training is averaged over the ranks, so every rank must call this.
        """
        self._check_inputs(features, verbs, objects)
        verbs = verbs.long()
        objects = objects.long()
        network = self.network_terms(features, verbs, objects)
        discriminator = self.discriminator_terms(features, verbs, objects)
        self.divergence = network.divergence.sum() / max(len(features), 1)
        divisor = self._mean_count(features) if count is None else torch.as_tensor(count)
        return (network.loss + discriminator).sum() / divisor.clamp(min=1e-6)

    def discriminator_terms(self, features: Tensor, verbs: Tensor, objects: Tensor) -> Tensor:
        """Return the (S,) terms of -V. No gradient reaches the features."""
        logits = self.discriminator(self._discriminator_input(features.detach()), verbs)
        value = self.value(_full_precision(logits), verbs, objects)
        return -self.sample_weights(verbs, objects) * value

    def network_terms(self, features: Tensor, verbs: Tensor, objects: Tensor) -> NetworkTerms:
        """Return what the network lowers. No gradient reaches the discriminator."""
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        inputs = (self._discriminator_input(features), verbs)
        logits = _full_precision(functional_call(self.discriminator, frozen, inputs))
        gain = self.value(logits, verbs, objects) - self.blind_value(verbs, objects)
        if self.weight is None:
            leak = (self.leak_per_value * gain).clamp(*self.leak_range)
            penalty = self.strength * self.leak_price * leak
        else:
            penalty = self.weight * gain
        sample_weights = self.sample_weights(verbs, objects)
        mean_square = _full_precision(features).square().mean(dim=1)
        return NetworkTerms(
            loss=sample_weights * penalty + self.norm_penalty * mean_square,
            divergence=sample_weights * self.divergence_per_value * gain.detach(),
        )

    def _discriminator_input(self, features: Tensor) -> Tensor:
        features = _full_precision(features)
        if self.normalize:
            features = F.layer_norm(features, [self.channels])
        return features.to(next(self.discriminator.parameters()).dtype)

    def _mean_count(self, features: Tensor) -> Tensor:
        """DDP averages the ranks' gradients, so each must divide by the same count."""
        count = torch.full((), len(features), dtype=torch.float32, device=features.device)
        if self.training and dist.is_available() and dist.is_initialized():
            dist.all_reduce(count)
            count = count / dist.get_world_size()
        return count

    def _check_inputs(self, features: Tensor, verbs: Tensor, objects: Tensor) -> None:
        if features.ndim != 2 or features.shape[1] != self.channels:
            raise InputError(
                f"features must have the shape (S, {self.channels}), not {tuple(features.shape)}"
            )
        for name, indices in (("verbs", verbs), ("objects", objects)):
            if indices.shape != features.shape[:1] or indices.is_floating_point():
                raise InputError(
                    f"{name} must hold one integer for each of the {len(features)} samples, "
                    f"not {indices.dtype} of the shape {tuple(indices.shape)}"
                )


def object_shares(counts: Tensor) -> Tensor:
    """Turn (verbs, objects) counts into P(object | verb). A verb with no samples gets zeros."""
    return F.normalize(counts, p=1, dim=1)


def _checked_counts(counts: Counts) -> Tensor:
    expected = "counts must be a (verbs, objects) table of how often training shows each pair"
    try:
        table = torch.as_tensor(counts, dtype=torch.float32, device="cpu").detach()
    except (TypeError, ValueError):
        raise InputError(f"{expected}, not {type(counts).__name__}") from None
    if table.ndim != 2:
        raise InputError(f"{expected}; its shape is {tuple(table.shape)}")
    if not table.isfinite().all() or (table < 0).any():
        raise InputError(f"{expected}; some are negative or not finite")
    if not table.any():
        raise InputError(f"{expected}; all are zero")
    return table


def _full_precision(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
