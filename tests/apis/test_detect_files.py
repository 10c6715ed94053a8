"""What `detect` reads, writes and refuses, with the layout model and given boxes."""

import csv
import errno
import json
import os
import resource
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.inference.predictor import Predictor
from mmhoi.io.spreadsheets import csv_row
from mmhoi.sinks import drawings
from tests.video_makers import files_in, picture

RIDING = [dict(label="person", bbox=[30, 4, 50, 44]), dict(label="bicycle", bbox=[24, 26, 58, 60])]
PARTIAL = "o/predictions.partial.jsonl"


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout")


@pytest.fixture
def detect(mmhoi, monkeypatch, layout):
    monkeypatch.setattr("mmhoi.cli.detect.load_inferencer", lambda _: layout)
    return lambda *arguments, out="o", **options: mmhoi(
        "detect", *arguments, "--out", out, "--boxes", "boxes.jsonl", **options
    )


@pytest.fixture
def calls(monkeypatch):
    """One entry for each picture that the model is given."""
    seen, detect = [], Predictor.score
    monkeypatch.setattr(
        Predictor, "score", lambda self, some, *rest: seen.extend(some) or detect(self, some, *rest)
    )
    return seen


def album(*names, folder="album"):
    for number, name in enumerate(names):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seed=number)).save(Path(folder, name))
    give_boxes(dict.fromkeys(names, RIDING))


def give_boxes(boxes):
    lines = (json.dumps(dict(file_name=name, instances=own)) for name, own in boxes.items())
    Path("boxes.jsonl").write_text("\n".join(lines))


def names_in(path="o/predictions.jsonl"):
    return [json.loads(line)["file_name"] for line in Path(path).read_text().splitlines()]


def test_a_photograph_is_never_replaced_by_a_drawing(detect):
    album("a.png", "a.jpg")
    before = Path("album/a.jpg").read_bytes()
    assert "a.jpg: exists, and mmhoi has no record" in detect("album/a.png", out="album", status=1)
    assert Path("album/a.jpg").read_bytes() == before and len(files_in("album")) == 2
    for _ in range(2):  # Its own drawings are replaced, and are not taken for photographs.
        detect("album", out="album")
        assert names_in("album/predictions.jsonl") == ["a.jpg", "a.png"]


@pytest.mark.parametrize(
    "name", ["predictions.jsonl", "predictions.partial.jsonl", "interactions.csv"]
)
def test_no_other_file_is_replaced_either(detect, calls, name):
    album("a.png")
    Path("o").mkdir()
    Path("o", name).write_text("mine\n")
    assert f"{name}: exists" in detect("album", "--csv", status=1)
    assert Path("o", name).read_text() == "mine\n" and not calls


