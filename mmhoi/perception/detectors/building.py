"""From a model's detector settings to the detector, and to what a checkpoint stores of them."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from mmcv.cnn import fuse_conv_bn
from mmdet.models import BaseDetector, ResNet

from mmhoi.checkpoint.hub import HUB_PREFIX, is_pinned
from mmhoi.checkpoint.safety import check_embedded
from mmhoi.checkpoint.weights import building, load_weights, skipping_initialization
from mmhoi.compat.devices import on_one_thread
from mmhoi.config_files import detector_config
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.perception.detectors.base import BoxDetector
from mmhoi.perception.detectors.huggingface import TransformersDetector
from mmhoi.perception.detectors.mmdetection import MMDetDetector
from mmhoi.perception.detectors.original_detr import DETR_CONFIG
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.perception.frozen import LOADING, loaded_once
from mmhoi.perception.int8.detr import use_int8
from mmhoi.perception.int8.rounding import check_has_scales, read_scales, scales_file
from mmhoi.perception.interfaces import Detections
from mmhoi.perception.precision import fastest_float
from mmhoi.registry import MODELS, Config, build_with, takes

Scale = Sequence[int] | None

DETR_WEIGHTS = "hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"


def build_detector(
    config: Config | PathLike | None,
    checkpoint: str | None = None,
    scale: Scale = None,
    classes: Sequence[str] | None = None,
) -> tuple[BoxDetector | None, dict[str, object]]:
    """Return a detector, and the arguments of `HOIDetector` that build it again, less weights.

    Args:
        config: A registered `BoxDetector`, or an MMDetection model or the name of its config.
        checkpoint: Its weights. With no config: a detector that mmhoi trained, or one of
            `transformers`.
        classes: Set when a checkpoint of ours will supply the weights.
    """
    if isinstance(config, str | os.PathLike):
        config = detector_config(str(config))
    stored: dict[str, object] = {"detector": config, "detector_scale": scale}
    if checkpoint is not None and is_pinned(checkpoint):
        detector: BoxDetector = PinnedDetector(checkpoint, config, scale)
        return detector, stored | {"detector_checkpoint": checkpoint}
    if config is not None and not issubclass(_kind_of(config), MMDetDetector):
        detector = _registered(config, checkpoint, scale, classes)
    elif config is not None and classes is not None:
        detector = _with_mmdet_model(config, classes, scale)
    elif checkpoint is not None:
        detector, stored["detector_scale"] = _pretrained(checkpoint, config, scale)
    elif config is not None:
        raise InputError("model.detector has no weights: set model.detector_checkpoint")
    else:
        return None, {}
    if isinstance(detector, MMDetDetector | TransformersDetector):
        stored["detector"] = detector.config
    stored["detector_classes"] = tuple(detector.classes)
    return detector.requires_grad_(False).eval(), stored


class PinnedDetector(BoxDetector):
    """A hub detector at a fixed revision. It loads on first use, and stays out of checkpoints."""

    def __init__(self, checkpoint: str, config: Config | None = None, scale: Scale = None) -> None:
        super().__init__()
        self.checkpoint, self.config, self.scale = checkpoint, config, scale

    @loaded_once
    @on_one_thread()
    def loaded(self) -> BoxDetector:
        """The detector itself. A cached property is no child module, so it is never saved."""
        with skipping_initialization():
            detector = self.as_published()
        # Its weights never change or get saved, so they can take a faster form.
        model = mmdet_model_of(detector.requires_grad_(False))
        if self.dtype == torch.int8:
            use_int8(model, read_scales(scales_file(self.checkpoint)))
        elif model is not None and type(model.backbone) is ResNet:
            fuse_conv_bn(model.backbone).to(memory_format=torch.channels_last)
        dtype = fastest_float() if self.dtype == torch.int8 else self.dtype
        if dtype != torch.float32:
            detector.set_precision(dtype)
        return detector.requires_grad_(False)

    def set_precision(self, dtype: torch.dtype) -> None:
        if dtype == torch.int8:
            check_has_scales(scales_file(self.checkpoint), self.checkpoint)
            if self.config is None:
                raise InputError(f"{self.checkpoint} runs in int8 only as MMDetection's DETR")
        self.dtype = dtype
        vars(self).pop("loaded", None)

    def as_published(self) -> BoxDetector:
        """Load the detector with its layers as they were trained."""
        return _pretrained(self.checkpoint, self.config, self.scale)[0].eval()

    @property
    def classes(self) -> Sequence[str]:  # type: ignore[override]
        return self.loaded.classes

    @property
    def architecture(self) -> str:
        return self.loaded.architecture

    @property
    def applies_colour_profiles(self) -> bool:  # type: ignore[override]
        return self.config is None or _kind_of(self.config).applies_colour_profiles

    def map_channels(self) -> dict[str, int]:
        return self.loaded.map_channels()

    def fingerprint(self) -> str:
        return hashlib.sha256(self.checkpoint.encode()).hexdigest()

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        detector = self._on_device()
        # Its maps could not be trained on, and in int8 nothing is.
        with torch.inference_mode() if self.dtype == torch.int8 else nullcontext():
            return detector(images)

    def for_training(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return self._on_device().for_training(images)

    def _on_device(self) -> BoxDetector:
        with LOADING:
            if self.loaded.device != self.device:
                self.loaded.to(self.device)
        return self.loaded


def mmdet_model_of(detector: BoxDetector | None) -> BaseDetector | None:
    """Return the MMDetection model inside a detector, if there is one, to copy layers from."""
    detector = detector.as_published() if isinstance(detector, PinnedDetector) else detector
    return detector.model if isinstance(detector, MMDetDetector) else None


def _kind_of(config: Config) -> type[BoxDetector]:
    """Return the class of a detector of our registry, or the one that runs MMDetection's models."""
    kind = config["type"]
    kind = MODELS.module_dict.get(kind.removeprefix("mmhoi.")) if isinstance(kind, str) else kind
    return kind if isinstance(kind, type) and issubclass(kind, BoxDetector) else MMDetDetector


