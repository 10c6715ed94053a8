"""Pictures as (H, W, 3) BGR arrays, the convention of OpenCV and MMDetection."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from warnings import filterwarnings

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.limits import MAX_PIXELS

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".dib"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xae\x42\x60\x82"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.

register_heif_opener()


def read_image(path: PathLike, apply_exif: bool = True) -> np.ndarray:
    """Read a picture of any colour mode; of an animation, the first frame."""
    with _opened(path) as image:
        return from_pil(image, path, apply_exif)


def from_pil(image: Image.Image, source: object, apply_exif: bool = True) -> np.ndarray:
    """Return the pixels of one of Pillow's pictures, which is left as it is."""
    check_pixels(*image.size, source)
    image.load()  # Loading turns a TIFF upright, and drops its tag.
    if apply_exif and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these instead of scaling them.
        return cv2.cvtColor(_eight_bits(np.asarray(image)), cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def image_size(path: PathLike, apply_exif: bool = True) -> tuple[int, int]:
    """Return the (height, width) that `read_image` gives, or the error of a broken picture.

    A JPEG or PNG that begins and ends as it should is not decoded.
    """
    with _opened(path) as image, Path(path).open("rb") as file:
        ending = _ENDINGS.get(image.format or "")
        file.seek(-len(ending or b""), os.SEEK_END)
        if file.read() == ending:
            turned = apply_exif and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            return image.size if turned else (image.height, image.width)
    height, width = read_image(path, apply_exif).shape[:2]
    return height, width


def image_fault(
    path: PathLike, annotated: tuple[int, ...] = (0, 0), apply_exif: bool = True
) -> str | None:
    """Say quickly if a picture is missing, corrupt, cut off, or not of its (height, width)."""
    try:
        check_size(image_size(path, apply_exif), annotated, path)
    except InputError as error:
        return str(error)
    return None


def write_image(image: np.ndarray, path: PathLike) -> None:
    """Write a drawing in the format that the suffix names."""
    with output_path(path, "drawing") as scratch:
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


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """Scale deep grey. Its type does not tell where white is, so its values must."""
    values = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    low, high = min(values.min(), 0), values.max()
    # Floats end at 1, and cameras put 8, 10 or 12 bits into 16.
    whites = (1, *(2**bits - 1 for bits in (8, 10, 12, 16)))
    white = next((white for white in whites if high <= white), high)
    return np.rint((values - low) * (255 / (white - low))).astype(np.uint8)


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    # Our limit is lower. `catch_warnings` would undo this, but is not safe in threads.
    filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with Image.open(path) as image:
            check_pixels(*image.size, path)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: past the limit of {MAX_PIXELS:,} pixels") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such picture") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: not a readable picture ({str(error).strip()})") from None


class ImageFile(NamedTuple):
    """A path, and what the annotations say of the picture there.

    Attributes:
        shape: The height and width that its boxes refer to; zeros if unknown.
    """

    path: str
    shape: tuple[int, ...]
    apply_exif: bool

    def read(self) -> np.ndarray:
        """Return the (H, W, 3) BGR pixels, which must have the annotated size."""
        pixels = read_image(self.path, self.apply_exif)
        check_size(pixels.shape[:2], self.shape, self.path)
        return pixels

    def fault(self) -> str | None:
        """Return what a look at the file's header finds wrong."""
        return image_fault(self.path, self.shape, self.apply_exif)
