import csv
import json
import os
import resource
import signal
import threading
import time
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.video.episodes import ScriptedDetector
from mmhoi.apis import Episode, HOIInferencer, Video, VideoSettings
from mmhoi.errors import InputError
from mmhoi.inference.predictor import Predictor
from mmhoi.structures.instances import Instances
from tests.video_makers import (
    RIDING,
    damage,
    decoded,
    files_in,
    picture,
    serving,
    transport_stream,
    write_video,
)

RIDER, BICYCLE = RIDING


@pytest.fixture
def layout():
    return HOIInferencer("layout")


@pytest.fixture
def detect(mmhoi, monkeypatch, layout):
    """Runs the layout model with a detector that always finds someone on a bicycle."""
    boxes = np.array([box["bbox"] for box in RIDING])
    labels = np.array([layout.vocabulary.objects.index(box["label"]) for box in RIDING])
    always = (Instances.from_boxes(boxes, labels) for _ in count())
    layout.model.detector = ScriptedDetector(layout.vocabulary.objects, always)
    monkeypatch.setattr("mmhoi.cli.detect.load_inferencer", lambda _: layout)
    return lambda *arguments, **options: mmhoi("detect", *arguments, "--out", "o", **options)


def lines_of(name="o/predictions.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def rides_in(name="o/episodes.csv"):
    with Path(name).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["verb"] == "ride"]
    return [(row["subject_track"], float(row["start"]), float(row["end"])) for row in rows]


def rides(episodes):
    return [(e.subject_track, e.object_track, e.start, e.end) for e in episodes if e.verb == "ride"]


def tracks(result):
    return [box["track"] for box in result.to_dict()["instances"]]


def press_ctrl_c(monkeypatch, target, name, call):
    """Send this process SIGINT during a call of a function."""
    function, calls = getattr(target, name), count(1)

    def pressing(*arguments, **options):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGINT)
        return function(*arguments, **options)

    monkeypatch.setattr(target, name, pressing)
    return calls


