import numpy as np
import pytest
from PIL import ExifTags, Image

from mmhoi.errors import InputError
from mmhoi.io.images import image_problem, read_image

GREY = np.add.outer(np.arange(24) * 4, np.arange(32) * 3).astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=2)


def rotated(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(COLOUR)).save(path, exif=exif, quality=100, subsampling=0)


SAVERS = {
    "grey.png": lambda path: Image.fromarray(GREY).save(path),
    "grey 16-bit.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "grey float.tif": lambda path: Image.fromarray(GREY.astype(np.float32) / 255).save(path),
    "grey float 255.tif": lambda path: Image.fromarray(GREY.astype(np.float32)).save(path),
    "grey 32-bit.tif": lambda path: Image.fromarray(GREY.astype(np.int32)).save(path),
    "grey 12-bit.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 16).save(path),
    "grey.gif": lambda path: Image.fromarray(GREY).save(path),
    "grey.jfif": lambda path: Image.fromarray(GREY).save(path, quality=100),
    "phone.HEIC": lambda path: Image.fromarray(COLOUR).save(path, quality=-1, chroma=444),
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
    assert image_problem(tmp_path / name, (24, 32)) is None
    assert "is 32x24, but its annotation says 24x32" in image_problem(tmp_path / name, (32, 24))


@pytest.mark.parametrize("kept", [0, 0.8])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic"])
def test_an_empty_or_cut_file_is_named(tmp_path, kept, name):
    path = tmp_path / name
    Image.effect_noise((200, 200), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: not a readable picture"):
        read_image(path)
    assert "not a readable picture" in image_problem(path)


def test_data_after_the_end_of_a_jpeg_is_no_fault(tmp_path):
    rotated(tmp_path / "a.jpg")
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(b"the video of a motion photo")
    assert image_problem(tmp_path / "a.jpg", (24, 32)) is None
    assert "no such picture" in image_problem(tmp_path / "b.jpg")


@pytest.mark.parametrize("side", [9_000, 14_000])
def test_too_many_pixels_are_refused(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="limit of 80,000,000 pixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("height", [1, 128, 300])
def test_every_row_of_a_tall_image_is_read(tmp_path, height):
    pixels = np.random.default_rng(0).integers(0, 256, (height, 7, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "tall.png")
    assert np.array_equal(read_image(tmp_path / "tall.png"), pixels[:, :, ::-1])
