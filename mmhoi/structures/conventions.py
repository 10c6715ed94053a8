"""Signs that a whole set of boxes is in another convention or scale than it claims."""

from typing import NamedTuple

import numpy as np

from mmhoi.errors import InputError

_FAR = 1.1  # A box that ends past so many picture sides is more than a little outside.
_VERY_FAR = 1.25


class Mistake(NamedTuple):
    """The row of a box that shows it, and its likely cause."""

    row: int
    cause: str


def check_convention(boxes: np.ndarray, size: tuple[int, ...], source: object) -> None:
    """Refuse (N, 4) boxes that cannot be x1, y1, x2, y2 in a picture of this (height, width)."""
    sizes = np.broadcast_to(size[1::-1], (len(boxes), 2))
    if mistake := find_mistake(np.asarray(boxes, float).reshape(-1, 4), sizes):
        raise InputError(f"{source}: {mistake.cause}")


def find_mistake(boxes: np.ndarray, sizes: np.ndarray, from_xywh: bool = False) -> Mistake | None:
    """Judge all boxes together, so that a few sloppy ones pass.

    Args:
        boxes: (N, 4) corners, not yet clipped.
        sizes: (N, 2) width and height of each box's picture, 0 where it is unknown.
        from_xywh: The file held x, y, width, height.
    """
    if not len(boxes) or not np.isfinite(boxes).all():
        return None
    starts, ends = boxes[:, :2], boxes[:, 2:]
    if np.abs(boxes).max() <= 2 and (boxes % 1).any() and not (0 < sizes.max() <= 4):
        return Mistake(0, "the boxes look scaled to 0-1; give them in pixels")
    inverted = (ends < starts).any(axis=1)
    if not from_xywh and inverted.mean() >= 0.2 and (ends > 0).all():
        cause = "the boxes look like x, y, width, height; give x1, y1, x2, y2"
        return Mistake(int(inverted.argmax()), cause)
    limits = np.where(sizes > 0, sizes, np.inf)
    reach = (ends / limits).max(axis=1)
    far, row = reach > _FAR, int(reach.argmax())
    if (
        from_xywh
        and far.mean() >= 0.05
        and (other := _other_reading(starts, ends - starts, limits))
    ):
        return Mistake(row, f"the boxes look like {other}; give x, y, width, height")
    if far.mean() >= 0.25 and (far.sum() > 1 or reach[row] > _VERY_FAR):
        return Mistake(
            row,
            f"the boxes look scaled for a larger or a turned picture: {far.sum():,} of "
            f"{len(far):,} end well outside, at up to {reach[row]:.1f} times its side. "
            "Give them in the original pixels",
        )
    return None


def _other_reading(first: np.ndarray, second: np.ndarray, limits: np.ndarray) -> str | None:
    """Name the meaning of the two (N, 2) halves of a bbox that puts nearly all in the picture."""
    readings = {
        "x1, y1, x2, y2": (first, second),
        "centre x, centre y, width, height": (first - second / 2, first + second / 2),
        "y, x, height, width": (first[:, ::-1], (first + second)[:, ::-1]),
    }
    for name, (starts, ends) in readings.items():
        inside = (starts >= -0.02 * limits) & (starts < ends) & (ends <= 1.02 * limits)
        if inside.all(axis=1).mean() >= 0.98:
            return name
    return None
