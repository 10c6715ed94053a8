"""Detecting that a whole set of boxes has the wrong coordinate convention or scale."""

from typing import NamedTuple

import numpy as np

from mmhoi.errors import InputError

# Where a box ends, as a multiple of the image's side.
OUTSIDE = 1.1
_FAR_OUTSIDE = 1.25


class ConventionProblem(NamedTuple):
    """The likely cause, and the row of one box that shows it."""

    row: int
    cause: str


def check_convention(boxes: np.ndarray, size: tuple[int, ...], source: object) -> None:
    """Refuse (N, 4) boxes that cannot be x1, y1, x2, y2 in an image of this (height, width)."""
    sizes = np.broadcast_to(size[1::-1], (len(boxes), 2))
    if problem := find_convention_problem(np.asarray(boxes, float).reshape(-1, 4), sizes):
        raise InputError(f"{source}: {problem.cause}")


def find_convention_problem(
    boxes: np.ndarray, sizes: np.ndarray, from_xywh: bool = False
) -> ConventionProblem | None:
    """Judge all boxes together, so that a few sloppy ones pass.

    Args:
        boxes: (N, 4) corners, not yet clipped.
        sizes: (N, 2) width and height of each box's image, 0 where it is unknown.
        from_xywh: The file held x, y, width, height.
    """
    if not len(boxes) or not np.isfinite(boxes).all():
        return None
    starts = boxes[:, :2]
    ends = boxes[:, 2:]

    look_normalized = np.abs(boxes).max() <= 2 and (boxes % 1).any()
    images_are_tiny = 0 < sizes.max() <= 4
    if look_normalized and not images_are_tiny:
        return ConventionProblem(0, "the boxes look scaled to 0-1; give them in pixels")

    inverted = (ends < starts).any(axis=1)
    if not from_xywh and inverted.mean() >= 0.2 and (ends > 0).all():
        cause = "the boxes look like x, y, width, height; give x1, y1, x2, y2"
        return ConventionProblem(int(inverted.argmax()), cause)

    limits = np.where(sizes > 0, sizes, np.inf)
    extent = (ends / limits).max(axis=1)
    outside = extent > OUTSIDE
    worst = int(extent.argmax())
    if from_xywh and outside.mean() >= 0.05:
        convention = _guess_convention(starts, ends - starts, limits)
        if convention:
            cause = f"the boxes look like {convention}; give x, y, width, height"
            return ConventionProblem(worst, cause)
    if outside.mean() >= 0.25 and (outside.sum() > 1 or extent[worst] > _FAR_OUTSIDE):
        return ConventionProblem(
            worst,
            f"the boxes look scaled for a larger or a turned picture: {outside.sum():,} of "
            f"{len(outside):,} end well outside, at up to {extent[worst]:.1f} times its side. "
            "Give them in the original pixels",
        )
    return None


def _guess_convention(first: np.ndarray, second: np.ndarray, limits: np.ndarray) -> str | None:
    """Name a convention under which nearly all boxes lie inside their images.

    Args:
        first: (N, 2) the first two numbers of each box in the file.
        second: (N, 2) the last two.
    """
    conventions = {
        "x1, y1, x2, y2": (first, second),
        "centre x, centre y, width, height": (first - second / 2, first + second / 2),
        "y, x, height, width": (first[:, ::-1], (first + second)[:, ::-1]),
    }
    for name, (starts, ends) in conventions.items():
        inside = (starts >= -0.02 * limits) & (starts < ends) & (ends <= 1.02 * limits)
        if inside.all(axis=1).mean() >= 0.98:
            return name
    return None
