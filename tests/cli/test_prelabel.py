import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mmhoi.formats import read_annotations
from tests.annotation_makers import make_images, read_json, rows_of

ANN, BOB, CUP, FAR = (0, 0, 50, 100), (100, 0, 150, 100), (60, 40, 80, 50), (180, 0, 200, 10)
ODD = 'cup & "<saucer>"'
EXPECTED = {
    "sure.jpg": {("hold", ODD, ANN, CUP)},
    "day 1/é+.jpg": {
        ("hold", ODD, ANN, CUP),
        ("wash", ODD, ANN, CUP),
        ("hold", ODD, BOB, CUP),
        ("greet", "person", ANN, BOB),
        ("wave", None, BOB, None),
    },
}


def line(name, *links, **extra):
    boxes = [("person", ANN, 1), ("person", BOB, 1), (ODD, CUP, 0.1), (ODD, FAR, 0.1)]
    instances = [dict(zip(("label", "bbox", "score"), box, strict=True)) for box in boxes]
    keys = ("subject", "object", "verb", "score")
    interactions = [dict(zip(keys, link, strict=True)) for link in links]
    return json.dumps(dict(file_name=name, instances=instances, interactions=interactions, **extra))


@pytest.fixture(autouse=True)
def predictions(tmp_path):
    links = [(0, 2, "hold", 0.9), (0, 2, "wash", 0.35), (1, 2, "hold", 0.8), (0, 1, "greet", 0.7)]
    links += [(1, None, "wave", 0.6), (0, 3, "drop", 0.1), (1, 3, "no_interaction", 0.9)]
    lines = [
        line("sure.jpg", (0, 2, "hold", 0.95), width=200, height=100),
        line("day 1/é+.jpg", *links),
        line("clip.mp4", frame=0),
    ]
    (tmp_path / "found.jsonl").write_text("\n".join(lines))
    make_images(tmp_path / "photos", *EXPECTED)


def interactions(truth):
    return {name: set(rows) for name, rows in rows_of(truth).items()}


def test_accepted_label_studio_tasks_convert_back(mmhoi, tmp_path):
    steps = mmhoi("prelabel", "found.jsonl", "--for", "label-studio", "--out", "tasks.json")
    assert f"DOCUMENT_ROOT={tmp_path}\n" in steps
    tasks = json.loads(Path("tasks.json").read_text())
    assert [task["data"]["image"] for task in tasks] == [
        "/data/local-files/?d=photos/day%201/%C3%A9%2B.jpg",
        "/data/local-files/?d=photos/sure.jpg",
    ]
    assert "submit the task" in mmhoi("convert", "tasks.json", "--out", "own.json", status=1)
    truth = read_json(tmp_path, [task | {"annotations": task["predictions"]} for task in tasks])
    assert interactions(truth) == EXPECTED and len(truth.boxes) == 6
    view = ElementTree.parse("tasks.interface.xml")
    offered = [[e.get("value") for e in view.iter(tag)] for tag in ("Label", "Relation", "Choice")]
    assert offered == [[ODD, "person"], ["drop", "greet", "hold", "wash"], ["wave"]]


def test_cvats_xml_converts_back(mmhoi):
    for _ in range(2):
        mmhoi("prelabel", "found.jsonl", "--for", "cvat", "--out", "draft.xml")
    truth = read_annotations("draft.xml")
    assert interactions(truth) == EXPECTED and truth.file_names[0] == "day 1/é+.jpg"
    ticked = {e.get("name") for e in ElementTree.parse("draft.xml").iter("attribute")}
    for label in json.loads(Path("draft.labels.json").read_text()):
        assert ticked <= {attribute["name"] for attribute in label["attributes"]}


def test_a_missing_size_and_an_output_on_the_input_are_refused(mmhoi, tmp_path):
    command = ("prelabel", "found.jsonl", "--for", "label-studio", "--out")
    assert "is an input" in mmhoi(*command, "found.jsonl", status=1)
    (tmp_path / "photos" / "day 1" / "é+.jpg").unlink()
    assert "needs its size" in mmhoi(*command, "tasks.json", status=1)


def test_no_id_for_cvat_is_the_number_of_a_frame(mmhoi):
    """CVAT takes the id for one where it has no image of that name."""
    mmhoi("prelabel", "found.jsonl", "--for", "cvat", "--out", "draft.xml")
    ids = {int(image.get("id")) for image in ElementTree.parse("draft.xml").iter("image")}
    assert len(ids) == 2 and min(ids) > 10**8


def test_an_image_of_another_size_than_its_line_states_is_refused(mmhoi, tmp_path):
    make_images(tmp_path / "photos", "sure.jpg", size=(400, 300))
    errors = mmhoi("prelabel", "found.jsonl", "--for", "cvat", "--out", "draft.xml", status=1)
    assert "is 400x300, but its annotation says 200x100" in errors
