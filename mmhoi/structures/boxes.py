"""Box geometry in NumPy. Boxes are continuous x1, y1, x2, y2."""

from collections.abc import Sequence

import numpy as np

from mmhoi.structures.vocabulary import NO_OBJECT

REACH = 0.25  # Boxes touch across a gap of this share of the smaller one's size.


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) centres of (..., 4) boxes."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the square roots of the areas of (..., 4) boxes."""
    return np.sqrt((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1))


def covered_share(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return how much of each box of ``a`` lies within that of ``b``; they broadcast together."""
    shared = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return shared.clip(0).prod(axis=-1) / (a[..., 2:] - a[..., :2]).prod(axis=-1).clip(1e-12)


def boxes_touch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return (N, M): whether (N, 4) and (M, 4) boxes overlap, or nearly do."""
    gaps = np.maximum(a[:, None, :2] - b[:, 2:], b[:, :2] - a[:, None, 2:]).max(axis=2)
    return gaps <= REACH * np.minimum(box_sizes(a)[:, None], box_sizes(b))


def aligned_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the IoU of (..., 4) boxes that broadcast together; 0 for boxes with no area."""
    ax1, ay1, ax2, ay2 = np.moveaxis(a, -1, 0)
    bx1, by1, bx2, by2 = np.moveaxis(b, -1, 0)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    intersection = width * height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - intersection
    return intersection / np.maximum(union, 1e-12)


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the (N, M) IoU of (N, 4) and (M, 4) boxes."""
    return aligned_iou(a[:, None], b[None])


def indexed_iou(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the (K,) IoU of ``a[i]`` and ``b[j]``.

    ``NO_OBJECT`` has an IoU of 1 with itself, and of 0 with any box.
    """
    iou = aligned_iou(a.take(i, axis=0), b.take(j, axis=0))
    return np.where((i == NO_OBJECT) | (j == NO_OBJECT), i == j, iou)


def rotated_bounds(
    box: Sequence[float], degrees: float, pivot: tuple[float, float]
) -> tuple[float, float, float, float]:
    """Return the axis-aligned box around one that is rotated clockwise about ``pivot``."""
    x1, y1, x2, y2 = box
    if degrees % 360 == 0:
        return x1, y1, x2, y2
    points = np.array([complex(x, y) for x in (x1, x2) for y in (y1, y2)]) - complex(*pivot)
    points = points * np.exp(1j * np.radians(degrees)) + complex(*pivot)
    return points.real.min(), points.imag.min(), points.real.max(), points.imag.max()
