"""A detector's starting weights, from a file, a URL or the hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mmhoi.checkpoint.detr_weights import detr_to_mmdet
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.checkpoint.hub import HUB_PREFIX, hub_file
from mmhoi.errors import InputError
from mmhoi.registry import Config
from mmhoi.structures.coco import COCO_OBJECTS

# Where MMDetection, the original DETR, and UPT's and PViC's authors keep a detector's weights.
WEIGHTS_KEYS = ("state_dict", "model", "model_state_dict")
# In some files of MMDetection's model zoo: constants of the config, and averaged copies.
SPARE_KEYS = re.compile(r"data_preprocessor\.(mean|std)$|ema_")


@dataclass(frozen=True)
class DetectorWeights:
    """What a detector's checkpoint holds.

    Attributes:
        classes: Its class names; COCO's if it states none.
        config: The model's config, if mmhoi trained it.
        scale: The long and short side of its input, where its config holds no pipeline.
    """

    tensors: dict[str, Tensor]
    classes: tuple[str, ...]
    config: Config | None
    scale: tuple[int, int] | None


def read_detector_weights(source: str) -> DetectorWeights:
    """Read an MMDetection checkpoint, or DETR's in the original or the hub's layout."""
    path = hub_file(source, "model.safetensors") if source.startswith(HUB_PREFIX) else source
    if path.endswith(".safetensors"):
        checkpoint: dict = {"state_dict": _read_safetensors(path)}
    else:
        checkpoint = read_checkpoint(path)
    meta = checkpoint.get("meta", {})
    if "vocabulary" in meta.get("model", {}):
        raise InputError(f"{source}: an HOI model's checkpoint, where a detector's is needed")
    tensors = next((checkpoint[key] for key in WEIGHTS_KEYS if key in checkpoint), checkpoint)
    dataset_meta = meta.get("dataset_meta")
    names = {**meta, **dataset_meta} if isinstance(dataset_meta, dict) else meta
    return DetectorWeights(
        tensors=detr_to_mmdet({k: v for k, v in tensors.items() if not SPARE_KEYS.match(k)}),
        classes=tuple(names.get("classes") or names.get("CLASSES") or COCO_OBJECTS),
        config=meta.get("detector"),
        scale=meta.get("detector_scale"),
    )


def _read_safetensors(path: str) -> dict[str, Tensor]:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: not a whole checkpoint ({error})") from None