@pytest.mark.parametrize("every", [1, 4])
def test_a_video_gives_tracks_episodes_and_drawings(detect, every):
    pictures = [picture(n, seed=n // 14) for n in range(22)]
    pictures[5] = pictures[6] = 0 * pictures[5]  # Blank frames are no cut.
    write_video("v.mp4", pictures)
    Image.fromarray(picture()).save("a.png")
    output = detect("v.mp4", "a.png", "--every", every, "--batch-size", 3)
    *frames, still = lines_of()
    assert [(f["frame"], f["time"]) for f in frames] == [(n, n / 10) for n in range(0, 22, every)]
    numbers = [[box["track"] for box in frame["instances"]] for frame in frames]
    assert numbers == [[1, 2] if n < 14 else [3, 4] for n in range(0, 22, every)]
    assert "track" not in still["instances"][0] and "frame" not in still
    assert rides_in() == [("1", 0, 1.4), ("3", 1.4 if every == 1 else 1.6, 2.2)]
    assert "v.mp4: 0.0-1.4 s: person 1 ride bicycle 2, 0." in output
    header = "file_name,subject_track,subject,verb,object_track,object,start,end,score,phrase"
    assert Path("o/episodes.csv").read_text().splitlines()[0] == header
    assert decoded("o/v.mp4") == ("h264 yuv420p", 2.2, pytest.approx([f["time"] for f in frames]))
    assert files_in("o") == [
        *("a.jpg", "episodes.csv", "predictions.jsonl", "v.mp4", "v.timeline.png")
    ]


def test_a_damaged_video_gives_every_frame_that_decodes_and_is_named(detect):
    damage(write_video(Path("v.mp4")), 8)
    Path("empty.mp4").touch()
    errors = detect("empty.mp4", "v.mp4", status=1)
    assert "v.mp4: is damaged" in errors and "empty.mp4: missing, or not a readable video" in errors
    assert len(lines_of()) == len(decoded("o/v.mp4")[2]) == 29 and rides_in() == [("1", 0, 3)]


def test_transport_streams_and_animated_gifs_are_videos(detect):
    Path("in").mkdir()
    for name in ("a.ts", "b.MTS"):
        Path("in", name).write_bytes(transport_stream(5))
    first, *others = (Image.fromarray(picture(9 * n)) for n in range(5))
    first.save("in/c.gif", save_all=True, append_images=others, duration=100)
    detect("in", "--no-pictures")
    expected = [(name, n / 10) for name in ("a.ts", "b.MTS", "c.gif") for n in range(5)]
    assert [(line["file_name"], line["time"]) for line in lines_of()] == expected


def test_a_video_of_uneven_rate_keeps_its_length(detect):
    times = [*(n / 25 for n in range(11)), *(0.9 + n / 2 for n in range(9))]
    write_video("v.mkv", 20, times)
    detect("v.mkv")
    _, length, drawn = decoded("o/v.mp4")
    assert [line["time"] for line in lines_of()] == pytest.approx(times) == drawn
    assert 4.9 < length <= 5


def test_an_endless_generator_gives_one_result_for_each_frame(layout, tmp_path):
    pulled = []
    frames = (pulled.append(n) or picture(n) for n in count())
    stream = layout.stream(frames, boxes=(RIDING for _ in count()), out_dir=tmp_path)
    for number, result in enumerate(islice(stream, 15)):
        assert len(pulled) == number + 1 and (result.frame, result.time) == (number, number / 25)
        assert tracks(result) == [1, 2] and "ride" in [e.verb for e in result.ongoing]
    stream.close()  # That is how such a source ends, so the files are whole.
    assert len(lines_of(tmp_path / "predictions.jsonl")) == len(decoded(tmp_path / "frames.mp4")[2])
    assert rides_in(tmp_path / "episodes.csv") == [("1", 0, 0.6)]


def test_episodes_are_yielded_as_they_end(layout):
    pulled = []
    frames = ((pulled.append(n) or n / 2, Image.fromarray(picture())) for n in count())
    boxes = (RIDING if 2 <= n < 6 else [] for n in count())
    episodes = layout.episodes(frames, boxes=boxes, video=VideoSettings(max_gap=1))
    assert rides([next(e for e in episodes if e.verb == "ride")]) == [(1, 2, 1, 3)]
    assert pulled[-1] == 8


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([(1, picture()), (1, picture())], "frame 1: its time, 1, is not seconds after"),
        ([picture(), None], "frame 1: a NoneType is neither"),
    ],
)
def test_wrong_frames_are_named(layout, frames, message):
    with pytest.raises(InputError, match=message):
        layout(iter(frames), boxes=[RIDING] * 2)


def test_weak_boxes_carry_a_track_on_but_start_none(layout):
    boxes = np.array([RIDER["bbox"], np.add(RIDER["bbox"], 1), [70, 4, 90, 44]])
    labels = np.full(3, layout.vocabulary.objects.index("person"))
    found = (
        Instances.from_boxes(boxes, labels, np.array([s, 0.3, 0.5])) for s in [0.9] + [0.4] * 29
    )
    layout.model.detector = ScriptedDetector(layout.vocabulary.objects, found)
    assert [tracks(result) for result in layout(Video([picture()] * 30, fps=10))] == [[1]] * 30


@pytest.mark.parametrize(("score", "expected"), [(0.81, [1]), (0.95, [1, 2])])
def test_a_doubtful_part_of_a_person_starts_no_track(layout, score, expected):
    boxes = np.array([RIDER["bbox"], [40, 4, 52, 20]])
    labels = np.full(2, layout.vocabulary.objects.index("person"))
    found = [Instances.from_boxes(boxes, labels, np.array([1, score]))]
    layout.model.detector = ScriptedDetector(layout.vocabulary.objects, found)
    assert tracks(layout(Video([picture()]))[0]) == expected


