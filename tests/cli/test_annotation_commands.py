"""convert, split, evaluate and report, as a user calls them."""

import errno
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from mmhoi.cli import split
from mmhoi.formats import read_annotations, write_annotations
from tests.annotation_makers import LEFT, PREDICTIONS_FILE, RIGHT, TRUTH_FILE, make_truth
from tests.video_makers import files_in

EVALUATE = ("evaluate", TRUTH_FILE, PREDICTIONS_FILE, "--metric")


def test_evaluate_prints_a_table_that_names_its_protocol(mmhoi):
    words = " ".join(mmhoi(*EVALUATE, "hico", "--per-class", "--per-verb").split())
    for expected in ("official protocol", "1 have no predictions", "hico/full 83.33"):
        assert expected in words
    assert "hold stop sign 50.00" in words and "hold 50.00 100.00 66.67 0.6" in words


def test_evaluate_json_is_one_flat_object(mmhoi):
    expected = {"hico/full": 250 / 3, "hico/rare": 50, "hico/non_rare": 100}
    assert json.loads(mmhoi(*EVALUATE, "hico", "--json")) == pytest.approx(expected)
    recalls = json.loads(mmhoi(*EVALUATE, "recall", "--json", "--per-verb"))
    assert (recalls["predcls/R@1/ride"], recalls["predcls/filtered_R@1"]) == (0, 100)


@pytest.mark.parametrize(
    ("name", "field"), [("ride", "interactions[0].verb"), ("horse", "instances[1].label")]
)
def test_an_unknown_class_is_an_error_unless_allowed(mmhoi, tmp_path, name, field):
    (tmp_path / "typo.jsonl").write_text(PREDICTIONS_FILE.read_text().replace(name, "oops"))
    command = ("evaluate", TRUTH_FILE, "typo.jsonl", "--metric", "hico")
    message = mmhoi(*command, status=1)
    assert "typo.jsonl" in message and f"image a.jpg: {field}: 'oops'" in message
    assert "Not scored" in mmhoi(*command, "--allow-unknown")


def test_a_setting_of_another_metric_is_refused(mmhoi):
    assert "not for recall" in mmhoi(*EVALUATE, "recall", "--protocol", "qpic", status=1)


def test_convert_merges_for_a_detector_and_prints_names_as_text(mmhoi, tmp_path):
    label = "[bold]=1+1[/x]:smile:"
    rows = [("ride", label, LEFT, RIGHT), ("pet\x1b[2J", label, (0, 0, 10, 9), RIGHT)]
    write_annotations(make_truth({"a.jpg": rows}), tmp_path / "in.json")
    words = " ".join(mmhoi("convert", "in.json", "--out", "out.json", "--for-detector").split())
    assert f"person 1 {label} 1" in words and f"pet\\x1b[2J {label} 1" in words
    assert read_annotations("out.json").subjects.tolist() == [0, 0]


def test_convert_keeps_the_images_present_and_reads_missing_sizes(mmhoi, tmp_path):
    data = json.loads(TRUTH_FILE.read_text()) | {"info": {}}
    del data["images"][1]["width"], data["images"][1]["height"]
    (tmp_path / "in.json").write_text(json.dumps(data))
    (tmp_path / "photos" / "yard").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (240, 280)).save(tmp_path / "photos" / "yard" / "b.jpg", exif=exif)
    mmhoi("convert", "in.json", "--out", "out.json", "--only-images-in", "photos")
    truth = read_annotations("out.json")
    assert truth.sizes.tolist() == [[280, 240]] and truth.boxes[:, 2].max() == 280


@pytest.mark.parametrize(
    "command",
    [
        ("convert", "train.json", "--out", "./train.json"),
        ("split", "train.json", "--out", "."),
        ("report", "train.json", PREDICTIONS_FILE, "--out", "train.json"),
        ("evaluate", "train.json", PREDICTIONS_FILE, "--metric", "hico", "--export", "train.json"),
    ],
    ids=lambda command: command[0],
)
def test_no_input_is_overwritten(mmhoi, tmp_path, command):
    (tmp_path / "train.json").write_bytes(TRUTH_FILE.read_bytes())
    assert "is an input" in mmhoi(*command, status=1)
    assert (tmp_path / "train.json").read_bytes() == TRUTH_FILE.read_bytes()


