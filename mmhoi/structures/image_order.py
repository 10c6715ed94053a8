"""How the official evaluators' files refer to images, which they do not name."""

import re
from pathlib import PurePath

import numpy as np

from mmhoi.errors import InputError

_HICO_TEST_IMAGES = 9_658


def official_order(file_names: np.ndarray) -> np.ndarray:
    """Return the image of each column of ``all_boxes``: by name for HICO-DET's whole test set."""
    names = [PurePath(name).name for name in file_names.tolist()]
    if len(names) == _HICO_TEST_IMAGES and all(n.startswith("HICO_test2015_") for n in names):
        return np.argsort(names)
    return np.arange(len(names))


def coco_id(file_name: str) -> int:
    """Return the number that ends a COCO image's name."""
    digits = re.search(r"\d+$", PurePath(file_name).stem)
    if digits is None:
        raise InputError(f"image {file_name}: file_name: does not end in a COCO image id")
    return int(digits.group())
