"""What a folder of pictures adds to annotations: which images exist, and their sizes."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.image_names import ImageIndex

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


def images_in(annotations: Annotations, folder: PathLike | None) -> Annotations:
    """Return the images that lie in ``folder`` or below it; all of them for None."""
    if folder is None:
        return annotations
    return annotations.select([bool(paths) for paths in _locate(annotations, folder)])


def with_sizes_from(annotations: Annotations, folder: PathLike) -> Annotations:
    """Fill in unknown sizes from the pictures' headers, and clip the boxes to them."""
    sizes = annotations.sizes.copy()
    for image, paths in enumerate(_locate(annotations, folder)):
        if len(paths) == 1 and not sizes[image].all():
            sizes[image] = _size(paths[0], annotations.apply_exif)
    bounds = np.tile(np.where(sizes > 0, sizes, np.inf), 2)[annotations.box_images]
    boxes = np.minimum(annotations.boxes, bounds)
    for image in annotations.box_images[(boxes[:, :2] >= boxes[:, 2:]).any(axis=1)]:
        name, (width, height) = annotations.file_names[image], sizes[image]
        raise InputError(f"{folder}: image {name}: a box lies outside its {width} x {height}")
    return replace(annotations, sizes=sizes, boxes=boxes)


def _locate(annotations: Annotations, folder: PathLike) -> list[list[str]]:
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder")
    walk = os.walk(Path(folder).absolute(), followlinks=True)
    paths = [f"{parent}/{name}" for parent, _, names in walk for name in names]
    index = ImageIndex(paths)
    return [[paths[n] for n in index.find(name)] for name in annotations.file_names.tolist()]


def _size(path: str, apply_exif: bool) -> tuple[int, int]:
    try:
        with Image.open(path) as picture:
            sideways = apply_exif and picture.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
            return (picture.height, picture.width) if sideways else picture.size
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: is not a readable picture ({error})") from None
