"""The model sees what a viewer shows."""

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from mmhoi.io.frames import read_still
from mmhoi.io.images import read_image
from mmhoi.io.sources import list_sources
from mmhoi.io.video_reader import VideoReader

# Grey all over: opaque on the left, half transparent in the middle, and erased on the right.
ERASED = np.full((32, 48, 4), 100, np.uint8)
ERASED[..., 3] = np.repeat([255, 128, 0], 16)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# In this profile the first channel is blue, and the last is red.
SWAPPED = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def still(item):
    return read_still(list_sources(item)[0])


def assert_thirds(pixels, levels):
    np.testing.assert_allclose(pixels[16, 8::16].astype(int).T, [levels] * 3, atol=4)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", s) for s in ("png", "webp", "tif", "avif", "tga")] + [("LA", "png"), ("P", "png")],
)
def test_transparency_is_flattened_on_white(tmp_path, mode, suffix):
    Image.fromarray(ERASED).convert(mode).save(tmp_path / f"a.{suffix}")
    assert_thirds(read_image(tmp_path / f"a.{suffix}"), [100, 177, 255])


def test_so_are_images_in_memory_but_a_channel_of_zeros_is_padding():
    assert_thirds(still(ERASED), [100, 177, 255])
    assert_thirds(still(Image.fromarray(ERASED)), [100, 177, 255])
    assert_thirds(still(ERASED * np.uint8([1, 1, 1, 0])), [100, 100, 100])


def test_a_drawing_in_the_alpha_channel_is_black_on_white(tmp_path):
    Image.fromarray(ERASED * np.uint8([0, 0, 0, 1])).save(tmp_path / "a.png")
    assert_thirds(read_image(tmp_path / "a.png"), [0, 127, 255])


@pytest.mark.parametrize("name", ["L.png", "RGB.png", "I;16.png", "P.gif"])
def test_a_transparent_colour_is_white(tmp_path, name):
    mode = name.partition(".")[0]
    levels = np.tile(np.repeat(np.uint8([100, 50, 0]), 16), (32, 1))
    image = Image.fromarray(levels.astype(np.uint16) * 257 if mode == "I;16" else levels)
    image.convert(mode).save(tmp_path / name, transparency=(0, 0, 0) if mode == "RGB" else 0)
    assert_thirds(read_image(tmp_path / name), [100, 50, 255])


def test_a_video_with_alpha_is_flattened_too(tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("png", 10, width=48, height=32, pix_fmt="rgba")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(ERASED, format="rgba")))
        container.mux(stream.encode())
    (frame,) = VideoReader(tmp_path / "a.mov", "a.mov")
    assert_thirds(frame.image, [100, 177, 255])


@pytest.mark.parametrize(
    "name", ["RGB.jpg", "RGB.webp", "RGB.tif", "RGB.avif", "RGBA.png", "P.png"]
)
def test_a_colour_profile_is_applied(tmp_path, name):
    image = Image.new("RGB", (16, 16), (204, 102, 51)).convert(name.partition(".")[0])
    image.save(tmp_path / name, icc_profile=SWAPPED)
    np.testing.assert_allclose(read_image(tmp_path / name)[8, 8], (204, 102, 51), atol=4)  # BGR


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("RGB", SRGB), ("RGB", SRGB[:200]), ("L", SWAPPED)],
    ids=["sRGB", "cut", "unfitting"],
)
def test_srgb_and_an_unusable_profile_change_nothing(tmp_path, mode, profile):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    image.convert(mode).save(tmp_path / "a.png", icc_profile=profile)
    image.convert(mode).save(tmp_path / "plain.png")
    assert (read_image(tmp_path / "a.png") == read_image(tmp_path / "plain.png")).all()


@pytest.mark.parametrize("suffix", ["tif", "webp", "png", "mpo"])
def test_further_pages_are_counted(tmp_path, capsys, suffix):
    first, *others = (Image.new("L", (48, 32), level) for level in (20, 120, 220))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)
    assert_thirds(still(tmp_path / f"a.{suffix}"), [20, 20, 20])
    assert (f"a.{suffix}: has 3 pages" in capsys.readouterr().err) == (suffix != "mpo")


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_a_file_of_the_generic_heif_brand_is_read(tmp_path, name):
    path = tmp_path / name
    image = Image.fromarray(ERASED)
    (image if name == "a.avif" else pillow_heif.from_pillow(image)).save(path)
    path.write_bytes(path.read_bytes()[:8] + b"mif1" + path.read_bytes()[12:])
    assert_thirds(read_image(path), [100, 177, 255])