@pytest.mark.parametrize("stop", ["Ctrl-C", "a full disk", "a bad box"])
def test_a_stopped_run_keeps_its_lines_and_a_rerun_goes_on(detect, calls, monkeypatch, stop):
    names = [f"{number}.png" for number in range(5)]
    album(*names)
    detect("album", "--csv", out="whole")
    write_image, writes = drawings.write_image, count(1)

    def failing(*arguments):
        if next(writes) == 3 + (stop == "a full disk"):
            if stop == "a full disk":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.kill(os.getpid(), signal.SIGINT)
        write_image(*arguments)

    if stop == "a bad box":
        outside = [*RIDING * 3, dict(label="cup", bbox=[97, 5, 99, 9])]
        give_boxes(dict.fromkeys(names, RIDING) | {"3.png": outside})
    else:
        monkeypatch.setattr(drawings, "write_image", failing)
    errors = detect("album", "--csv", status=130 if stop == "Ctrl-C" else 1)
    assert f"Kept the finished lines in {PARTIAL}" in errors
    assert names_in(PARTIAL) == names[:3] and not Path("o/predictions.jsonl").exists()

    give_boxes(dict.fromkeys(names, RIDING))
    with Path(PARTIAL).open("a") as file:
        file.write('{"file_name": "cut off by a ki')
    calls.clear()
    detect("album", "--csv")
    assert len(calls) == 2 and files_in("o") == files_in("whole")
    for name in files_in("whole"):
        assert Path("o", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_disk_that_fills_within_a_line_leaves_whole_lines(layout, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"predictions\.partial\.jsonl"):
            layout([picture()] * 20, boxes=[RIDING] * 20, out_dir=tmp_path, pictures=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(tmp_path) == ["predictions.partial.jsonl"]
    assert names_in(tmp_path / "predictions.partial.jsonl")[:2] == ["array_0", "array_1"]


@pytest.mark.parametrize("change", ["pixels", "boxes", "threshold"])
def test_a_rerun_takes_no_line_that_is_outdated_and_loses_none(detect, layout, calls, change):
    album("a.png", "b.png", "c.png")
    stream = layout.stream("album", boxes="boxes.jsonl", out_dir="o")
    next(stream), next(stream), stream.close()
    earlier = Path(PARTIAL).read_text()
    if change == "pixels":
        Image.fromarray(picture(seed=9)).save("album/a.png")
    if change == "boxes":
        give_boxes({"a.png": RIDING[:1], "b.png": RIDING, "c.png": RIDING})
    calls.clear()
    detect("album", "--threshold", 0.5 if change == "threshold" else 0.3)
    assert len(calls) == (3 if change == "threshold" else 2) and len(names_in()) == 3
    assert Path(f"{PARTIAL}.~1~").read_text().startswith(earlier) and not Path(PARTIAL).exists()


def test_a_mistyped_input_replaces_nothing(detect):
    album("a.png")
    detect("album")
    assert "a.png: no such picture" in detect("albun/a.png", status=1)
    assert names_in() == ["a.png"]


def test_a_sliver_is_named_and_the_others_are_done(detect):
    album("a.png", "b.png", "c.png")
    Image.new("RGB", (3000, 1)).save("album/b.png")
    assert "b.png: 3000x1 is too thin; the limit is 100 to 1" in detect("album", status=1)
    assert names_in() == ["a.png", "c.png"]


def test_a_repeated_input_has_its_own_boxes_result_and_drawing(detect, layout):
    album("p.png", "q.png")
    inputs, boxes = ["album/p.png", "album/q.png", "album/p.png"], [RIDING, [], RIDING[:1]]
    found = [result.prediction for result in layout(inputs, boxes=boxes, out_dir="o")]
    assert [(f.file_name, len(f.boxes)) for f in found] == [
        ("p.png", 2),
        ("q.png", 0),
        ("p.png", 1),
    ]
    assert files_in("o") == ["p (2).jpg", "p.jpg", "predictions.jsonl", "q.jpg"]
    assert [len(r.prediction.boxes) for r in layout(inputs, boxes="o/predictions.jsonl")] == [
        2,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda box: box / ([96, 64] * 2), "scaled to 0-1"),
        (lambda box: box * 1.7, "scaled for a larger"),
        (lambda box: [*box[:2], *(box[2:] - box[:2])], "x, y, width, height"),
    ],
)
def test_boxes_in_another_convention_are_refused(layout, convert, cause):
    boxes = [{**box, "bbox": convert(np.array(box["bbox"]))} for box in RIDING]
    for inputs, given in ((picture(), boxes), (iter([picture()]), [boxes])):
        with pytest.raises(InputError, match=cause):
            layout(inputs, boxes=given)


def test_folders_are_read_through_links_and_what_is_skipped_is_counted(detect, layout, capsys):
    album("far.png", folder="elsewhere")
    album("IMG.HEIC", "b.jfif", "c.gif", ".hidden.png")
    Path("album/linked").symlink_to("../elsewhere")
    Path("album/loop").symlink_to(".")
    for name in ("notes.txt", "more.TXT", "IMG.CR2"):
        Path("album", name).touch()
    expected = ["IMG.HEIC", "b.jfif", "c.gif", "linked/far.png"]
    results = layout("album", boxes=[RIDING] * 4)
    assert [result.prediction.file_name for result in results] == expected
    counts = "Skipped 5 in the input folders: 2 .txt, 1 hidden, 1 .cr2, 1 repeated"
    assert counts in capsys.readouterr().err
    assert len(layout(Path("album").glob("*.gif"), boxes=RIDING)) == 1


