"""`detect` on several ranks writes the files of one process."""

import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.ranks import _launcher
from tests.commands import NO_GPU, ROOT, finish, free_port, run_ranks, start_ranks
from tests.video_makers import files_in, picture, write_video

RIDING = [dict(label="person", bbox=[30, 4, 50, 44]), dict(label="bicycle", bbox=[24, 26, 58, 60])]
COMMAND = ("detect", "in", "--model", "layout", "--boxes", "boxes.jsonl", "--csv", "--out")
pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture(autouse=True)
def inputs(mmhoi):
    """Twelve images, with two videos among them."""
    Path("in").mkdir()
    lines = []
    for number in range(12):
        Image.fromarray(picture(seed=number)).save(f"in/{number:02}.jpg")
        lines.append(dict(file_name=f"{number:02}.jpg"))
    for name in ("03.mp4", "07.mp4"):
        write_video(f"in/{name}", 15)
        lines += [dict(file_name=name, frame=frame) for frame in range(15)]
    boxes = dict(instances=[{**box, "score": 1} for box in RIDING], interactions=[])
    Path("boxes.jsonl").write_text("".join(json.dumps(line | boxes) + "\n" for line in lines))
    mmhoi(*COMMAND, "one")


def assert_as_of_one_process(folder):
    assert files_in(folder) == files_in("one")
    for name in ("predictions.jsonl", "interactions.csv", "episodes.csv", "05.jpg"):
        assert Path(folder, name).read_bytes() == Path("one", name).read_bytes()


def test_three_ranks_write_the_files_of_one(tmp_path):
    run_ranks(3, *COMMAND, tmp_path / "three", "--device", "cpu", log=tmp_path / "log")
    assert_as_of_one_process("three")
    printed = Path("log").read_text()
    assert printed.count("Episodes in 30 frames") == printed.count("05.jpg: person") == 1


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_stopped_run_goes_on_with_any_number_of_ranks(tmp_path, ranks):
    results = HOIInferencer("layout").stream("in", boxes="boxes.jsonl", out_dir="out", csv=True)
    list(islice(results, 25))
    results.close()
    # As three ranks leave it, of which one was killed in mid-line. The scores tell these lines.
    lines = Path("out/predictions.partial.jsonl").read_text().splitlines(keepends=True)
    marked = json.loads(lines[1])
    marked["interactions"][0]["score"] = 0.98765
    Path("out/predictions.partial.jsonl").write_text(lines[0] + lines[2][:50])
    Path("out/predictions.rank1.partial.jsonl").write_text(json.dumps(marked) + "\n")
    Path("out/predictions.rank2.partial.jsonl").write_text("".join(lines[3:]) + lines[2][:9])
    run_ranks(ranks, *COMMAND, "out", log=tmp_path / "log")
    assert "Going on from the 24 finished lines" in Path("log").read_text()
    assert files_in("out") == files_in("one")
    found, expected = (
        Path(out, "predictions.jsonl").read_text().splitlines() for out in ("out", "one")
    )
    assert [n for n, line in enumerate(expected) if line != found[n]] == [1]
    assert "0.98765" in found[1]


def test_an_unreadable_input_fails_its_rank_only_once_the_files_are_whole(tmp_path):
    Path("in/05.jpg").write_bytes(b"no image")
    statuses = finish(start_ranks(2, *COMMAND, "out", log=tmp_path / "log"))
    assert sorted(statuses) == [0, 1]
    assert len(Path("out/predictions.jsonl").read_text().splitlines()) == 41


def test_a_rank_that_fails_stops_the_others_with_a_message(tmp_path):
    text = Path("boxes.jsonl").read_text()
    Path("boxes.jsonl").write_text(text.replace('"05.jpg",', '"05.jpg", "width": 9, "height": 9,'))
    assert finish(start_ranks(2, *COMMAND, "out", log=tmp_path / "log")) == [1, 1]
    printed = Path("log").read_text()
    assert "size of 9x9" in printed and "another rank has stopped" in printed
    assert "Traceback" not in printed and not Path("out/predictions.jsonl").exists()


def test_slurms_tasks_share_the_inputs():
    slurm = dict(SLURM_NTASKS="2", SLURM_STEP_NUM_TASKS="2", SLURM_NODELIST="localhost")
    shared = {**os.environ, **NO_GPU, **slurm, "PYTHONPATH": str(ROOT)}
    shared |= dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", "mmhoi", *COMMAND, "out"],
            env=shared | dict(SLURM_PROCID=task, SLURM_LOCALID=task),
        )
        for task in "01"
    ]
    assert [task.wait(timeout=300) for task in tasks] == [0, 0]
    assert_as_of_one_process("out")


def test_the_script_of_sbatch_waits_for_no_other_task(monkeypatch):
    for name, value in dict(SLURM_NTASKS="4", SLURM_PROCID="0", ENVIRONMENT="BATCH").items():
        monkeypatch.setenv(name, value)
    assert _launcher() is None
