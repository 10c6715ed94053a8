"""Detecting again in overlapping tiles, where an image's subjects are too small for one pass."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from mmhoi.structures.boxes import box_centres, box_sizes
from mmhoi.structures.instances import Instances, join_instances

CROWD_TILES = 3  # Per side.
OVERLAP = 0.35  # Of a tile's side.
EDGE = 0.015  # A box this near to an inner edge, as a share of the tile, is cut off by it.
MIN_SCORE = 0.85  # Every tile is one more chance of a false box.
MIN_SIDE = 320  # A smaller image holds no detail that tiles would show.
# A box's size is the square root of its share of the image.
CROWD = 7  # So many subjects are smaller than SMALL, and none is LARGE.
SMALL, LARGE = 0.15, 0.35
DISTANT = 0.1  # No subject is larger.
FAINT = 0.3  # The score of a box that may be a distant subject.


def tiles_per_side(
    selected: Instances, found: Instances, subjects: Sequence[int], shape: Sequence[int]
) -> int:
    """Return 3 for a crowd, 2 for distant subjects, and 1 for any other image.

    Args:
        selected: The boxes of the whole image that pass the thresholds, among all ``found``.
    """
    if max(shape) < MIN_SIDE:
        return 1
    sizes = _sizes(selected, subjects, shape)
    if (sizes < SMALL).sum() >= CROWD and sizes.max() < LARGE:
        return CROWD_TILES
    if not len(sizes):
        sizes = _sizes(found.take(found.scores > FAINT), subjects, shape)
    return 2 if len(sizes) and sizes.max() < DISTANT else 1


def with_tiles(
    image: np.ndarray,
    found: Instances,
    subjects: Sequence[int],
    per_side: int,
    detect: Callable[[np.ndarray], Instances],
    skips: Callable[[np.ndarray], bool],
) -> Instances:
    """Return the boxes of the whole image, and the sure ones of its tiles, duplicates and all.

    In a crowd, a tile is searched only if the whole image showed a subject there, however faintly.
    A lone, distant one may not show at all.
    """
    centres = box_centres(found.boxes[np.isin(found.labels, subjects) & (found.scores > FAINT)])
    parts = [found]
    height, width = image.shape[:2]
    for tile in _grid(width, height, per_side):
        has_subject = ((tile[:2] <= centres) & (centres <= tile[2:])).all(axis=1).any()
        if skips(tile) or (per_side == CROWD_TILES and not has_subject):
            continue
        x1, y1, x2, y2 = tile
        own = detect(np.ascontiguousarray(image[y1:y2, x1:x2]))
        boxes = own.boxes + np.tile(tile[:2], 2)
        at_edge = np.abs(boxes - tile) < EDGE * np.tile(tile[2:] - tile[:2], 2)
        is_cut = (at_edge & (tile != (0, 0, width, height))).any(axis=1)
        moved = Instances.from_boxes(boxes, own.labels, own.scores)
        parts.append(moved.take(~is_cut & (own.scores >= MIN_SCORE)))
    return join_instances(parts)


def _sizes(found: Instances, subjects: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    boxes = found.boxes[np.isin(found.labels, subjects)]
    return box_sizes(boxes) / np.sqrt(np.prod(shape))


def _grid(width: int, height: int, per_side: int) -> np.ndarray:
    """Return the (per_side ** 2, 4) tiles, in whole pixels."""
    size = np.array([width, height])
    sides = size / (per_side - (per_side - 1) * OVERLAP)
    corners = np.array(list(product(range(per_side), repeat=2))) * sides * (1 - OVERLAP)
    return np.rint(np.hstack([corners, corners + sides])).astype(np.int64)