@pytest.mark.parametrize(
    ("protocol", "parts"),
    [("novel", ["test", "testval", "train", "trainval"]), ("random", ["test", "train", "val"])],
)
def test_split_writes_its_parts_and_says_what_fell_short(mmhoi, tmp_path, protocol, parts):
    assert "too small" in mmhoi("split", TRUTH_FILE, "--out", "parts", "--protocol", protocol)
    paths = sorted((tmp_path / "parts").glob("*.json"))
    assert [path.stem for path in paths] == parts
    assert len(read_annotations(*paths).verbs) == 4


def test_a_split_leaves_no_part_of_another(mmhoi, tmp_path):
    mmhoi("split", TRUTH_FILE, "--out", "parts", "--protocol", "random")
    mmhoi("split", TRUTH_FILE, "--out", "parts")
    before = {path.stem: path.read_bytes() for path in tmp_path.glob("parts/*.json")}
    assert sorted(before) == ["test", "testval", "train", "trainval"]
    before["testval"] += b" "
    (tmp_path / "parts" / "testval.json").write_bytes(before["testval"])
    message = mmhoi("split", TRUTH_FILE, "--out", "parts", "--protocol", "random", status=1)
    assert "testval.json: has changed" in message
    assert {path.stem: path.read_bytes() for path in tmp_path.glob("parts/*.json")} == before


@pytest.mark.parametrize("protocol", ["random", "novel"])
def test_duplicates_stay_in_one_part(mmhoi, tmp_path, protocol):
    (tmp_path / "photos").mkdir()
    random, images = np.random.default_rng(0), {}
    for n in range(40):
        image = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
        image = image.resize((100, 100), Image.Resampling.BICUBIC)
        image.save(tmp_path / "photos" / f"{n}-a.png")
        image.resize((80, 80)).save(tmp_path / "photos" / f"{n}-b.jpg", quality=60)
        shutil.copy(tmp_path / "photos" / f"{n}-a.png", tmp_path / "photos" / f"{n}-c.png")
        for end in ("a.png", "b.jpg", "c.png"):
            images[f"{n}-{end}"] = [(f"verb{n % 3}", f"thing{n % 7}", LEFT, RIGHT)]
    write_annotations(make_truth(images), tmp_path / "own.json")
    mmhoi("split", "own.json", "--out", "parts", "--protocol", protocol)
    parts = [read_annotations(path).file_names.tolist() for path in tmp_path.glob("parts/*.json")]
    photographs = [{name.split("-")[0] for name in part} for part in parts]
    assert sum(map(len, photographs)) == 40 and all(photographs)


def test_evaluate_follows_a_tools_renaming(mmhoi, tmp_path):
    for path, name in ((TRUTH_FILE, "a_1.jpg"), (PREDICTIONS_FILE, "a (1).jpg")):
        (tmp_path / path.name).write_text(path.read_text().replace("a.jpg", name))
    assert "83.33" in mmhoi("evaluate", TRUTH_FILE.name, PREDICTIONS_FILE.name, "--metric", "hico")


def test_a_full_disk_leaves_no_part_of_a_split(mmhoi, tmp_path, monkeypatch):
    def write_one(part, path):
        if any(path.parent.glob("*.json")):
            raise OSError(errno.ENOSPC, "No space left on device")
        write_annotations(part, path)

    monkeypatch.setattr(split, "write_annotations", write_one)
    assert "trainval.json" in mmhoi("split", TRUTH_FILE, "--out", "parts", status=1)
    assert not files_in(tmp_path / "parts")


def test_these_commands_import_no_torch(tmp_path):
    commands = [
        ["convert", TRUTH_FILE, "--out", tmp_path / "out.json"],
        ["split", TRUTH_FILE, "--out", tmp_path],
        ["report", TRUTH_FILE, PREDICTIONS_FILE, "--out", tmp_path / "out.html"],
        [*EVALUATE, "hico"],
        ["browse", TRUTH_FILE, "--out", tmp_path],
        ["prelabel", PREDICTIONS_FILE, "--for", "cvat", "--out", tmp_path / "out.xml"],
    ]
    script = f"""
import sys
from mmhoi.cli import main
assert not any(map(main, {[list(map(str, command)) for command in commands]!r}))
assert not {{"torch", "mmdet", "mmcv"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
