"""The second player of an `HOIDetector`. It is entered through `forward`, for DDP."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.loss_hooks import LossHook, PairSamples
from mmhoi.registry import Config, build_with
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary


class Adversaries(nn.Module):
    """The loss hooks, each under the name with which it is logged."""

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
            hook = build_with(config, vocabulary=vocabulary, channels=pair_channels[feature])
            name = f"{type(hook).__name__.lower()}_{feature}"
            if name in self.hooks:
                raise InputError(f"model.loss_hooks lists {config['type']} on {feature} twice")
            self.hooks[name], self.features[name] = hook, feature

    def network_losses(
        self, features: dict[str, Tensor], batch: HOIBatch, labels: Tensor, samples: Tensor
    ) -> dict[str, Tensor]:
        """Return the hooks' terms for the network, and keep the samples for their own step.

        Args:
            labels: How many labels the head's loss is a mean of, averaged over the ranks.
            samples: How many samples there are, likewise.
        """
        logs: dict[str, Tensor] = {}
        for name, hook in self.hooks.items():
            own = PairSamples.of(features[self.features[name]], batch, samples)
            terms = cast(LossHook, hook).network_loss(own, labels)
            logs |= {f"{key}_{name}": value for key, value in terms.items()}
            if self.training and any(weight.requires_grad for weight in hook.parameters()):
                self._samples[name].append(own.detach())
        return logs

    def take_samples(self) -> dict[str, PairSamples]:
        """Return the samples kept since the last call."""
        kept, self._samples = self._samples, defaultdict(list)
        return {name: PairSamples.join(parts) for name, parts in kept.items()}

    def forward(self, samples: dict[str, PairSamples]) -> dict[str, Tensor]:
        """Return each hook's own loss."""
        return {f"disc_loss_{name}": self.hooks[name](own) for name, own in samples.items()}
