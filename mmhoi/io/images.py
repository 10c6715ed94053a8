"""Reading, checking and writing image files.

In memory, an image is an (H, W, 3) BGR array, as in OpenCV and MMDetection.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import BinaryIO, NamedTuple
from warnings import filterwarnings

import cv2
import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageCms, ImageOps

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.limits import MAX_PIXELS
from mmhoi.notices import notify

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".dib"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xae\x42\x60\x82"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height.
_ROWS_AT_ONCE = 128
_SAMPLE_COLOURS = np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)

# AVIF's opener must come first: that of HEIF would claim some AVIF files, and cannot decode them.
import_module("PIL.AvifImagePlugin")
register_heif_opener()


class ImageFile(NamedTuple):
    """An image's path, and what the annotations say about the image.

    Attributes:
        shape: The height and width that its boxes refer to; zeros if unknown.
    """

    path: str
    shape: tuple[int, ...]
    apply_exif: bool

    def read(self, apply_profile: bool = True) -> np.ndarray:
        """Return the (H, W, 3) BGR pixels, which must have the annotated size."""
        pixels = read_image(self.path, self.apply_exif, apply_profile)
        check_size(pixels.shape[:2], self.shape, self.path)
        return pixels

    def problem(self) -> str | None:
        """Return the message of a quick check of the file, or None if it passes."""
        return image_problem(self.path, self.shape, self.apply_exif)


def read_image(path: PathLike, apply_exif: bool = True, apply_profile: bool = True) -> np.ndarray:
    """Read an image of any colour mode; of several pages or frames, the first."""
    with _open_image(path, path) as image:
        return from_pil(image, path, apply_exif, apply_profile)


def read_first_page(file: Path | BinaryIO, name: object, apply_profile: bool = True) -> np.ndarray:
    """Read an image, and tell the user if it has further pages or frames."""
    with _open_image(file, name) as image:
        pixels = from_pil(image, name, apply_profile=apply_profile)
        # The further images of an MPO file are previews and depth maps.
        if image.format != "MPO" and (count := _page_count(image)) > 1:
            notify(f"{name}: has {count:,} pages or frames; only the first is read")
        return pixels


def from_pil(
    image: Image.Image, source: object, apply_exif: bool = True, apply_profile: bool = True
) -> np.ndarray:
    """Return a PIL image as a viewer shows it: upright, in sRGB, and on white."""
    check_pixels(*image.size, source)
    image.load()  # Loading turns a TIFF upright, and drops its tag.
    profile = image.info.get("icc_profile") if apply_profile else None
    if apply_exif and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    alpha = None
    if image.mode.startswith(("I", "F")):  # Pillow would clip these instead of scaling them.
        grey = np.asarray(image)
        if "transparency" in image.info:
            alpha = np.where(grey == image.info["transparency"], 0, 255).astype(np.uint8)
        image = Image.fromarray(_to_uint8(grey))
    elif image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
        alpha = np.asarray(image.getchannel("A"))
    pixels = _as_bgr(_in_srgb(image, profile))
    return pixels if alpha is None else flatten_alpha(np.dstack([pixels, alpha]))


def flatten_alpha(pixels: np.ndarray) -> np.ndarray:
    """Return (H, W, 4) pixels, whose last channel is the opacity, as (H, W, 3) on white."""
    image = Image.fromarray(np.ascontiguousarray(pixels))
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return np.array(background)


def image_size(path: PathLike, apply_exif: bool = True) -> tuple[int, int]:
    """Return the (height, width) that `read_image` gives, or raise if the image is broken.

    A JPEG or PNG with a valid header and end marker is not decoded.
    """
    with _open_image(path, path) as image, Path(path).open("rb") as file:
        end_marker = _END_MARKERS.get(image.format or "")
        file.seek(-len(end_marker or b""), os.SEEK_END)
        if file.read() == end_marker:
            rotated = (
                apply_exif and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            )
            return image.size if rotated else (image.height, image.width)
    height, width = read_image(path, apply_exif).shape[:2]
    return height, width


def stored_size(file: BinaryIO, name: object) -> tuple[int, int]:
    """Return the width and height in a stranger's file, without decoding it.

    Only the formats of `IMAGE_SUFFIXES` pass: for PostScript, Pillow would start a program.
    """
    with _open_image(file, name) as image:
        if image.format not in map(Image.registered_extensions().get, IMAGE_SUFFIXES):
            raise InputError(f"{name}: not a readable picture (its format is {image.format})")
        return image.size


def image_problem(
    path: PathLike, annotated: tuple[int, ...] = (0, 0), apply_exif: bool = True
) -> str | None:
    """Return a message if an image is missing, corrupt, truncated or not of its (height, width)."""
    try:
        check_size(image_size(path, apply_exif), annotated, path)
    except InputError as error:
        return str(error)
    return None


def write_image(image: np.ndarray, path: PathLike, irreplaceable: bool = False) -> None:
    """Write a drawing in the format that the suffix names."""
    with output_path(path, "drawing", irreplaceable=irreplaceable) as temporary:
        Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).save(temporary, quality=92)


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


def _page_count(image: Image.Image) -> int:
    try:
        return getattr(image, "n_frames", 1)
    except (OSError, SyntaxError, ValueError, EOFError, TypeError):
        return 1  # A further page is damaged, but the first was read.


def _as_bgr(image: Image.Image) -> np.ndarray:
    """Convert an RGB image in strips. Whole, it would be copied three times outside the cache."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _ROWS_AT_ONCE):
        rows = pixels[top : top + _ROWS_AT_ONCE]
        strip = image.crop((0, top, image.width, top + len(rows)))
        cv2.cvtColor(np.asarray(strip), cv2.COLOR_RGB2BGR, rows)
    return pixels


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return the colours as an RGB image, converted from their ICC profile if they have one."""
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if profile and (transform := _srgb_transform(bytes(profile), mode)):
        return transform.apply(image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")  # That would copy it.


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for sRGB itself, and for a damaged or unfitting profile, which viewers ignore."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # The many sRGB profiles differ by rounding. Skipping them keeps most photographs fast.
    sample = Image.fromarray(_SAMPLE_COLOURS).convert(mode)
    change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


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
def _open_image(file: PathLike | BinaryIO, name: object) -> Iterator[Image.Image]:
    # We check a lower limit ourselves. `catch_warnings` would be tidier, but is not thread-safe.
    filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with Image.open(file) as image:
            check_pixels(*image.size, name)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{name}: past the limit of {MAX_PIXELS:,} pixels") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such picture") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name}: not a readable picture (its format is unknown)") from None
    except (OSError, SyntaxError, ValueError, EOFError, OverflowError, RuntimeError) as error:
        raise InputError(f"{name}: not a readable picture ({str(error).strip()})") from None