def test_a_track_outlasts_a_second_out_of_sight_at_any_rate(layout):
    boxes = [
        [] if 10 <= n < 20 else [dict(label="person", bbox=[2 * n, 4, 2 * n + 12, 44])]
        for n in range(30)
    ]
    for every in (1, 3):
        results = layout(Video([picture()] * 30, fps=10), boxes=boxes, every=every)
        assert {track for result in results for track in tracks(result)} == {1}
    slow = layout(Video([picture()] * 3, fps=0.1), boxes=[RIDING] * 3)
    assert [tracks(result) for result in slow] == [[1, 2]] * 3


def test_given_tracks_are_kept_and_others_get_new_numbers(detect, layout, capsys):
    write_video("v.mp4", 12)
    frames = [[{**RIDER, "track": 0 if n < 6 else 41}, BICYCLE] for n in range(12)]
    expected = [(0, 42, 0, 0.6), (41, 42, 0.6, 1.2)]
    assert sorted(rides(layout.episodes("v.mp4", boxes=frames))) == expected
    lines = [dict(file_name="v.mp4", frame=n, instances=frames[n]) for n in range(12) if n != 3]
    Path("b.jsonl").write_text("\n".join(map(json.dumps, reversed(lines))))
    assert sorted(rides(layout.episodes(["v.mp4"], boxes="b.jsonl"))) == expected
    assert "v.mp4: 1 frames have no line of boxes in b.jsonl" in capsys.readouterr().err
    from_1 = [dict(line, frame=line["frame"] + 1) for line in lines]
    Path("b.jsonl").write_text("\n".join(map(json.dumps, from_1)))
    layout("v.mp4", boxes="b.jsonl")
    assert (
        "of frame 12 lie past its end, and were not used. Frames are counted from 0"
        in capsys.readouterr().err
    )
    layout("v.mp4", boxes=[frames * 2])
    assert "the boxes of frames 12 to 23 lie past its end" in capsys.readouterr().err
    Path("b.jsonl").write_text(json.dumps(dict(file_name="v.mp4", instances=RIDING)))
    assert 'needs a "frame"' in detect("v.mp4", "--boxes", "b.jsonl", status=1)
    with pytest.raises(InputError, match="frame 5: the given boxes end before it"):
        layout("v.mp4", boxes=[frames[:5]])
    with pytest.raises(InputError, match="two boxes of one class have the same track"):
        layout("v.mp4", boxes=[frames[0][:1] * 2])


