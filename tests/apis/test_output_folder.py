"""Nothing in an output folder is lost: to another run, to a signal, or to a move."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import cv2
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

from mmhoi.apis import HOIInferencer, Video
from mmhoi.checkpoint.paths import LAYOUT_CHECKPOINT
from mmhoi.errors import InputError
from tests.commands import ROOT, finish, forking, run_command
from tests.video_makers import decoded, files_in, picture, write_video

RIDING = [dict(label="person", bbox=[30, 4, 50, 44]), dict(label="bicycle", bbox=[24, 26, 58, 60])]


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/sub").mkdir(parents=True)
    for seed, name in enumerate(["a.jpg", "sub/b.jpg"]):
        Image.fromarray(picture(seed=seed)).save(f"photos/{name}")


def detect(inferencer, out="o", **options):
    return inferencer("photos", boxes=[RIDING] * 2, out_dir=out, csv=True, **options)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in files
        if not path.name.startswith(".mmhoi-")
    }


class Camera:
    """Stands for `cv2.VideoCapture`."""

    def __init__(self, number):
        self.frames = count()

    def isOpened(self):
        return True

    def get(self, _):
        return 100

    def read(self):
        time.sleep(0.01)
        return True, picture(next(self.frames))

    def release(self): ...


def record_live(layout, source=0):
    stream = layout.stream(source, boxes=(RIDING for _ in count()), out_dir="o", csv=True)
    assert len(list(islice(stream, 4))) == 4
    stream.close()
    return contents("o")


def as_written_by_version_0_2(folder, cache=None):
    """Take the records out of a folder. With a cache, write them as that version did."""
    for record in Path(folder).rglob(".mmhoi-*"):
        record.unlink()
    kinds = {".jsonl": "predictions", ".csv": "table", ".mp4": "video"}
    for name, content in contents(folder).items() if cache else ():
        key = hashlib.sha256(os.fsencode(Path(folder, name).resolve())).hexdigest()[:32]
        record = cache / "outputs" / key[:2] / key[2:]
        record.parent.mkdir(parents=True, exist_ok=True)
        kind = kinds.get(Path(name).suffix, "drawing")
        record.write_text(f"{kind} {hashlib.sha256(content).hexdigest()}")


@pytest.mark.parametrize("source", ["camera", "generator", "camera of 0.2.0"])
def test_a_later_run_keeps_what_cannot_be_made_again(layout, monkeypatch, source):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    live = record_live(layout, map(picture, count()) if source == "generator" else 0)
    if source == "camera of 0.2.0":
        as_written_by_version_0_2("o", Path(os.environ["MMHOI_CACHE"]))
    for threshold in (0.3, 0.1):
        detect(layout, threshold=threshold)
    assert set(live.values()) <= set(contents("o").values())
    assert [name for name in files_in("o") if "~" in name] == [
        *("episodes.csv.~1~", "interactions.csv.~1~", "predictions.jsonl.~1~")
    ]


def run_until_signal(folder, number, from_python):
    """In another process: a live run gets a signal after some 40 results."""
    os.chdir(folder)
    cv2.VideoCapture = Camera
    from mmhoi.inference.results import HOIResult

    line, lines = HOIResult.line, count()

    def signalling(*arguments, **options):
        if next(lines) == 120:
            os.kill(os.getpid(), number)
        return line(*arguments, **options)

    HOIResult.line = signalling
    if from_python:
        frames = Video(map(picture, count()), fps=10)
        HOIInferencer("layout")(frames, boxes=(RIDING for _ in count()), out_dir="o")
    boxes = (dict(file_name="camera_0", frame=n, instances=RIDING) for n in range(5000))
    Path("boxes.jsonl").write_text("\n".join(map(json.dumps, boxes)))
    os._exit(run_command("detect", 0, "--model", "layout", "--boxes", "boxes.jsonl", "--out", "o"))


def in_a_process(function, *arguments):
    process = forking().Process(target=function, args=arguments)
    process.start()
    return finish([process])[0]


@pytest.mark.parametrize("from_python", [False, True])
def test_sigterm_ends_a_live_run_as_ctrl_c_does(tmp_path, from_python):
    status = in_a_process(run_until_signal, tmp_path, signal.SIGTERM, from_python)
    assert status == (1 if from_python else 143)
    (video,) = Path("o").glob("*.mp4")
    assert len(decoded(video)[2]) == Path("o/predictions.jsonl").read_text().count("\n") > 30
    assert ",ride," in Path("o/episodes.csv").read_text()
    assert not any("partial" in name for name in files_in("o"))


def test_a_kill_leaves_a_live_video_that_plays_and_a_rerun_clears_up(layout, tmp_path):
    assert in_a_process(run_until_signal, tmp_path, signal.SIGKILL, True) == -signal.SIGKILL
    kept = {content for name, content in contents("o").items() if not name.startswith(".")}
    Path("o/.partial-notes.txt").write_text("mine")
    record_live(layout, map(picture, count(7)))
    assert [name for name in files_in("o") if name.startswith(".")] == [".partial-notes.txt"]
    assert len(decoded("o/frames.partial.mp4.~1~")[2]) >= 20
    assert all(any(now.startswith(old) for now in contents("o").values()) for old in kept)


def test_a_second_run_into_a_folder_is_refused_while_the_first_lasts(layout):
    detect(layout, "alone")
    first = layout.stream("photos", boxes=[RIDING] * 2, out_dir="o", csv=True)
    next(first)
    with pytest.raises(InputError, match="o: another run is writing into it"):
        detect(layout, threshold=0)
    list(first)
    assert contents("o") == contents("alone")
    detect(layout, threshold=0)


def test_a_rerun_needs_nothing_but_the_folder(layout, monkeypatch, tmp_path):
    for number, cache in enumerate(["host", "container", "host", "photos/a.jpg/unwritable"]):
        monkeypatch.setenv("MMHOI_CACHE", str(tmp_path / cache))
        detect(layout, f"o{number}", threshold=number / 4)
        assert sorted(contents(f"o{number}")) == [
            *("a.jpg", "interactions.csv", "predictions.jsonl", "sub/b.jpg")
        ]
        Path(f"o{number}").rename(f"o{number + 1}")
    assert not Path("host").exists() and not Path("container").exists()
    assert Path("o4/.mmhoi-outputs").read_text().count("\n") == 3


def test_a_stopped_run_goes_on_with_a_copy_of_its_model(layout, capsys):
    stream = layout.stream("photos", boxes=[RIDING] * 2, out_dir="o", csv=True)
    next(stream), stream.close()
    detect(HOIInferencer(shutil.copy(LAYOUT_CHECKPOINT, "copy.pth")))
    assert "Going on from the 1 finished lines" in capsys.readouterr().err
    assert len(contents("o")) == 4


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_user_takes_over_the_run_that_root_began_in_a_container(layout):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 1000, 1000)
        options = dict(boxes=[RIDING] * 2, out_dir=folder, csv=True)
        stream = layout.stream([picture()] * 2, **options)
        next(stream), stream.close()
        os.setresuid(1000, 1000, 0)
        try:
            layout([picture()] * 2, **options)
        finally:
            os.setresuid(0, 0, 0)
        assert len(files_in(folder)) == 4


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_folder_of_version_0_2_takes_a_rerun(layout, has_cache):
    write_video("photos/v.mp4", 3)
    options = dict(boxes=[RIDING, RIDING, [RIDING] * 3], out_dir="o", csv=True)
    layout("photos", **options)
    before = contents("o")
    as_written_by_version_0_2("o", Path(os.environ["MMHOI_CACHE"]) if has_cache else None)
    layout("photos", threshold=0, **options)
    if has_cache:
        assert contents("o").keys() == before.keys()
    else:  # They may have been edited.
        assert set(before.values()) <= set(contents("o").values())


def test_drawings_are_never_taken_for_photographs(layout, mmhoi):
    detect(layout, "a_results")
    found = layout(".", boxes=[RIDING] * 2)
    assert [r.prediction.file_name for r in found] == ["photos/a.jpg", "photos/sub/b.jpg"]
    prelabel = (
        "prelabel",
        "a_results/predictions.jsonl",
        "--for",
        "label-studio",
        "--out",
        "t.json",
    )
    for images in ((), ("--images", "."), "lost records"):
        if images == "lost records":
            as_written_by_version_0_2("a_results")
            images = ()
        mmhoi(*prelabel, *images)
        urls = sorted(task["data"]["image"] for task in json.loads(Path("t.json").read_text()))
        assert [url.partition("=")[2] for url in urls] == ["photos/a.jpg", "photos/sub/b.jpg"]


# A stop at any point, followed by a resume.

EXAMPLES = 10
CLIP_BOXES = [RIDING if n % 7 < 5 else [] for n in range(12)]
MIXED = dict(boxes=[RIDING, CLIP_BOXES, RIDING], csv=True)


def stop_at_call(call, number):
    """Send this process a signal when mmhoi makes its ``call``-th call of a function."""
    calls = count()

    def profile(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        is_counted = module.startswith(("mmhoi.sinks", "mmhoi.io", "mmhoi.files", "mmhoi.apis"))
        if event in ("call", "c_call") and is_counted and next(calls) == call:
            sys.setprofile(None)
            os.kill(os.getpid(), number)

    sys.setprofile(profile)
    return calls


def run_and_stop(inferencer, inputs, call, number):
    if child := os.fork():
        return os.waitpid(child, 0)
    try:
        stop_at_call(call, number)
        inferencer(inputs, out_dir="o", **MIXED)
    finally:
        os._exit(0)


def check_any_stop(folder):
    os.chdir(folder)
    torch.set_num_threads(1)
    layout = HOIInferencer("layout")
    inputs = ["photos/a.jpg", write_video("v.mp4", 12), "photos/sub/b.jpg"]
    layout(inputs, out_dir="first", threshold=0, **MIXED)
    calls = stop_at_call(-1, None)
    layout(inputs, out_dir="straight", **MIXED)
    sys.setprofile(None)
    total = next(calls)
    points = st.sampled_from(range(0, total, 7))
    stops = st.tuples(points, st.sampled_from([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=EXAMPLES,
        phases=[Phase.generate],
    )
    @given(st.lists(stops, min_size=1, max_size=2), st.booleans())
    def stop_and_resume(some_stops, holds_earlier_run):
        shutil.rmtree("o", ignore_errors=True)
        if holds_earlier_run:
            shutil.copytree("first", "o")
        for call, number in some_stops:
            run_and_stop(layout, inputs, call, number)
        layout(inputs, out_dir="o", **MIXED)
        assert contents("o").keys() == contents("straight").keys()
        assert contents("o") == contents("straight")

    stop_and_resume()


def test_a_stop_at_any_point_and_a_resume_give_the_files_of_a_straight_run(tmp_path):
    assert in_a_process(check_any_stop, tmp_path) == 0


def test_an_output_folder_among_the_inputs_is_not_left_out_in_silence(layout, capsys):
    assert len(layout("photos", boxes=RIDING, out_dir="photos/sub")) == 1
    assert "1 output folder" in capsys.readouterr().err


SCRIPT = """
import itertools, signal, sys, numpy
from mmhoi.apis import HOIInferencer

frames = itertools.repeat(numpy.zeros((64, 96, 3), "uint8"))
stream = HOIInferencer(sys.argv[1], "cpu").stream(frames, boxes=itertools.repeat([]), out_dir="o")
for result in stream:
    signal.raise_signal(signal.SIGTERM)
"""


def test_a_script_that_dies_with_its_stream_open_leaves_whole_files():
    export = ROOT / "tests/data/release_0.2.0/export"  # It starts without PyTorch.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    subprocess.run([sys.executable, "-c", SCRIPT, export], env=environment, check=False)
    assert files_in("o") == [
        "episodes.csv",
        "frames.mp4",
        "frames.timeline.png",
        "predictions.jsonl",
    ]
