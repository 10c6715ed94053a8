"""The one model class, for every head and every detector."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from mmhoi.compat.embedded_config import without_training_keys
from mmhoi.errors import InputError
from mmhoi.models.backbone import Backbone
from mmhoi.models.detector.frozen_detector import FrozenDetector
from mmhoi.models.detector.instance_finder import InstanceFinder
from mmhoi.models.interactions import InteractionDecoder
from mmhoi.models.players import Adversaries, Network, build_with
from mmhoi.models.word_vectors import load_word_vectors
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.vocabulary import Vocabulary

Config = Mapping[str, Any]


class HOIPreprocessor(BaseDataPreprocessor):
    """Joins a loader's samples into one `HOIBatch` on the model's device."""

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        return {
            "inputs": [
                image.to(self.device, non_blocking=True) for image in data.get("inputs", [])
            ],
            "batch": HOIBatch.from_samples(data["data_samples"]).to(self.device),
            "data_samples": data["data_samples"],
        }


@MODELS.register_module()
class HOIDetector(BaseModel):
    """A frozen detector, a network that scores pairs, and the network's adversaries.

    Args:
        head: The head's config.
        vocabulary: `Vocabulary.to_dict`. The runner takes it from the training data.
        detector: The config of any MMDetection detector. One that mmhoi trained needs none.
        detector_checkpoint: Its weights: a path, a URL or ``hf://owner/model``.
        detector_scale: The long and short side to which the detector fits pictures.
        instances: `InstanceSelection`'s settings.
        backbone: `Backbone`'s settings, for heads that read pixels.
        word_vectors: Where the vectors of class names come from; see `load_word_vectors`.
        loss_hooks: The configs of `LossHook` s.
        adversary_steps: The steps that the hooks take for each step of the network.
        valid_only: Score only the vocabulary's combinations. Never set it to find unseen ones.
        detector_classes: Set when a checkpoint will supply the detector's weights.
        word_channels: Set when a checkpoint will supply the word vectors.
    """

    def __init__(
        self,
        head: Config,
        vocabulary: Config | None = None,
        detector: Config | None = None,
        detector_checkpoint: str | None = None,
        detector_scale: Sequence[int] | None = None,
        instances: Config | None = None,
        backbone: Config | None = None,
        word_vectors: str | None = None,
        loss_hooks: Sequence[Config] = (),
        adversary_steps: int = 1,
        valid_only: bool = False,
        detector_classes: Sequence[str] | None = None,
        word_channels: int | None = None,
    ) -> None:
        super().__init__(HOIPreprocessor())
        if vocabulary is None:
            raise InputError(
                "HOIDetector has no vocabulary. Set runner_type='mmhoi.HOIRunner', which takes it "
                "from the data, or pass vocabulary=dataset.vocabulary.to_dict()"
            )
        self.vocabulary = Vocabulary.from_dict(vocabulary)
        self.detector = _detector(detector, detector_checkpoint, detector_classes, detector_scale)
        words = _word_vectors(word_vectors, word_channels, self.vocabulary)
        maps = None if backbone is None else Backbone(self.detector, **backbone)
        built_head, given = build_with(
            head,
            vocabulary=self.vocabulary,
            map_channels=0 if maps is None else maps.channels,
            last_stage=None if maps is None else maps.last_stage,
            feature_channels=0 if self.detector is None else self.detector.feature_channels(),
            word_vectors=words,
        )
        self.network = Network(maps, built_head)
        self.adversaries = Adversaries(loss_hooks, built_head.pair_channels, self.vocabulary)
        self.adversary_steps = adversary_steps
        self.finder = InstanceFinder(self.vocabulary, given.get("feature_channels", 0), instances)
        self.decoder = InteractionDecoder(self.vocabulary, valid_only)
        # The runner puts data-parallel wrappers here. As they are no children, no key changes.
        self.players: dict[str, nn.Module] = {
            "network": self.network,
            "adversaries": self.adversaries,
        }
        self._settings = {
            "head": head,
            "instances": instances,
            "backbone": backbone,
            "valid_only": valid_only,
            "word_channels": None if words is None else words.shape[1],
        }

    def init_weights(self) -> None:
        """Do nothing: the constructor has set every weight, and no ``init_cfg`` may undo that."""

    def inference_config(self) -> dict[str, Any]:
        """Return arguments that rebuild this model, less its hooks, without reading any file."""
        config = {**without_training_keys(self._settings), "vocabulary": self.vocabulary.to_dict()}
        if self.detector is not None:
            config["detector"] = self.detector.config
            config["detector_classes"] = self.detector.classes
            config["detector_scale"] = self.detector.scale
        return config

    def forward(
        self,
        inputs: Sequence[Tensor],
        batch: HOIBatch,
        data_samples: Sequence[HOIDataSample] = (),
        mode: str = "tensor",
    ) -> Any:
        """Return the `HeadOutput`, the losses, or the samples with their ``prediction``."""
        if mode == "loss":
            output = self.players["network"](inputs, batch)
            losses = self.network.head.loss(output, batch)
            label_count = self.network.head.label_count(batch)
            losses |= self.adversaries.network_losses(output.features, batch, label_count)
            total = sum(loss for name, loss in losses.items() if name.startswith("loss"))
            norms = {f"{name}_norm": _mean_norm(rows) for name, rows in output.features.items()}
            return {"loss": total, **losses, **norms}
        output = self.network(inputs, batch)
        if mode == "predict":
            return self.decoder(self.network.head.scores(output), batch, data_samples)
        return output

    def test_step(self, data: dict[str, Any]) -> list[HOIDataSample]:
        """Predict. Only pictures of one shape share a pass, as padding shifts their features."""
        samples, images = data["data_samples"], data.get("inputs")
        if not images:
            return super().test_step(data)
        for shape in {image.shape for image in images}:
            group = [index for index, image in enumerate(images) if image.shape == shape]
            super().test_step({key: [values[i] for i in group] for key, values in data.items()})
        return list(samples)

    val_step = test_step

    def train_step(self, data: Any, optim_wrapper: OptimWrapperDict) -> dict[str, Tensor]:
        return self.train_on(optim_wrapper, **self.data_preprocessor(data, True))

    def train_on(self, wrappers: OptimWrapperDict, **inputs: Any) -> dict[str, Tensor]:
        """Let the network, then its adversaries, step on the features of one backbone pass."""
        if "network" not in wrappers:  # It has nothing to train.
            return {}
        network = wrappers["network"]
        with network.optim_context(self.players["network"]):
            logs = self(**inputs, mode="loss")
        network.update_params(logs["loss"])

        # While gradients accumulate, the adversaries' samples do too.
        if network.should_update() and "adversaries" in wrappers:
            samples, adversaries = self.adversaries.take_samples(), wrappers["adversaries"]
            for step in range(self.adversary_steps):
                with adversaries.optim_context(self.players["adversaries"]):
                    losses = self.players["adversaries"](samples)
                adversaries.update_params(sum(losses.values()))
                if step == 0:  # Later steps have seen these samples already.
                    logs |= losses
        return {name: value.detach() for name, value in logs.items()}


def _mean_norm(features: Tensor) -> Tensor:
    return features.detach().float().norm(dim=1).sum() / max(len(features), 1)


def _detector(
    config: Config | None,
    checkpoint: str | None,
    classes: Sequence[str] | None,
    scale: Sequence[int] | None,
) -> FrozenDetector | None:
    if config is not None and classes is not None:
        return FrozenDetector(config, classes, scale)
    if checkpoint is not None:
        return FrozenDetector.from_checkpoint(str(checkpoint), config, scale)
    if config is not None:
        raise InputError("model.detector has no weights: set model.detector_checkpoint")
    return None


def _word_vectors(source: str | None, channels: int | None, vocabulary: Vocabulary) -> Any:
    if channels is not None:
        return torch.zeros(len(vocabulary.objects), channels)
    return None if source is None else load_word_vectors(str(source), vocabulary.objects)
