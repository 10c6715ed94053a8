"""Pictures as (H, W, 3) BGR arrays, the convention of OpenCV and MMDetection."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmhoi.errors import InputError
from mmhoi.files import PathLike, atomic_path
from mmhoi.limits import MAX_PIXELS


def read_image(path: PathLike, apply_exif: bool = True) -> np.ndarray:
    """Read a picture of any colour mode."""
    with _opened(path) as image:
        check_pixels(*image.size, path)
        if apply_exif:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
            return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
        return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def write_image(image: np.ndarray, path: PathLike) -> None:
    """Write a picture in the format that the suffix names."""
    with atomic_path(path) as scratch:
        Image.fromarray(image[:, :, ::-1]).save(scratch, quality=92)


def check_pixels(width: int, height: int, source: object) -> None:
    """Refuse a picture that is past the limit."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{source}: {width}x{height} is past the limit of {MAX_PIXELS:,} pixels")


def check_size(found: tuple[int, ...], annotated: tuple[int, ...], source: object) -> None:
    """Refuse a picture whose (height, width) is not the one that its boxes refer to."""
    if all(annotated) and tuple(found) != tuple(annotated):
        raise InputError(
            f"{source}: the picture is {found[1]}x{found[0]}, "
            f"but its annotation says {annotated[1]}x{annotated[0]}"
        )


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Ours is lower.
            with Image.open(path) as image:
                yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: past the limit of {MAX_PIXELS:,} pixels") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such picture") from None
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable picture ({error})") from None