def _with_mmdet_model(config: Config, classes: Sequence[str], scale: Scale) -> MMDetDetector:
    """Build an MMDetection model, or a registered detector that is made around one."""
    if _kind_of(config) is MMDetDetector:
        return MMDetDetector(config, classes, scale)
    return build_with(config, classes=classes, scale=scale)


def _registered(
    config: Config, checkpoint: str | None, scale: Scale, classes: Sequence[str] | None
) -> BoxDetector:
    if checkpoint is not None and classes is None:
        raise InputError(f"{config['type']} loads no model.detector_checkpoint; set that to None")
    if scale is not None and not takes(config, "scale"):
        raise InputError(f"{config['type']} takes no model.detector_scale; set that to None")
    offered = {"scale": scale, "classes": classes}
    return build_with(config, **{name: value for name, value in offered.items() if value})


def _pretrained(checkpoint: str, config: Config | None, scale: Scale) -> tuple[BoxDetector, Scale]:
    """Return a trained detector, and the scale that it runs at, which it may bring itself."""
    if config is None and (checkpoint.startswith(HUB_PREFIX) or Path(checkpoint).is_dir()):
        return TransformersDetector.from_pretrained(checkpoint, scale), scale
    weights = read_detector_weights(checkpoint)
    if config is None:
        if weights.config is None:
            raise InputError(f"{checkpoint}: holds no config; set model.detector as well")
        config = weights.config
        check_embedded({"detector": config, "detector_scale": weights.scale}, checkpoint)
    scale = scale or weights.scale
    with building(checkpoint, weights.tensors) if config is weights.config else nullcontext():
        detector = _with_mmdet_model(config, weights.classes, scale)
    load_weights(detector.model, weights.tensors, checkpoint)
    return detector, scale


def default_detector() -> BoxDetector:
    """Return COCO-trained DETR, which is downloaded when it first detects."""
    return PinnedDetector(DETR_WEIGHTS, detector_config(DETR_CONFIG))
