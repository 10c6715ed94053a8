"""Any object-detection model of the `transformers` package."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers

from mmhoi.checkpoint.hub import model_file
from mmhoi.checkpoint.weights import check_finite
from mmhoi.errors import InputError
from mmhoi.perception.detectors.base import BoxDetector, query_map
from mmhoi.perception.interfaces import Detections
from mmhoi.registry import MODELS, Config
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances

if TYPE_CHECKING:
    from transformers import BatchFeature, PreTrainedConfig, PreTrainedModel

PROBE_SIDE = 320
# Several COCO models on the hub have Pascal VOC's names for these.
COCO_SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch"}
COCO_SPELLINGS |= {"tvmonitor": "tv"}
# Settings that would have `transformers` fetch code or weights, or open a file.
UNSAFE_SETTING = re.compile(r"^_|auto_map|implementation|kernels|quantization|pretrained|path")
PLAIN_WORD = re.compile(r"[\w.+-]*")


@MODELS.register_module()
class TransformersDetector(BoxDetector):
    """Gives the boxes of the model's own image processor. `from_pretrained` loads one.

    Args:
        config: The model's ``config.json``, less its class names.
        processor: Its ``preprocessor_config.json``.
        scale: The long and the short side to which images are fitted, if not the processor's.
        source: Where its weights lie, unless a checkpoint will supply them.
    """

    def __init__(
        self,
        config: Config,
        processor: Config,
        classes: Sequence[str],
        scale: Sequence[int] | None = None,
        source: Path | None = None,
    ) -> None:
        super().__init__()
        config, processor = _inert(config), _inert(processor)
        self.config = {"type": "TransformersDetector", "config": config, "processor": processor}
        self.classes = tuple(COCO_SPELLINGS.get(name, name) for name in classes)
        settings = transformers.AutoConfig.for_model(**config, id2label=dict(enumerate(classes)))
        self.model = _model(settings, source)
        self.processor = _processor(processor, scale)

    @classmethod
    def from_pretrained(
        cls, source: str, scale: Sequence[int] | None = None
    ) -> "TransformersDetector":
        """Load ``hf://owner/model``, or a folder that `save_pretrained` wrote."""
        config, processor = (
            json.loads(model_file(source, name).read_bytes())
            for name in ("config.json", "preprocessor_config.json")
        )
        if "id2label" not in config:
            raise InputError(f"{source}: its config.json names no classes (id2label)")
        names = {int(label): name for label, name in config.pop("id2label").items()}
        classes = [names.get(label, "") for label in range(max(names) + 1)]
        config.pop("label2id", None)
        folder = model_file(source, "model.safetensors").parent
        return cls(config, processor, classes, scale, folder)

    @property
    def architecture(self) -> str:
        return type(self.model).__name__

    @torch.no_grad()
    def map_channels(self) -> dict[str, int]:
        (found,) = self([np.zeros((PROBE_SIDE, PROBE_SIDE, 3), np.uint8)])
        return {"box": found.maps["box"](torch.ones(1, 4, device=self.device)).shape[1]}

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        # Padding shifts boxes, so only images of one shape share a pass.
        return map_by_key(self._detect, images, key=lambda image: image.shape)

    def _prepare(self, images: list[np.ndarray]) -> "BatchFeature":
        rgb = [np.ascontiguousarray(image[:, :, ::-1]) for image in images]
        try:
            return self.processor(rgb, input_data_format="channels_last", return_tensors="pt")
        except (RuntimeError, ValueError):
            height, width = images[0].shape[:2]
            raise InputError(f"{width}x{height} pixels is too narrow for the detector") from None

    def _detect(self, images: list[np.ndarray]) -> list[Detections]:
        output = self.model(**self._prepare(images).to(self.device))
        height, width = images[0].shape[:2]
        results = self.processor.post_process_object_detection(
            output, threshold=0, target_sizes=[(height, width)] * len(images)
        )
        # YOLOS has its patches in front of its queries.
        queries = output.last_hidden_state[:, -output.pred_boxes.shape[1] :]
        return [
            Detections(
                Instances.from_boxes(
                    *(one[k].cpu().numpy() for k in ("boxes", "labels", "scores"))
                ),
                {"box": query_map(own_queries, relative_boxes, (width, height))},
            )
            for one, own_queries, relative_boxes in zip(
                results, queries, output.pred_boxes, strict=True
            )
        ]


def _model(settings: "PreTrainedConfig", folder: Path | None) -> "PreTrainedModel":
    kind: Any = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING.get(type(settings), None)
    if kind is None:
        raise InputError(f"{folder}: a {settings.model_type} model is no object detector")
    if folder is None:
        return kind(settings)
    model, report = kind.from_pretrained(folder, config=settings, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder}: {len(missing)} weights are missing (such as {missing[0]})")
    check_finite(model.state_dict(), folder)
    return model


def _processor(settings: Config, scale: Sequence[int] | None) -> Any:
    name = settings.get("image_processor_type") or settings.get("feature_extractor_type", "")
    name = name.replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast")
    if not name.endswith("ImageProcessor") or not hasattr(transformers, name):
        raise InputError(f"{name!r} is no image processor of the transformers package")
    processor = getattr(transformers, name).from_dict(dict(settings))
    if scale is None:
        return processor
    sides = ("width", "height") if processor.size.height else ("longest_edge", "shortest_edge")
    size = dict(zip(sides, scale, strict=True))
    return type(processor).from_dict({**settings, "size": size, "max_size": None})


def _inert(settings: Any) -> Any:
    """Return the settings that only describe a model: numbers and plain words."""
    if isinstance(settings, Mapping):
        kept = (key for key in settings if not UNSAFE_SETTING.search(key))
        return {key: _inert(settings[key]) for key in kept if key not in ("id2label", "label2id")}
    if isinstance(settings, list | tuple):
        return [_inert(item) for item in settings]
    if isinstance(settings, str) and not PLAIN_WORD.fullmatch(settings):
        raise InputError(f"the detector's config refers to {settings!r}, outside itself")
    return settings
