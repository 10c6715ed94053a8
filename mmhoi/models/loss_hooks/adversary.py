"""The game that all of the ADG paper's hooks play (section 4.2)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from mmhoi.files import PathLike
from mmhoi.models.loss_hooks.base import LossHook, PairSamples
from mmhoi.models.losses import mean
from mmhoi.models.word_vectors import load_word_vectors

EMBEDDING_CHANNELS = 50
HIDDEN = (128,)


class Adversary(LossHook):
    """A discriminator raises the value V of the game, and the network lowers it.

    The paper's form is ``per_label=False, normalize=False, norm_penalty=0``.

    Args:
        weight: The paper's lambda.
        per_label: Divide the network's sum of V by the head's label count, not by the samples.
            A weight is then the price of one nat of V in nats of label loss, for any head.
        normalize: Show the discriminator layer-normalised features, so that the network cannot
            win by scaling them.
        norm_penalty: The weight of the feature's mean square. Without it the network hides from
            the normalised discriminator behind a large constant.
    """

    discriminator: nn.Module
    divergence_per_value = 1.0

    def __init__(
        self,
        weight: float,
        per_label: bool = True,
        normalize: bool = True,
        norm_penalty: float = 0.02,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.per_label = per_label
        self.normalize = normalize
        self.norm_penalty = norm_penalty

    def value(self, logits: Tensor, samples: PairSamples) -> Tensor:
        """Return each sample's (S,) term of V, from the discriminator's (S, objects) logits."""
        raise NotImplementedError

    def blind_value(self, samples: PairSamples) -> Tensor:
        """Return the (S,) terms of the best discriminator that ignores the feature."""
        raise NotImplementedError

    def forward(self, samples: PairSamples) -> Tensor:
        """Return -V."""
        logits = self.discriminator(self._shown(samples), samples.verbs)
        return -samples.per_sample(self.value(logits.float(), samples).sum())

    def network_loss(self, samples: PairSamples, label_count: Tensor) -> dict[str, Tensor]:
        """Also estimate the divergence, as Theorems 1 to 3 give it for an optimal discriminator."""
        weights = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        logits = functional_call(self.discriminator, weights, (self._shown(samples), samples.verbs))
        gain = (self.value(logits.float(), samples) - self.blind_value(samples)).sum()
        size = samples.features.float().square().mean(dim=1).sum()
        total = self.weight * gain + self.norm_penalty * size
        return {
            "loss": mean(total, label_count) if self.per_label else samples.per_sample(total),
            "divergence": self.divergence_per_value * samples.per_sample(gain.detach()),
        }

    def _shown(self, samples: PairSamples) -> Tensor:
        features = samples.features.float()
        return F.layer_norm(features, features.shape[1:]) if self.normalize else features


class Conditioned(nn.Module):
    """A perceptron on ``[feature, verb embedding]``, or on the feature alone. It starts at 0."""

    def __init__(
        self, channels: int, verbs: nn.Embedding | None, hidden: Sequence[int], outputs: int
    ) -> None:
        super().__init__()
        self.verbs = verbs
        widths = [channels + (0 if verbs is None else verbs.embedding_dim), *hidden]
        self.hidden = nn.Sequential()
        for one, two in pairwise(widths):
            self.hidden.extend(nn.Sequential(nn.Linear(one, two), nn.ReLU(inplace=True)))
        self.output = nn.Linear(widths[-1], outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor, verbs: Tensor) -> Tensor:
        if self.verbs is not None:
            features = torch.cat([features, self.verbs(verbs)], dim=1)
        return self.output(self.hidden(features))


def embedding(names: Sequence[str], source: PathLike | None) -> nn.Embedding:
    """Return a learned embedding of class names, or the fixed vectors of ``source``."""
    if source is None:
        return nn.Embedding(len(names), EMBEDDING_CHANNELS)
    return nn.Embedding.from_pretrained(load_word_vectors(str(source), names))


def object_shares(counts: Tensor) -> Tensor:
    """Turn (verbs, objects) counts into each verb's shares of the objects."""
    return counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
