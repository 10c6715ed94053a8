"""The loss hooks of an `HOIDetector`: the second player, which trains against the network."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.loss_hooks import LossHook, PairSamples
from mmhoi.registry import Config, build_with, takes
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary


class Adversaries(nn.Module):
    """Holds each hook under the name that the log shows, and keeps the two gradients apart.

    The network's loss is computed with the hooks' weights frozen, and the hooks' own losses on
    detached features. Those go through `forward`, as DDP requires.
    """

    def __init__(
        self, configs: Sequence[Config], pair_channels: dict[str, int], vocabulary: Vocabulary
    ) -> None:
        super().__init__()
        self.hooks = nn.ModuleDict()
        self.features: dict[str, str] = {}
        self._samples: dict[str, list[PairSamples]] = defaultdict(list)
        for config in map(dict, configs):
            feature = config.pop("feature", next(iter(pair_channels), None))
            if feature not in pair_channels:
                raise InputError(
                    f"a loss hook reads the feature {feature!r}; the head has {list(pair_channels)}"
                )
            hook = _build_hook(config, vocabulary, pair_channels[feature])
            name = f"{type(hook).__name__.lower()}_{feature}"
            if name in self.hooks:
                raise InputError(f"model.loss_hooks lists {config['type']} on {feature} twice")
            self.hooks[name] = hook
            self.features[name] = feature

    def network_losses(
        self, features: dict[str, Tensor], batch: HOIBatch, labels: Tensor, samples: Tensor
    ) -> dict[str, Tensor]:
        """Return the hooks' terms for the network, and keep the samples for the hooks' own step.

        Args:
            labels: How many labels the head's loss is a mean of, averaged over the ranks.
            samples: How many samples there are, likewise.
        """
        logs: dict[str, Tensor] = {}
        for name, hook in self.hooks.items():
            hook_samples = PairSamples.of(features[self.features[name]], batch, samples)
            if self.training and _trainable_weights(hook):
                self._samples[name].append(hook_samples.detach())
            with _frozen(hook):
                terms = cast(LossHook, hook).network_loss(hook_samples, labels)
            logs |= {f"{key}_{name}": value for key, value in terms.items()}
        return logs

    def take_samples(self) -> dict[str, PairSamples]:
        """Return the samples kept since the last call."""
        samples = {name: PairSamples.join(parts) for name, parts in self._samples.items()}
        self._samples.clear()
        return samples

    def forward(self, samples: dict[str, PairSamples]) -> dict[str, Tensor]:
        """Return each hook's own loss."""
        return {f"disc_loss_{name}": self.hooks[name](samples[name]) for name in samples}


def _build_hook(config: Config, vocabulary: Vocabulary, channels: int) -> LossHook:
    if takes(config, "vocabulary") and not vocabulary.count_table().any():
        raise InputError(
            f"the loss hook {config['type']} needs the training counts of the verb-object "
            "combinations, but the vocabulary's train_counts are missing or all zero"
        )
    hook = build_with(config, vocabulary=vocabulary, channels=channels)
    if _trainable_weights(hook) and type(hook).forward is LossHook.forward:
        raise InputError(
            f"the loss hook {config['type']} has weights, so it needs a forward(samples) that "
            "returns the loss that trains them"
        )
    return hook


def _trainable_weights(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


@contextmanager
def _frozen(module: nn.Module) -> Iterator[None]:
    """What is computed inside sends no gradient to the module's weights, even after the exit."""
    weights = _trainable_weights(module)
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)
