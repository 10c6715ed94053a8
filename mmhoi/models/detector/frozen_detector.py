"""Any MMDetection detector, frozen, with its own resize and normalisation."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import mmcv
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from torch import nn

from mmhoi.compat.embedded_config import check_embedded, without_training_keys
from mmhoi.compat.strict_loading import load_weights
from mmhoi.errors import InputError
from mmhoi.models.detector.box_features import box_features_of, recorded
from mmhoi.models.detector.weights import read_detector_weights
from mmhoi.registry import MODELS
from mmhoi.structures.instances import Instances

COCO_SCALE = (1333, 800)


@dataclass(frozen=True)
class Detections:
    """All boxes of one image, labelled in the detector's classes.

    Attributes:
        describe: Turns any (N, 4) boxes of this image into their (N, D) features.
    """

    instances: Instances
    describe: Callable[[np.ndarray], np.ndarray]


def with_class_count(config: Any, count: int) -> Any:
    """Return a copy of a detector's config in which every ``num_classes`` is ``count``."""
    if isinstance(config, Mapping):
        return {
            key: count if key == "num_classes" else with_class_count(value, count)
            for key, value in config.items()
        }
    if isinstance(config, list | tuple):
        return type(config)(with_class_count(item, count) for item in config)
    return config


class FrozenDetector(nn.Module):
    """Finds boxes, and describes them.

    Args:
        config: An MMDetection model.
        classes: Its class names, which also set ``num_classes``.
        scale: The long and the short side to which pictures are fitted.
    """

    def __init__(
        self, config: Mapping[str, Any], classes: Sequence[str], scale: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        config = with_class_count(without_training_keys(config), len(classes))
        self.config = {"_scope_": "mmdet", **config}
        self.classes = tuple(classes)
        self.scale = tuple(scale or COCO_SCALE)
        self.model = revert_sync_batchnorm(MODELS.build(ConfigDict(copy.deepcopy(self.config))))
        self.requires_grad_(False).eval()

    @classmethod
    def from_checkpoint(
        cls, source: str, config: Mapping[str, Any] | None, scale: Sequence[int] | None = None
    ) -> "FrozenDetector":
        """Build a trained detector. One that mmhoi trained brings its own config and scale."""
        weights = read_detector_weights(source)
        if config is None:
            if weights.config is None:
                raise InputError(f"{source}: holds no config; set model.detector as well")
            check_embedded(weights.config, source)
        detector = cls(config or weights.config or {}, weights.classes, scale or weights.scale)
        load_weights(detector.model, weights.tensors, source)
        return detector

    def train(self, mode: bool = True) -> "FrozenDetector":
        return super().train(False)

    def fingerprint(self) -> str:
        """Return a hash of the weights."""
        digest = hashlib.sha256()
        for weight in self.state_dict().values():
            digest.update(weight.cpu().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()

    @cached_property
    def name(self) -> str:
        """The architecture and the start of the weights' hash, for results to cite."""
        return f"{type(self.model).__name__} {self.fingerprint()[:8]}"

    def feature_channels(self) -> int:
        """Return the width of a box's feature."""
        return box_features_of(self.model).channels()

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in BGR pictures. Only those of one shape share a pass: padding shifts boxes."""
        resized = [mmcv.imrescale(image, self.scale) for image in images]
        found: dict[int, Detections] = {}
        for shape in {image.shape for image in resized}:
            group = [index for index, image in enumerate(resized) if image.shape == shape]
            originals = [images[index].shape[:2] for index in group]
            results = self._detect([resized[index] for index in group], originals)
            found.update(zip(group, results, strict=True))
        return [found[index] for index in range(len(images))]

    def _detect(self, images: list[np.ndarray], originals: list[Any]) -> list[Detections]:
        height, width = images[0].shape[:2]
        samples = [
            DetDataSample(
                metainfo={
                    "img_shape": (height, width),
                    "ori_shape": original,
                    "scale_factor": (width / original[1], height / original[0]),
                }
            )
            for original in originals
        ]
        inputs = [torch.from_numpy(image).permute(2, 0, 1) for image in images]
        features = box_features_of(self.model)
        with recorded(features.source) as record:
            samples = self.model.test_step({"inputs": inputs, "data_samples": samples})

        @torch.no_grad()
        def describe(image: int, boxes: np.ndarray) -> np.ndarray:
            sample = samples[image]
            scaled = sample.pred_instances.bboxes.new_tensor(boxes * (sample.scale_factor * 2))
            return features(record["output"], image, scaled, sample).float().cpu().numpy()

        found = [sample.pred_instances.numpy() for sample in samples]
        return [
            Detections(
                Instances.from_boxes(one.bboxes, one.labels, one.scores), partial(describe, i)
            )
            for i, one in enumerate(found)
        ]
