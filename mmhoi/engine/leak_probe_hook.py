"""The leak probe, run on the features of each validation."""

import torch
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmhoi.evaluation.leak_probe import MAX_SAMPLES, probe_leak
from mmhoi.models import HeadOutput, HOIDetector, PairSamples
from mmhoi.registry import HOOKS
from mmhoi.structures.batch import HOIBatch

MIN_IMAGES = 100


@HOOKS.register_module()
class LeakProbeHook(Hook):
    """Adds ``leak/nats``, ``leak/accuracy`` and ``leak/verb_accuracy`` to the validation metrics.

    Args:
        feature: The pair feature to probe; by default the head's first.
    """

    priority = "HIGHEST"  # Before the hooks that log the metrics.

    def __init__(self, feature: str | None = None) -> None:
        self.feature = feature
        self.parts: list[list[torch.Tensor]] = []
        self.images = 0
        self.samples = 0

    def before_val_epoch(self, runner: Runner) -> None:
        self.parts = []
        self.images = 0
        self.samples = 0
        self.rank = runner.rank
        self.world_size = runner.world_size
        if isinstance(runner.model, HOIDetector):
            self.handle = runner.model.network.register_forward_hook(self._collect)

    def _collect(
        self, network: torch.nn.Module, inputs: tuple[object, HOIBatch], output: HeadOutput
    ) -> None:
        if not output.features or self.samples > MAX_SAMPLES / self.world_size:
            return
        batch = inputs[1]
        features = output.features[self.feature or next(iter(output.features))]
        pairs, _ = batch.true_triplets
        # An image id that is unique over all ranks.
        images = (self.images + batch.pair_images[pairs]) * self.world_size + self.rank
        samples = PairSamples.of(features, batch)
        columns = samples.features, samples.verbs, samples.objects, images
        self.parts.append([column.cpu() for column in columns])
        self.images += len(batch.sizes)
        self.samples += len(pairs)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not isinstance(runner.model, HOIDetector):
            runner.logger.warning("No leak probe: only an HOIDetector offers pair features")
            return
        self.handle.remove()
        parts = [part for rank_parts in all_gather_object(self.parts) for part in rank_parts]
        columns = [torch.cat(column) for column in zip(*parts, strict=True)]
        if columns and len(columns[-1].unique()) >= MIN_IMAGES:
            leak = probe_leak(*columns)
            metrics |= {f"leak/{name}": value for name, value in leak._asdict().items()}
        self.parts = []
