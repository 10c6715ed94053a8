"""Any object-detection model of the `transformers` package."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import torch
from msgspec import Meta
from torch import nn

from mmhoi.checkpoint.hub import model_file
from mmhoi.checkpoint.safety import MAX_COUNT
from mmhoi.checkpoint.weights import check_finite
from mmhoi.errors import InputError, cause_of, running_config
from mmhoi.formats.parsing import JsonObject, parse_json, reading, typed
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

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
Shards = dict[str, Annotated[str, Meta(pattern=r"^[\w.-]+\.safetensors$")]]
Labels = Annotated[dict[Annotated[int, Meta(ge=0, le=MAX_COUNT)], str], Meta(min_length=1)]

DETR_FAMILY = ("conditional_detr", "dab-detr", "deformable_detr", "detr", "table-transformer")
WINDOWS_PER_SIDE = {"lw_detr": "num_windows_side", "rf_detr": "num_windows"}
# With these set, RT-DETR computes its anchors and positions once, for one size of input.
FIXED_INPUT_SIZES = ("anchor_image_size", "eval_size")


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
        import transformers  # A slow import, which other detectors do not need.

        super().__init__()
        config, processor = _inert(config), _inert(processor)
        self.config = {"type": "TransformersDetector", "config": config, "processor": processor}
        self.classes = tuple(COCO_SPELLINGS.get(name, name) for name in classes)
        if scale is not None:
            config = {**config, **{key: None for key in FIXED_INPUT_SIZES if key in config}}
        settings = transformers.AutoConfig.for_model(
            **_with_backbone_config(config), id2label=dict(enumerate(classes))
        )
        self.model = _model(settings, source)
        self.processor = _processor(processor, scale, _side_multiple(settings))

    @classmethod
    def from_pretrained(
        cls, source: str, scale: Sequence[int] | None = None
    ) -> "TransformersDetector":
        """Load ``hf://owner/model``, or a folder that `save_pretrained` wrote."""
        config = _read_json(source, "config.json")
        processor = _read_json(source, "preprocessor_config.json")
        if "id2label" not in config:
            raise InputError(f"{source}: its config.json names no classes (id2label)")
        names = typed(config.pop("id2label"), Labels, f"{source}: id2label")
        classes = [names.get(label, "") for label in range(max(names) + 1)]
        folder = _weights_folder(source)
        try:
            return cls(config, processor, classes, scale, folder)
        except InputError:
            raise
        except Exception as error:  # `transformers` has no errors of its own.
            raise InputError(f"{source}: transformers cannot load it ({cause_of(error)})") from None

    @property
    def architecture(self) -> str:
        return type(self.model).__name__

    def costly_parts(self) -> list[nn.Module]:
        base = self.model.base_model
        return [getattr(base, "backbone", base)]

    @torch.no_grad()
    def map_channels(self) -> dict[str, int]:
        (found,) = self([np.zeros((PROBE_SIDE, PROBE_SIDE, 3), np.uint8)])
        return {"box": found.maps["box"](torch.ones(1, 4, device=self.device)).shape[1]}

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        # Padding shifts boxes, so only images of one shape share a pass.
        with running_config("the detector"):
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


def _read_json(source: str, name: str) -> JsonObject:
    with reading(model_file(source, name)) as path:
        return typed(parse_json(path.read_bytes()), JsonObject)


def _weights_folder(source: str) -> Path:
    """Return the folder with a model's weights, which are one file or several shards."""
    try:
        return model_file(source, WEIGHTS).parent
    except InputError as no_single_file:
        try:
            folder = model_file(source, SHARD_INDEX).parent
        except InputError:
            raise no_single_file from None
    shards = _read_json(source, SHARD_INDEX).get("weight_map")
    for shard in sorted(set(typed(shards, Shards, f"{source}: {SHARD_INDEX}").values())):
        model_file(source, shard)
    return folder


def _with_backbone_config(config: Config) -> Config:
    """Spell out a timm backbone. `transformers` would ask the hub whether it has that name."""
    config = {
        key: _with_backbone_config(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
    }
    model_type = config.get("model_type")
    if model_type in (None, "timm_backbone") or config.get("backbone_config"):
        return config
    arguments = config.pop("backbone_kwargs", None) or {}
    if model_type in DETR_FAMILY and config.get("use_timm_backbone", True) and not arguments:
        return config  # These have arguments of their own for timm.
    if name := config.pop("backbone", None) or (model_type in DETR_FAMILY and "resnet50"):
        config["backbone_config"] = {**arguments, "model_type": "timm_backbone", "backbone": name}
    return config


def _side_multiple(settings: "PreTrainedConfig") -> int:
    """Return the number by which the sides of a model's input must divide."""
    if strides := getattr(settings, "feat_strides", None):  # RT-DETR and its successors.
        return max(strides)
    backbone = getattr(settings, "backbone_config", None)
    if settings.model_type in WINDOWS_PER_SIDE and backbone is not None:
        return backbone.patch_size * getattr(backbone, WINDOWS_PER_SIDE[settings.model_type])
    return 1


def _model(settings: "PreTrainedConfig", folder: Path | None) -> "PreTrainedModel":
    import transformers

    kind: Any = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING.get(type(settings), None)
    if kind is None:
        raise InputError(f"{folder}: a {settings.model_type} model is no object detector")
    if folder is None:
        return kind(settings).float()
    model, report = kind.from_pretrained(
        folder, config=settings, dtype=torch.float32, use_safetensors=True, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder}: {len(missing)} weights are missing (such as {missing[0]})")
    check_finite(model.state_dict(), folder)
    return model


def _processor(settings: Config, scale: Sequence[int] | None, multiple: int) -> Any:
    import transformers

    name = settings.get("image_processor_type") or settings.get("feature_extractor_type", "")
    name = name.replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast")
    if not name.endswith("ImageProcessor") or not hasattr(transformers, name):
        raise InputError(f"{name!r} is no image processor of the transformers package")
    processor = getattr(transformers, name).from_dict(dict(settings))
    if scale is None:
        return processor
    is_fixed = processor.size.height or multiple > 1
    sides = ("width", "height") if is_fixed else ("longest_edge", "shortest_edge")
    lengths = (math.ceil(length / multiple) * multiple for length in scale)
    size = dict(zip(sides, lengths, strict=True))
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
