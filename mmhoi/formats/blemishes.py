"""The few wrong boxes and sizes of HICO-DET.

In a user's own file, each is an error to correct. Nobody corrects the benchmark's, so they are left
out and counted.
"""

import re
from collections.abc import Iterable

import numpy as np

from mmhoi.structures.conventions import OUTSIDE

WRONG_BOXES = "interactions with a box that is empty, inverted or outside its image"
WRONG_SIZES = "image sizes that are invalid, or do not fit the boxes"
_HICO_NAME = re.compile(r"HICO_(train|test)2015_\d+")


def is_hico_det(file_names: Iterable[str]) -> bool:
    """Tell the benchmark from other data in one of its layouts."""
    return all(map(_HICO_NAME.search, file_names))


def are_few(wrong: np.ndarray) -> bool:
    """Tell blemishes from a fault of the whole file, by the (N,) mask of what is wrong."""
    return bool(wrong.sum() <= max(min(10, len(wrong) // 2), len(wrong) // 100, 1))


def wrong_sizes(boxes: np.ndarray, box_images: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the (I,) mask of the images where the size, and not a box, must be wrong.

    Either all of the image's boxes end well outside, or some do, and none would with the width and
    the height swapped.
    """

    def count_outside(sizes: np.ndarray) -> np.ndarray:
        outside = (boxes[:, 2:] > OUTSIDE * sizes[box_images]).any(axis=1)
        return np.bincount(box_images[outside], minlength=len(sizes))

    outside = count_outside(sizes)
    all_outside = outside == np.bincount(box_images, minlength=len(sizes))
    fit_if_swapped = count_outside(sizes[:, ::-1]) == 0
    return sizes.all(axis=1) & (outside > 0) & (all_outside | fit_if_swapped)
