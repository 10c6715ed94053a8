"""From the ``model`` section of a config to the parts of an `HOIDetector`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from mmengine.dataset import Compose
from torch import Tensor

from mmhoi.checkpoint.safety import without_training_keys
from mmhoi.errors import InputError, running_config
from mmhoi.files import PathLike
from mmhoi.models.adversaries import Adversaries
from mmhoi.models.backbone import Backbone
from mmhoi.models.heads import HOIHead
from mmhoi.models.scorer import Scorer
from mmhoi.models.word_vectors import load_word_vectors
from mmhoi.perception.detectors import BoxDetector
from mmhoi.perception.detectors.building import build_detector
from mmhoi.perception.encoders import DetectorFeatures, Encoder
from mmhoi.perception.selection import InstanceSelection
from mmhoi.registry import TRANSFORMS, Config, build_with, takes
from mmhoi.structures.data_sample import Data
from mmhoi.structures.vocabulary import Vocabulary


@dataclass(frozen=True)
class ModelConfig:
    """The keys of a config's ``model``. Any other key is a setting of `Scorer`.

    Attributes:
        head: The head's config.
        vocabulary: `Vocabulary.to_dict`. The runner takes it from the training data.
        pipeline: The transforms used at inference. The runner takes them from the test data.
        detector: This, its weights, the long and short side of its input, and
            ``detector_classes`` are the arguments of `build_detector`.
        instances: `InstanceSelection`'s settings.
        encoder: The config of an `Encoder`. Without one, a head that takes ``feature_channels``
            gets the detector's features.
        backbone: `Backbone`'s settings, for heads that read pixels.
        word_vectors: Where the vectors of class names come from; see `load_word_vectors`.
        word_channels: Set when a checkpoint will supply the word vectors.
        weights_follow: Set when a checkpoint will supply the head's weights, and with them
            the vectors of its captions.
        loss_hooks: The configs of `LossHook` s.
        adversary_steps: The steps that the hooks take for each step of the network.
    """

    head: Config
    vocabulary: Config | None = None
    pipeline: Sequence[Config] | None = None
    detector: Config | PathLike | None = None
    detector_checkpoint: PathLike | None = None
    detector_scale: Sequence[int] | None = None
    detector_classes: Sequence[str] | None = None
    instances: Config | None = None
    encoder: Config | None = None
    backbone: Config | None = None
    word_vectors: PathLike | None = None
    word_channels: int | None = None
    weights_follow: bool = False
    loss_hooks: Sequence[Config] = ()
    adversary_steps: int = 1


class Parts(NamedTuple):
    """The built parts of a model.

    Attributes:
        perception_settings: The config that builds the detector and the encoder again, without
            reading any file.
        network_settings: The same for the rest, less the loss hooks.
    """

    vocabulary: Vocabulary
    pipeline: Sequence[Config]
    detector: BoxDetector | None
    selection: InstanceSelection
    encoder: Encoder | None
    network: Scorer
    adversaries: Adversaries
    adversary_steps: int
    perception_settings: Config
    network_settings: Config


def build_parts(settings: Config) -> Parts:
    """Build the parts that a config's ``model`` describes."""
    own_keys = {field.name for field in fields(ModelConfig)}
    config = ModelConfig(**{key: value for key, value in settings.items() if key in own_keys})
    scorer_settings = {key: value for key, value in settings.items() if key not in own_keys}
    if config.vocabulary is None:
        raise InputError(
            "HOIDetector needs mmhoi's runner: set runner_type='mmhoi.HOIRunner' and call "
            "mmengine.registry.RUNNERS.build(cfg), not Runner.from_cfg(cfg)"
        )
    vocabulary = Vocabulary.from_dict(config.vocabulary)
    weights = None if config.detector_checkpoint is None else str(config.detector_checkpoint)
    detector, detector_settings = build_detector(
        config.detector, weights, config.detector_scale, config.detector_classes
    )
    encoder = _build_encoder(config, vocabulary, detector)
    words = word_vectors_for(vocabulary, config.word_channels, config.word_vectors)
    backbone = None if config.backbone is None else Backbone(detector, **config.backbone)
    head = build_head(config.head, vocabulary, encoder, backbone, words)
    if encoder is not None and not config.weights_follow:
        head.embed_captions(encoder.embed_captions)
    network_settings = {
        "head": config.head,
        "instances": config.instances,
        "backbone": config.backbone,
        "word_channels": None if words is None else words.shape[1],
        **scorer_settings,
    }
    return Parts(
        vocabulary=vocabulary,
        pipeline=config.pipeline or _plain_pipeline(reads_pixels=backbone is not None),
        detector=detector,
        selection=InstanceSelection(**(config.instances or {})),
        encoder=encoder,
        network=Scorer(backbone, head, vocabulary, **scorer_settings),
        adversaries=Adversaries(config.loss_hooks, head.pair_channels, vocabulary),
        adversary_steps=config.adversary_steps,
        perception_settings=without_training_keys({**detector_settings, "encoder": config.encoder}),
        network_settings=without_training_keys(network_settings),
    )


def build_head(
    config: Config,
    vocabulary: Vocabulary,
    encoder: Encoder | None,
    backbone: Backbone | None,
    words: Tensor | None,
) -> HOIHead:
    """Build a head, with those of the documented arguments that its constructor takes."""
    channels = {} if encoder is None else encoder.channels
    return build_with(
        config,
        vocabulary=vocabulary,
        map_channels=0 if backbone is None else backbone.channels,
        last_stage=None if backbone is None else backbone.last_stage,
        feature_channels=channels.get("box", 0),
        encoder_channels=channels,
        word_vectors=words,
    )


class InferencePipeline(Compose):
    """Names its settings as the cause of a failure, since a checkpoint supplies them."""

    def __call__(self, results: Data) -> Data:
        with running_config("the model's test pipeline"):
            packed = super().__call__(results)
        if "data_samples" not in packed:
            raise InputError("the model's test pipeline does not end in PackHOIInputs")
        return packed


def build_pipeline(steps: Sequence[Config]) -> InferencePipeline:
    """Build the transforms used at inference."""
    return InferencePipeline([TRANSFORMS.build({**step, "_scope_": "mmhoi"}) for step in steps])


def word_vectors_for(
    vocabulary: Vocabulary, channels: int | None, source: PathLike | None = None
) -> Tensor | None:
    """Return the object classes' vectors: zeros if ``channels`` is set, else from ``source``."""
    if channels is not None:
        return torch.zeros(len(vocabulary.objects), channels)
    return None if source is None else load_word_vectors(str(source), vocabulary.objects)


def _build_encoder(
    config: ModelConfig, vocabulary: Vocabulary, detector: BoxDetector | None
) -> Encoder | None:
    if config.encoder is not None:
        offered: dict[str, object] = {"vocabulary": vocabulary}
        if takes(config.encoder, "detector_channels"):  # Asking for them loads a hub detector.
            offered["detector_channels"] = {} if detector is None else detector.map_channels()
        return build_with(config.encoder, **offered).requires_grad_(False).eval()
    head = config.head
    if detector is None or not takes(head, "feature_channels") or head.get("feature_channels") == 0:
        return None
    channels = detector.map_channels().get("box")
    return DetectorFeatures(channels) if channels else None


def _plain_pipeline(reads_pixels: bool) -> list[Config]:
    names = ["LoadImage", "PackHOIInputs"] if reads_pixels else ["PackHOIInputs"]
    return [{"type": name} for name in names]
