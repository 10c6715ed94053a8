"""Reading, checking and writing image files.

In memory, an image is an (H, W, 3) BGR array, as in OpenCV and MMDetection.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from warnings import filterwarnings

import cv2
import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.limits import MAX_PIXELS

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".dib"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xae\x42\x60\x82"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.

register_heif_opener()


class ImageFile(NamedTuple):
    """An image's path, and what the annotations say about the image.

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

    def problem(self) -> str | None:
        """Return the message of a quick check of the file, or None if it passes."""
        return image_problem(self.path, self.shape, self.apply_exif)


def read_image(path: PathLike, apply_exif: bool = True) -> np.ndarray:
    """Read an image of any colour mode; of an animation, the first frame."""
    with _open_image(path) as image:
        return from_pil(image, path, apply_exif)


def from_pil(image: Image.Image, source: object, apply_exif: bool = True) -> np.ndarray:
    """Return the pixels of a PIL image, which is not modified."""
    check_pixels(*image.size, source)
    image.load()  # Loading turns a TIFF upright, and drops its tag.
    if apply_exif and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these instead of scaling them.
        return cv2.cvtColor(_to_uint8(np.asarray(image)), cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def image_size(path: PathLike, apply_exif: bool = True) -> tuple[int, int]:
    """Return the (height, width) that `read_image` gives, or raise if the image is broken.

    A JPEG or PNG with a valid header and end marker is not decoded.
    """
    with _open_image(path) as image, Path(path).open("rb") as file:
        end_marker = _END_MARKERS.get(image.format or "")
        file.seek(-len(end_marker or b""), os.SEEK_END)
        if file.read() == end_marker:
            rotated = (
                apply_exif and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            )
            return image.size if rotated else (image.height, image.width)
    height, width = read_image(path, apply_exif).shape[:2]
    return height, width


def image_problem(
    path: PathLike, annotated: tuple[int, ...] = (0, 0), apply_exif: bool = True
) -> str | None:
    """Return a message if an image is missing, corrupt, truncated or not of its (height, width)."""
    try:
        check_size(image_size(path, apply_exif), annotated, path)
    except InputError as error:
        return str(error)
    return None


def write_image(image: np.ndarray, path: PathLike) -> None:
    """Write a drawing in the format that the suffix names."""
    with output_path(path, "drawing") as temporary:
        Image.fromarray(image[:, :, ::-1]).save(temporary, quality=92)


def check_pixels(width: int, height: int, source: object) -> None:
    """Refuse an image with more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{source}: {width}x{height} is past the limit of {MAX_PIXELS:,} pixels")


def check_size(found: tuple[int, ...], annotated: tuple[int, ...], source: object) -> None:
    """Refuse an image whose (height, width) is not the one that its boxes refer to."""
    if all(annotated) and tuple(found) != tuple(annotated):
        raise InputError(
            f"{source}: the picture is {found[1]}x{found[0]}, "
            f"but its annotation says {annotated[1]}x{annotated[0]}"
        )


def _to_uint8(grey: np.ndarray) -> np.ndarray:
    """Scale high-bit-depth grey. The dtype does not give the white level, so the values must."""
    values = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    low = min(values.min(), 0)
    high = values.max()
    # Floats end at 1, and cameras put 8, 10 or 12 bits into 16.
    white_levels = (1, *(2**bits - 1 for bits in (8, 10, 12, 16)))
    white = next((white for white in white_levels if high <= white), high)
    return np.rint((values - low) * (255 / (white - low))).astype(np.uint8)


@contextmanager
def _open_image(path: PathLike) -> Iterator[Image.Image]:
    # We check a lower limit ourselves. `catch_warnings` would be tidier, but is not thread-safe.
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