def test_ctrl_c_in_a_file_leaves_partial_files_and_a_rerun_goes_on(detect, monkeypatch):
    write_video("v.mp4", [picture(n, seed=n // 6) for n in range(20)])
    detect("v.mp4", "--csv")
    names = ("predictions.jsonl", "episodes.csv", "interactions.csv")
    whole = {name: Path("o", name).read_text() for name in names}
    Path("o").rename("first")
    calls = press_ctrl_c(monkeypatch, Predictor, "score", 12)
    assert "the same run will go on" in detect("v.mp4", "--csv", status=130)
    assert all(".partial." in name for name in files_in("o"))
    assert len(lines_of("o/predictions.partial.jsonl")) == len(decoded("o/v.partial.mp4")[2]) == 11
    assert rides_in("o/episodes.partial.csv") == [("1", 0, 0.6), ("3", 0.6, 1.1)]
    detect("v.mp4", "--csv")
    assert next(calls) == 12 + 9 + 1
    assert {name: Path("o", name).read_text() for name in names} == whole
    assert files_in("o") == files_in("first")
    assert len(decoded("o/v.mp4")[2]) == 20


def test_a_disk_that_fills_under_the_drawing_keeps_the_lines(layout, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (12, 360, 640, 3), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            layout(Video(noise), boxes=[RIDING] * 12, out_dir=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(tmp_path) == ["episodes.partial.csv", "predictions.partial.jsonl"]
    assert lines_of(tmp_path / "predictions.partial.jsonl")


class Camera:
    """Stands for `cv2.VideoCapture`."""

    def __init__(self, number):
        self.number, self.frames = number, count()

    def isOpened(self):
        return self.number == 0

    def get(self, _):
        return 200

    def read(self):
        time.sleep(0.005)
        return True, picture(next(self.frames))

    def release(self): ...


@pytest.mark.parametrize("during", ["the model", "the writing"])
def test_ctrl_c_at_a_camera_closes_the_episodes_and_leaves_whole_files(detect, monkeypatch, during):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    assert "camera 1: there is none" in detect(1, status=1)
    target = (Predictor, "score") if during == "the model" else (cv2, "polylines")
    press_ctrl_c(monkeypatch, *target, 5 if during == "the model" else 30)
    detect(0, "--min-duration", 0, status=130)
    lines = lines_of()
    assert len(lines) == len(decoded("o/camera_0.mp4")[2]) >= 4
    assert rides_in() == [("1", 0, pytest.approx(lines[-1]["time"] + 0.005, abs=1e-3))]
    assert not any("partial" in name for name in files_in("o"))


def test_a_second_run_at_a_camera_keeps_the_first(detect, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    for frames in (2, 3):
        press_ctrl_c(monkeypatch, Predictor, "score", frames + 1)
        detect(0, "--refresh", 0, status=130)
    assert len(lines_of("o/predictions.jsonl.~1~")) == len(decoded("o/camera_0.mp4.~1~")[2]) == 2
    assert len(lines_of()) == 3 and len(files_in("o")) == 8


def test_someone_half_out_of_a_frame_is_no_wrong_scale(layout):
    leaving = [[RIDER]] * 9 + [[dict(label="person", bbox=[30, 40, 50, 100])]]
    assert layout(Video([picture()] * 10), boxes=leaving)[-1].prediction.boxes[0, 3] == 64


def test_ctrl_c_yields_the_open_episodes_in_python(layout):
    def frames():
        yield from [picture()] * 25
        raise KeyboardInterrupt

    episodes = []
    with pytest.raises(KeyboardInterrupt):
        for episode in layout.episodes(frames(), boxes=[RIDING] * 25):
            episodes.append(episode)
    assert rides(episodes) == [(1, 2, 0, 1)]


def test_a_stream_gives_results_as_it_plays_and_its_breaking_off_is_named(layout):
    body, has_result = transport_stream(100), threading.Event()

    def parts():
        yield body[: len(body) // 2]
        if has_result.wait(30):
            yield body[len(body) // 2 :]

    events = []
    with serving(parts()) as url, pytest.raises(InputError) as error:
        secret = url.replace("//", "//me:secret@") + "?key=secret"
        for event in layout.events(secret, boxes=[RIDING] * 100, reconnect=0):
            has_result.set()
            events.append(event)
    assert "_cam: the stream broke off after 100 frames" in str(error.value)
    results = [event for event in events if not isinstance(event, Episode)]
    assert results[-1].frame == 99 and len(results) + results[-1].dropped == 100
    assert rides(event for event in events if isinstance(event, Episode)) == [(1, 2, 0, 10)]
    assert "secret" not in str(error.value) + results[0].line()


def test_a_slow_model_drops_frames_and_gets_the_newest(layout, capsys):
    ticks, sent = threading.Semaphore(1), threading.Semaphore(0)

    def camera():
        for number in range(43):
            ticks.acquire()
            yield picture(number)
            sent.release()

    ticks.release(2)
    results = []
    for result in layout.stream(Video(camera(), live=True), boxes=[RIDING] * 43):
        results.append(result)
        if len(results) <= 4:  # While the consumer is busy, ten more frames come.
            ticks.release(10)
            for _ in range(10 + 3 * (len(results) == 1)):
                sent.acquire()
    assert [result.frame for result in results[1:4]] == [12, 22, 32]
    assert len(results) + results[-1].dropped == 43
    assert f"frames: dropped {results[-1].dropped} frames" in capsys.readouterr().err
