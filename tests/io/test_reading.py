import threading

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.io import video_reader
from mmhoi.io.address import Address
from mmhoi.io.cuts import mark_cuts
from mmhoi.io.video_reader import VideoFrame, VideoReader, open_container
from mmhoi.io.video_writer import VideoWriter
from tests.video_makers import damage, decoded, picture, serving, transport_stream, write_video


def read(place):
    """Return the frames, and the error that came after them."""
    frames = []
    try:
        video = open_container(Address(place), "clip") if isinstance(place, str) else place
        frames.extend(mark_cuts(VideoReader(video, "clip")))
    except InputError as error:
        return frames, str(error)
    return frames, None


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "avi", "ts", "flv", "h264"])
def test_a_whole_file_gives_every_frame_from_time_0(tmp_path, suffix):
    frames, error = read(write_video(tmp_path / f"a.{suffix}", 12))
    assert error is None and [frame.index for frame in frames] == list(range(12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 10)
    assert np.abs(frames[3].image.astype(int) - picture(3)).mean() < 8


def test_a_bad_packet_costs_one_frame_and_is_named(tmp_path):
    frames, error = read(damage(write_video(tmp_path / "a.mp4"), 8))
    assert [frame.index for frame in frames] == [n for n in range(30) if n != 8]
    assert frames[8].time == 0.9 and "clip: is damaged in places; the 29 frames" in error


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_half_copied_file_gives_its_first_frames_and_is_named(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, 60, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames, error = read(path)
    assert 20 < len(frames) < 45 and "clip: broke off at" in error and "of 6.0 s" in error


def test_a_file_without_its_index_or_without_video_is_named(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:2000])
    assert "clip: missing, or not a readable video" in read(path)[1]
    (tmp_path / "b.mkv").write_text("1\n00:00:01,000 --> 00:00:02,000\nSubtitles\n")
    assert "holds no video" in read(tmp_path / "b.mkv")[1]


def test_times_go_on_where_two_recordings_were_joined(tmp_path):
    (tmp_path / "a.ts").write_bytes(2 * transport_stream(10))
    frames, _ = read(tmp_path / "a.ts")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10)


def test_a_phone_video_is_turned_upright(tmp_path):
    frames, _ = read(write_video(tmp_path / "a.mp4", 2, rotation=-90))
    assert np.abs(frames[0].image.astype(int) - np.rot90(picture(), -1)).mean() < 8


def test_what_is_written_keeps_uneven_times_and_colours(tmp_path):
    times, odd = [0, 0.04, 0.08, 1.5, 4.9], picture()[:63, :95]
    writer = VideoWriter(tmp_path / "a.mp4", odd, 0.04)
    for time in times:
        writer.write(odd, time)
    writer.close(5.5)
    assert decoded(tmp_path / "a.mp4") == ("h264 yuv420p", 5.5, pytest.approx(times))
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")  # It plays while it downloads.
    frames, error = read(tmp_path / "a.mp4")
    assert error is None and np.abs(frames[0].image[8, 8].astype(int) - odd[8, 8]).max() < 8


def test_a_stream_that_stops_is_named_unless_its_length_was_stated_and_reached():
    body = transport_stream(30)
    with serving([body]) as url:
        frames, error = read(url)
    assert len(frames) == 30 and "clip: the stream broke off after 30 frames" in error
    with serving([body], length=len(body)) as url:
        assert read(url)[1] is None
    with serving([body], length=2 * len(body)) as url:
        assert "broke off after" in read(url)[1]


def test_a_stream_that_falls_silent_is_named(monkeypatch):
    def parts():
        yield transport_stream(30)
        over.wait(60)

    over = threading.Event()
    monkeypatch.setattr(video_reader, "TIMEOUT", 1.0)
    with serving(parts()) as url:
        frames, error = read(url)
        over.set()
    assert len(frames) > 25 and "broke off" in error and "no data came in time" in error


def cuts(images, **options):
    frames = (VideoFrame(image, n, float(n), 1) for n, image in enumerate(images))
    return sorted({frame.shot_start for frame in mark_cuts(frames, **options)} - {0})


def test_a_cut_is_told_from_a_flash_a_pan_and_a_passer_by():
    still = [picture(n) for n in range(6)]
    other = [picture(n, seed=1) for n in range(6)]
    assert cuts(still + other) == cuts(still + other, look_ahead=False) == [6]
    assert cuts([*still, still[0][:32]]) == [6]
    assert cuts([*still, 0 * still[0], *still]) == []
    assert cuts(still + [np.roll(still[0], 12 * n, axis=1) for n in range(1, 9)]) == []
    assert cuts(still + 4 * [np.roll(still[0], 9, axis=1)], look_ahead=False) == []  # A jolt.
    passer_by = still[0].copy()
    passer_by[:, :36] = 0
    assert cuts(still + 4 * [passer_by]) == []


@pytest.mark.parametrize("look_ahead", [True, False])
@pytest.mark.parametrize("level", [0, 16, 255])
def test_blank_frames_are_bridged_unless_another_shot_follows(level, look_ahead):
    still = [picture(n) for n in range(6)]
    other = [picture(n, seed=1) for n in range(6)]
    blank = np.full_like(still[0], level)
    assert cuts([*still, blank, blank, *still], look_ahead=look_ahead) == []
    assert cuts([*still, blank, blank, *other], look_ahead=look_ahead) == [8]
    assert cuts([*still, *[blank] * 9, *still], look_ahead=look_ahead) == [8, 15]


def test_a_flash_of_a_third_of_a_second_is_no_cut():
    images = [picture(n) // 3 + 120 * (30 <= n < 40) for n in range(60)]
    frames = (VideoFrame(image.astype(np.uint8), n, n / 30, 1) for n, image in enumerate(images))
    assert [frame.shot_start for frame in mark_cuts(frames)] == [0] * 60
