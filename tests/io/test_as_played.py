"""A video's frames are what FFmpeg's player shows."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.io.address import SCHEMES, Address
from mmhoi.io.sources import list_sources
from mmhoi.io.video_reader import VideoReader, open_container
from tests.video_makers import closed_port, picture, write_video


def frames_of(path):
    return list(VideoReader(path, path.name))


def write_with(path, prepare, images=None, **opening):
    """Write a video whose container and stream ``prepare`` may change first."""
    images = images or [picture()] * 3
    with av.open(str(path), "w", **opening) as container:
        stream = container.add_stream("h264", 10, {"qp": "1"})
        stream.height, stream.width = images[0].shape[:2]
        prepare(container, stream)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", [None, "hflip", "vflip"])
def test_a_frame_is_turned_and_mirrored(tmp_path, degrees, flip):
    def prepare(_, stream):
        stream.set_display_rotation(degrees, **({flip: True} if flip else {}))

    shown = np.rot90(picture(), degrees // 90)
    shown = {None: shown, "hflip": shown[:, ::-1], "vflip": shown[::-1]}[flip]
    frame, *_ = frames_of(write_with(tmp_path / "a.mp4", prepare))
    assert np.abs(frame.image.astype(int) - shown).mean() < 8


@pytest.mark.parametrize(("degrees", "shape"), [(0, (64, 144)), (90, (144, 64))])
def test_pixels_are_made_square(tmp_path, degrees, shape):
    def prepare(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees)

    assert frames_of(write_with(tmp_path / "a.mp4", prepare))[0].image.shape[:2] == shape


def test_cover_art_is_not_the_video(tmp_path):
    def add_cover(container, _):
        cover = container.add_stream("png")
        cover.width, cover.height, cover.pix_fmt = 200, 200, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic
        file = io.BytesIO()
        Image.new("RGB", (200, 200)).save(file, "PNG")
        packet = av.Packet(file.getvalue())
        packet.stream = cover
        container.mux(packet)

    path = write_with(tmp_path / "a.mp4", add_cover)
    # Taggers put the box that holds the cover before the tracks.
    data = path.read_bytes()
    tracks, tags = data.index(b"trak", data.index(b"moov")) - 4, data.rindex(b"udta") - 4
    path.write_bytes(data[:tracks] + data[tags:] + data[tracks:tags])
    with av.open(str(path)) as container:
        assert container.streams.video[0].width == 200
    assert [frame.image.shape for frame in frames_of(path)] == [(64, 96, 3)] * 3


def test_hdr_has_its_true_colours(tmp_path):
    """sRGB (30, 180, 60), as BT.2408 maps it to HLG."""

    def prepare(_, stream):
        stream.codec_context.color_trc = 18
        stream.codec_context.color_primaries = 9

    hlg = np.full((64, 96, 3), (70, 154, 100), np.uint8)
    frame, *_ = frames_of(write_with(tmp_path / "a.mp4", prepare, [hlg] * 3))
    assert np.abs(frame.image[30, 30].astype(int) - (60, 180, 30)).max() < 25


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.264", "h264", "h264"),
        ("a.HEVC", "hevc", "hevc"),
        ("recording", "h264", "mp4"),
        ("a.mkv.part", "h264", "matroska"),
    ],
)
def test_a_video_is_known_under_any_name(tmp_path, name, codec, layout):
    (source,) = list_sources(write_video(tmp_path / name, 20, codec=codec, format=layout))
    assert source.is_video
    assert [f.time for f in frames_of(source.content)] == pytest.approx(np.arange(20) / 10)


def test_neither_text_nor_an_image_is_taken_for_a_video(tmp_path):
    (tmp_path / "a.txt").write_text("words\n" * 999)
    Image.fromarray(picture()).save(tmp_path / "b", "AVIF")
    assert not any(one.is_video for one in list_sources([tmp_path / "a.txt", tmp_path / "b"]))


@pytest.mark.parametrize(
    "times",
    [[2**33 / 90_000 - 1 + n / 10 for n in range(30)], [n / 10 + 500 * (n > 9) for n in range(30)]],
    ids=["wraps", "jumps"],
)
def test_a_clock_that_wraps_or_jumps_loses_nothing(tmp_path, times):
    frames = frames_of(write_video(tmp_path / "a.ts", 30, times))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10, abs=0.002)


@pytest.mark.parametrize("scheme", sorted({*SCHEMES} - {"rtp", "udp"}))  # Those two only listen.
def test_ffmpeg_has_each_protocol_that_is_promised(scheme):
    with closed_port() as host, pytest.raises(InputError, match="Connection refused"):
        open_container(Address(f"{scheme}://{host}/a"), "a")
