import numpy as np
import pytest
from PIL import ExifTags, Image

from mmhoi.errors import InputError
from mmhoi.structures.images import read_image

GREY = np.add.outer(np.arange(24) * 4, np.arange(32) * 3).astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=2)


def rotated(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(COLOUR)).save(path, exif=exif, quality=100, subsampling=0)


SAVERS = {
    "grey.png": lambda path: Image.fromarray(GREY).save(path),
    "grey 16-bit.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "cmyk.jpg": lambda path: Image.fromarray(COLOUR).convert("CMYK").save(path, quality=100),
    "rgba.png": lambda path: Image.fromarray(COLOUR).convert("RGBA").save(path),
    "café.webp": lambda path: Image.fromarray(COLOUR).save(path, lossless=True),
    "ROTATED.JPG": rotated,
}


@pytest.mark.parametrize("name", SAVERS)
def test_any_kind_of_photograph_reads_as_plain_upright_colour(tmp_path, name):
    SAVERS[name](tmp_path / name)
    expected = np.dstack([GREY] * 3) if "grey" in name else COLOUR[..., ::-1]
    np.testing.assert_allclose(read_image(tmp_path / name).astype(int), expected, atol=3)


@pytest.mark.parametrize("kept", [0, 0.8])
def test_an_empty_or_cut_file_is_named(tmp_path, kept):
    path = tmp_path / "a.jpg"
    Image.effect_noise((200, 200), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.jpg: not a readable picture"):
        read_image(path)


@pytest.mark.parametrize("side", [9_000, 14_000])
def test_too_many_pixels_are_refused(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="limit of 80,000,000 pixels"):
        read_image(tmp_path / "a.png")
