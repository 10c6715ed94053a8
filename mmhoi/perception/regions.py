"""The few regions of a picture that are worth a costly look."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from mmhoi.structures.boxes import box_iou

MARGIN = 0.12  # On each side, as a share of the pair's size.
MOST_ASPECT = 1.6  # The encoder squeezes a crop into a square.
SHARING_IOU = 0.6
LEAST_SHOWN = 0.8  # Of each box of a pair that shares another's region.


class Regions(NamedTuple):
    """K regions of one picture, which show L pairs.

    Attributes:
        boxes: (K, 4) whole pixels.
        owners: (K, 2) the subject and object that each region was made for.
        looks: (L, 3) a subject, an object, and the region that shows them.

    A subject by itself stands in both columns.
    """

    boxes: np.ndarray
    owners: np.ndarray
    looks: np.ndarray


def choose_regions(
    boxes: np.ndarray, pairs: np.ndarray, deserving: np.ndarray, size: tuple[int, int], most: int
) -> Regions:
    """Give the first pairs a region each, and let any pair share one that is much like its own.

    Args:
        boxes: (N, 4) instances.
        pairs: (P, 2) indices of ``boxes``, the worthiest first.
        deserving: (P,) False for a pair that may only share.
        size: The picture's width and height.
    """
    ends = boxes[pairs]
    frames = _frames(ends, size)
    fit = np.zeros((len(pairs), 0))
    owners: list[int] = []
    while len(owners) < most and (waiting := np.flatnonzero(deserving & ~fit.any(axis=1))).size:
        owners.append(waiting[0])
        fit = np.column_stack([fit, _fit(frames[waiting[0]], frames, ends)])
        fit[waiting[0], -1] = 1
    shown = fit.any(axis=1)
    best = fit[shown].argmax(axis=1) if owners else np.zeros(0, np.int64)
    return Regions(frames[owners], pairs[owners], np.column_stack([pairs[shown], best]))


def crop_pixels(picture: np.ndarray, regions: np.ndarray, side: int) -> np.ndarray:
    """Return the (K, side, side, 3) RGB bytes of (K, 4) regions of a BGR picture."""
    crops = (Image.fromarray(picture[y1:y2, x1:x2, ::-1]) for x1, y1, x2, y2 in regions)
    squares = (crop.resize((side, side), Image.Resampling.BILINEAR) for crop in crops)
    return np.stack([np.asarray(square) for square in squares])


def _frames(ends: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the (P, 4) regions around (P, 2, 4) pairs of boxes."""
    low, high = ends[:, :, :2].min(axis=1), ends[:, :, 2:].max(axis=1)
    sides = np.minimum((high - low) * (1 + 2 * MARGIN), size)
    sides = np.maximum(sides, sides[:, ::-1] / MOST_ASPECT).clip(1, size)
    corner = ((low + high - sides) / 2).clip(0, size - sides)
    far = np.minimum(np.ceil(corner + sides), size)
    return np.column_stack([np.floor(corner), far]).astype(np.int64)


def _fit(region: np.ndarray, frames: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the (P,) IoU of a region with each pair's own, or 0 where it cannot stand for it."""
    iou = box_iou(frames, region[None])[:, 0]
    inside = np.minimum(ends[..., 2:], region[2:]) - np.maximum(ends[..., :2], region[:2])
    whole = (ends[..., 2:] - ends[..., :2]).prod(axis=2)
    shown = (inside.clip(0).prod(axis=2) >= LEAST_SHOWN * whole).all(axis=1)
    return iou * (shown & (iou >= SHARING_IOU))
