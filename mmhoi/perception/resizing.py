"""The resizing of the original DETR. An export uses it too, so it needs no PyTorch."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from mmhoi.errors import InputError


def resized_as_detr(image: np.ndarray, scale: Sequence[int]) -> np.ndarray:
    """Fit an (H, W, 3) image to a long and a short side, to the pixel as DETR's own code does.

    MMCV rounds the long side up where DETR rounds it down, and OpenCV's bilinear filter is not
    Pillow's. Either is enough to change which boxes are kept.
    """
    height, width = image.shape[:2]
    short, long = sorted((height, width))
    max_long, new_short = scale
    if long / short * new_short > max_long:
        new_short = round(max_long * short / long)
    if not new_short:
        raise InputError(f"{width}x{height} pixels is too narrow for the detector")
    new_long = int(new_short * long / short)
    size = (new_short, new_long) if width < height else (new_long, new_short)
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
