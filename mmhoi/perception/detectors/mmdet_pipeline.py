"""The steps that prepare a picture for an MMDetection detector."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmhoi.building import Config

COCO_SCALE = (1333, 800)
LARGEST_STRIDE = 32
# What a detector reads of a picture's history, to put its boxes back on the original.
META_KEYS = ("ori_shape", "img_shape", "scale_factor", "border")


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
