"""Any MMDetection detector, run through its own test pipeline."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models import DETR, BaseDetector
from mmdet.registry import TRANSFORMS
from mmengine.config import ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from torch import nn

from mmhoi.checkpoint.safety import without_training_keys
from mmhoi.compat.ssd import repair_ssd
from mmhoi.errors import InputError, running_config
from mmhoi.perception.detectors.base import BoxDetector, Grid
from mmhoi.perception.detectors.mmdet_maps import best_features, grid_channels
from mmhoi.perception.interfaces import BoxMap, Detections
from mmhoi.perception.recording import recorded
from mmhoi.registry import MODELS, Config
from mmhoi.structures.data_sample import Data
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances

COCO_SCALE = (1333, 800)
LARGEST_STRIDE = 32
# What a detector reads of an image's history, to put its boxes back on the original.
META_KEYS = ("ori_shape", "img_shape", "scale_factor", "border")


class MMDetDetector(BoxDetector):
    """Gives the boxes of MMDetection's `inference_detector`.

    Args:
        config: An MMDetection model, as `mmhoi.detector_config` returns it.
        classes: Its class names, which also set ``num_classes``.
        scale: The long and the short side to which images are fitted, if not the pipeline's.
    """

    def __init__(
        self, config: Config, classes: Sequence[str], scale: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        config = with_class_count(without_training_keys(config), len(classes))
        self.config = {"_scope_": "mmdet", **config}
        self.classes = tuple(classes)
        model = MODELS.build(ConfigDict(copy.deepcopy(self.config)))
        self.model: BaseDetector = repair_ssd(revert_sync_batchnorm(model))
        steps = steps_of(self.config, scale)
        self.pipeline = Compose([TRANSFORMS.build({"_scope_": "mmdet", **step}) for step in steps])

    @property
    def architecture(self) -> str:
        return type(self.model).__name__

    def costly_parts(self) -> list[nn.Module]:
        model = self.model
        return [
            model.backbone,
            *([model.neck, model.encoder, model.decoder] if type(model) is DETR else []),
        ]

    def map_channels(self) -> dict[str, int]:
        return {"box": best_features(self.model).channels(), "grid": grid_channels(self.model)}

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        # `nn.Module.to` moves a preprocessor's buffers, and not the device that it sends to.
        self.model.data_preprocessor.to(self.device)
        with running_config("the detector"):
            prepared = [self._prepare(image) for image in images]
            if self.dtype != torch.float32 and self.device.type == "cpu":
                # A batch would be no faster, and would change how its images are rounded.
                return [self._detect([one])[0] for one in prepared]
            # Padding shifts boxes, so only images of one shape share a pass.
            return map_by_key(self._detect, prepared, key=lambda one: one["inputs"].shape)

    def _prepare(self, image: np.ndarray) -> Data:
        try:
            return self.pipeline({"img": image, "img_id": 0})
        except cv2.error:
            height, width = image.shape[:2]
            raise InputError(f"{width}x{height} pixels is too narrow for the detector") from None

    def _detect(self, prepared: list[Data]) -> list[Detections]:
        features = best_features(self.model)
        prepared = [{**one, "inputs": self.to_device(one["inputs"])} for one in prepared]
        with recorded(features.source) as source, recorded(self.model.backbone) as backbone:
            samples = self.model.test_step(pseudo_collate(prepared))
        detections = []
        for image, sample in enumerate(samples):
            found = sample.pred_instances.numpy()
            instances = Instances.from_boxes(found.bboxes, found.labels, found.scores)
            grid = Grid(backbone.output[-1][image], sample.ori_shape[::-1], sample.img_shape[::-1])
            maps: dict[str, BoxMap] = {
                "box": features.box_map(source.output, image, sample),
                "grid": grid,
            }
            detections.append(Detections(instances, maps))
        return detections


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


def steps_of(detector: Config, scale: Sequence[int] | None) -> list[Config]:
    """Return the steps from a BGR array to a detector's input.

    They are those of its ``test_cfg.pipeline``, or else COCO's usual resize.

    Args:
        scale: The long and the short side, in place of the pipeline's own.
    """
    steps = (detector.get("test_cfg") or {}).get("pipeline")
    if steps is None:
        steps, scale = [{"type": "LoadImageFromNDArray"}], scale or COCO_SCALE
    if scale is not None:
        steps = _at_scale(steps, tuple(scale))
    return [*map(_with_tuples, steps), {"type": "PackDetInputs", "meta_keys": META_KEYS}]


def _at_scale(steps: list[Config], scale: tuple[int, ...]) -> list[Config]:
    if not any(_name(step).endswith("Resize") for step in steps):
        steps = [steps[0], {"type": "Resize", "keep_ratio": True}, *steps[1:]]
    scaled: list[Config] = []
    for step in steps:
        if _name(step).endswith("Resize"):
            step = {**step, "scale": scale}
        elif _name(step) == "Pad":  # Its size was made for the old scale.
            step = {**step, "size": None, "pad_to_square": False, "size_divisor": LARGEST_STRIDE}
        scaled.append(step)
    return scaled


def _with_tuples(value: Any) -> Any:
    """MMCV wants tuples, and JSON and the command line give lists."""
    if isinstance(value, Mapping):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _name(step: Config) -> str:
    return str(step["type"]).rpartition(".")[2]