def test_pil_images_are_inputs(layout, tmp_path):
    turned, exif = Image.fromarray(np.rot90(picture()[..., ::-1])), Image.Exif()
    exif[0x0112] = 6
    turned.save(tmp_path / "a.png", exif=exif)
    inputs = [picture(), Image.open(tmp_path / "a.png"), Image.new("P", (96, 64))]
    results = layout(inputs, boxes=[RIDING] * 3, out_dir=tmp_path)
    assert [(r.to_dict()["width"], r.to_dict()["height"]) for r in results] == [(96, 64)] * 3
    assert (tmp_path / "array_0.jpg").read_bytes() == (tmp_path / "image_1.jpg").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--every", 2], "every is for videos"),
        (["--max-gap", 2], "are for videos"),
        (["--every", 0], "whole numbers from 1"),
        (["--batch-size", 0], "whole numbers from 1"),
        (["--threshold", "nan"], "lies from 0 to 1"),
        (["--thresholds", "none.json"], "none.json: no such file"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(detect, flags, message):
    album("a.png")
    assert message in detect("album", *flags, status=1) and not Path("o").exists()


def test_python_is_refused_at_the_call(layout, tmp_path):
    with pytest.raises(InputError, match="csv needs an out_dir"):
        layout.stream(picture(), csv=True)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file: is a file"):
        layout.stream(picture(), boxes=RIDING, out_dir=tmp_path / "file")


def verbs_in(path="o/predictions.jsonl"):
    return {link["verb"] for link in json.loads(Path(path).read_text())["interactions"]}


def test_thresholds_by_hand_and_from_evaluate(detect, mmhoi):
    album("a.png")
    detect("album")
    usual = verbs_in()
    Path("t.json").write_text('\ufeff{"Ride": 1, "wash": "0"}')
    detect("album", "--thresholds", "t.json")
    assert "ride" in usual and verbs_in() == usual - {"ride"} | {"wash"}

    detect("album", "--threshold", 0)
    boxes = [(1, [30, 4, 20, 40]), (2, [24, 26, 34, 34])]
    truth = dict(
        images=[dict(id=1, file_name="a.png", width=96, height=64)],
        categories=[dict(id=1, name="person"), dict(id=2, name="bicycle")],
        verbs=[dict(id=1, name="wash")],
        annotations=[dict(id=n, image_id=1, category_id=n, bbox=box) for n, box in boxes],
        interactions=[dict(image_id=1, subject_id=1, object_id=2, verb_id=1)],
    )
    Path("truth.json").write_text(json.dumps(truth))
    flags = ("--metric", "hico", "--allow-unknown", "--json")
    Path("scores.json").write_text(mmhoi("evaluate", "truth.json", "o/predictions.jsonl", *flags))
    Path("t.json").write_text(
        mmhoi("evaluate", "truth.json", "o/predictions.jsonl", *flags, "--per-verb")
    )
    detect("album", "--thresholds", "t.json", "--threshold", 1)
    assert verbs_in() == {"wash"}
    assert "with --per-verb --json" in detect("album", "--thresholds", "scores.json", status=1)


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"rdie": 0.2}, "did you mean 'ride'"),
        ({"no_interaction": 0.2}, "not among the verbs that are reported"),
        ({"ride": 20}, "the threshold of 'ride'"),
        ({"ride": 0.1, "RIDE": 0.2}, "has two thresholds"),
        ([0.2], "an object such as"),
    ],
)
def test_wrong_thresholds_are_named(layout, thresholds, message):
    with pytest.raises(InputError, match=message):
        layout(picture(), boxes=RIDING, thresholds=thresholds)


def test_the_table_has_each_interaction_and_names_stay_text(detect):
    album("=1+1.png", '马, "b".png')
    detect("album", "--csv")
    assert Path("o/interactions.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("o/interactions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    first = json.loads(Path("o/predictions.jsonl").read_text().splitlines()[0])["interactions"]
    assert [row["file_name"] for row in rows] == ["'=1+1.png"] * len(first) + ['马, "b".png'] * len(
        first
    )
    for row, link in zip(rows, first, strict=False):
        assert (row["subject"], row["verb"], row["object"]) == ("person", link["verb"], "bicycle")
        assert float(row["score"]) == round(link["score"], 4) and row["object_y2"] == "60.0"
    detect("album")
    assert not Path("o/interactions.csv").exists()  # It would be taken for this run's.


def test_only_text_that_looks_like_a_formula_is_marked():
    assert csv_row(["@a", "\t-b", "+c", "d=", -1.5, None]) == "'@a,'\t-b,'+c,d=,-1.5,\r\n"


@pytest.mark.parametrize(
    ("names", "stated"),
    [
        (["a.png", "day/a.png"], "a.png"),
        (["x/a.png", "y/a.png"], "a.png"),
        (["a.png", "x/a.png"], "z/x/a.png"),
    ],
)
def test_one_line_of_boxes_never_serves_two_images(detect, names, stated):
    album(*names)
    give_boxes({stated: RIDING})
    assert f"fits both {names[0]} and {names[1]}" in detect("album", status=1)


def test_boxes_for_an_image_of_another_size_are_refused(detect):
    album("a.png")
    Path("boxes.jsonl").write_text(
        json.dumps(dict(file_name="a.png", width=64, height=64, instances=RIDING))
    )
    assert "a.png: is 96x64, but its boxes are for a size of 64x64" in detect("album", status=1)
