"""Rounding to 8 bits, and where the measured scales of a hub model lie."""

from functools import cache
from pathlib import Path

import cv2
import torch
from safetensors.torch import load_file
from torch import Tensor

from mmhoi.checkpoint.hub import is_pinned
from mmhoi.errors import InputError

# `tools/int8_scales.py` writes them. Their names are the revisions of the hub models.
SCALES_FOLDER = Path(__file__).parent
TINY = 1e-10
LARGEST_WEIGHT = 127


def scales_file(model: str) -> Path:
    """Return the file for a hub model at a revision."""
    revision = model.rpartition("@")[2] if is_pinned(model) else "unknown"
    return SCALES_FOLDER / f"{revision[:12]}.safetensors"


def check_has_scales(file: Path, model: str) -> None:
    """Refuse a network that was never measured."""
    if not file.is_file():
        raise InputError(f"{model} cannot run in int8: only the default model's networks can")


def read_scales(file: Path) -> dict[str, Tensor]:
    """Return a network's named scales."""
    return {name: scales.float() for name, scales in load_file(file).items()}


def round_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the whole numbers of a layer's (O, I, ...) weights, and their (O,) steps.

    ``weight`` is overwritten.
    """
    rows = weight.view(len(weight), -1)
    steps = steps_to_fit(rows, LARGEST_WEIGHT, LARGEST_WEIGHT)
    if _adds_pairs_in_16_bits():  # 255 times the sum of a pair's weights must not overflow.
        sums = (weight[:, 0::2] + weight[:, 1::2]).flatten(1)
        steps = torch.maximum(steps, steps_to_fit(sums, LARGEST_WEIGHT, LARGEST_WEIGHT))
    return rows.mul_(1 / steps).round_().to(torch.int8).view_as(weight), steps[:, 0]


def to_bytes(rows: Tensor, step: float = 1, zero_point: int = 0) -> Tensor:
    """Return ``rows / step + zero_point``, which must not be negative, rounded to at most 255.

    OpenCV does in one pass what takes PyTorch five.
    """
    return torch.from_numpy(cv2.convertScaleAbs(rows.numpy(), alpha=1 / step, beta=zero_point))


def steps_to_fit(rows: Tensor, room_below: int, room_above: int) -> Tensor:
    """Return the (R, 1) least steps with which each row fits into so many, below and above 0."""
    low, high = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
    return torch.maximum(low / -room_below, high / room_above).clamp(min=TINY)


@cache
def _adds_pairs_in_16_bits() -> bool:
    """Without VNNI, oneDNN adds the products of each two neighbouring channels in 16 bits."""
    side = 64
    inputs = torch.full((side, side), 255, dtype=torch.uint8)
    packed = torch.ops.onednn.qlinear_prepack(torch.full((side, side), 127, dtype=torch.int8), None)
    weights = packed, torch.ones(side), torch.zeros(side, dtype=torch.int64)
    sums = torch.ops.onednn.qlinear_pointwise(
        inputs, 1, 0, *weights, None, 1, 0, torch.float32, "none", [], ""
    )
    return bool((sums != side * 255 * 127).any())
