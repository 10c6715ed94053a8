"""The two trainable halves of an `HOIDetector`. Each is entered through `forward`, for DDP."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, cast

from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Backbone
from mmhoi.models.heads import HeadOutput, HOIHead
from mmhoi.models.loss_hooks import LossHook, PairSamples
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary


def build_with(config: Mapping[str, Any], **offered: Any) -> tuple[Any, dict[str, Any]]:
    """Build a part with the offered arguments that it names. Return it, and all its arguments."""
    config = {"_scope_": "mmhoi", **config}
    with MODELS.switch_scope_and_registry(config["_scope_"]) as registry:
        kind = registry.get(config["type"]) if isinstance(config["type"], str) else config["type"]
    if kind is None:
        raise InputError(f"{config['type']} is not registered; is its module in custom_imports?")
    named = inspect.signature(kind).parameters
    arguments = {name: value for name, value in offered.items() if name in named} | config
    return MODELS.build(arguments), arguments


class Network(nn.Module):
    """The head, with a backbone if it reads pixels."""

    def __init__(self, backbone: Backbone | None, head: HOIHead) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, images: Sequence[Tensor], batch: HOIBatch) -> HeadOutput:
        if self.backbone is not None and not images:
            raise InputError("this model reads pixels, but the pipeline has no LoadImage")
        return self.head(None if self.backbone is None else self.backbone(images), batch)


class Adversaries(nn.Module):
    """The loss hooks, each under the name with which it is logged."""

    def __init__(
        self,
        configs: Sequence[Mapping[str, Any]],
        pair_channels: dict[str, int],
        vocabulary: Vocabulary,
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
            hook, _ = build_with(config, vocabulary=vocabulary, channels=pair_channels[feature])
            name = f"{type(hook).__name__.lower()}_{feature}"
            if name in self.hooks:
                raise InputError(f"model.loss_hooks lists {config['type']} on {feature} twice")
            self.hooks[name], self.features[name] = hook, feature

    def network_losses(
        self, features: dict[str, Tensor], batch: HOIBatch, label_count: Tensor
    ) -> dict[str, Tensor]:
        """Return the hooks' terms for the network, and keep the samples for their own step."""
        logs: dict[str, Tensor] = {}
        for name, hook in self.hooks.items():
            samples = PairSamples.of(features[self.features[name]], batch)
            terms = cast(LossHook, hook).network_loss(samples, label_count)
            logs |= {f"{key}_{name}": value for key, value in terms.items()}
            if self.training and any(weight.requires_grad for weight in hook.parameters()):
                self._samples[name].append(samples.detach())
        return logs

    def take_samples(self) -> dict[str, PairSamples]:
        """Return the samples kept since the last call."""
        kept, self._samples = self._samples, defaultdict(list)
        return {name: PairSamples.join(parts) for name, parts in kept.items()}

    def forward(self, samples: dict[str, PairSamples]) -> dict[str, Tensor]:
        """Return each hook's own loss."""
        return {f"disc_loss_{name}": self.hooks[name](own) for name, own in samples.items()}
