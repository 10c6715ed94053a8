import json

import pytest
from pycocotools.coco import COCO

from mmhoi.errors import InputError
from mmhoi.formats import parsing, read_annotations, write_annotations
from tests.annotation_makers import (
    LEFT,
    RIGHT,
    TRUTH_FILE,
    assert_same,
    make_truth,
    read_json,
    rows_of,
)


@pytest.fixture
def data():
    return json.loads(TRUTH_FILE.read_text())


def test_format_1_still_opens():
    truth = read_annotations(TRUTH_FILE)
    assert rows_of(truth)["yard/b.jpg"] == [
        ("hold", "stop sign", (10.5, 20, 60.5, 120), (70, 10, 110, 50)),
        ("smile", None, (10.5, 20, 60.5, 120), None),
    ]
    assert truth.ignored.tolist() == [False, True, False, False]
    assert truth.crowd.tolist() == truth.unlabelled.tolist() == [False] * 4 + [True]
    assert (truth.vocabulary.train_counts, truth.apply_exif) == ((25, 0, 4, 12), False)


@pytest.mark.parametrize("images", [[0, 1, 2], [2], []])
def test_writing_loses_nothing_and_pycocotools_opens_it(tmp_path, images):
    truth, path = read_annotations(TRUTH_FILE).select(images), tmp_path / "out.json"
    write_annotations(truth, path)
    assert_same(read_annotations(path), truth)
    assert len(COCO(path).getAnnIds(areaRng=[1, 1e9])) == len(truth.boxes)


def test_accents_are_written_so_that_any_locale_reads_them(tmp_path):
    truth, path = make_truth({"café.jpg": [("mène", "âne", LEFT, RIGHT)]}), tmp_path / "out.json"
    write_annotations(truth, path)
    assert path.read_bytes().isascii()
    assert_same(read_annotations(path), truth)


def test_the_least_file_gets_its_vocabulary_from_the_data(tmp_path, data):
    del data["info"], data["combinations"], data["categories"][0]["subject"]
    truth = read_json(tmp_path, data)
    assert truth.vocabulary.combinations == ((0, 1), (1, 1), (1, 2), (2, -1))
    assert truth.vocabulary.subjects == (0,)
    assert truth.vocabulary.train_counts is None and truth.apply_exif


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, data, encoding):
    for record in data["annotations"] + data["interactions"]:
        record.update({key: str(v) for key, v in record.items() if key.endswith("_id") and v})
    data["annotations"][4] |= {"id": 5.0, "iscrowd": 1.0, "unlabelled": "true"}
    path = tmp_path / "saved.JSON"
    path.write_bytes(json.dumps(data, indent=1).replace("\n", "\r\n\r\n").encode(encoding))
    assert_same(read_annotations(path), read_annotations(TRUTH_FILE))


def test_a_box_a_little_outside_is_clipped(tmp_path, data):
    data["annotations"][0]["bbox"] = [-2, 30, 645, 270]
    assert read_json(tmp_path, data).boxes[0].tolist() == [0, 30, 640, 300]


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "like x1, y1, x2, y2"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "like centre x"),
        (lambda *box: [value / 640 for value in box], "scaled to 0-1"),
        (lambda *box: [value * 1.7 for value in box], "larger or a turned picture"),
    ],
)
def test_boxes_in_another_convention_are_named(tmp_path, data, write, cause):
    for record in data["annotations"]:
        record["bbox"] = write(*record["bbox"])
    with pytest.raises(InputError, match=rf"\.jpg: bbox.*{cause}"):
        read_json(tmp_path, data)


@pytest.mark.parametrize("name", ["Horse", "things"])
def test_an_unused_parent_category_is_passed_over(tmp_path, data, capsys, name):
    data["categories"][0]["supercategory"] = name
    data["categories"].insert(0, {"id": 0, "name": name, "supercategory": "none"})
    assert_same(read_json(tmp_path, data), read_annotations(TRUTH_FILE))
    assert "unused parent categories: 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "field", "value", "message"),
    [
        ("annotations", "bbox", [1, 1, float("nan"), 5], r"a\.jpg: bbox.*NaN"),
        ("annotations", "bbox", [9, 9, -5, 5], r"a\.jpg: bbox.*inverted"),
        ("annotations", "bbox", [700, 9, 5, 5], r"a\.jpg: bbox.*outside.*640 x 480"),
        ("annotations", "bbox", [1, 2, 3], r"a\.jpg: annotations\[0\].*bbox"),
        ("annotations", "category_id", 9, r"a\.jpg: annotations\[0\]\.category_id: 9"),
        ("annotations", "image_id", 9, r"annotations\[0\]\.image_id: 9"),
        ("annotations", "id", "2", r"a\.jpg: annotations\[1\]\.id.*duplicate"),
        ("interactions", "subject_id", 9, r"a\.jpg: interactions\[0\]\.subject_id: 9"),
        ("interactions", "object_id", 4, r"a\.jpg: interactions\[0\]\.object_id.*another image"),
        ("interactions", "verb_id", 9, r"a\.jpg: interactions\[0\]\.verb_id: 9"),
        ("images", "id", 2, r"a\.jpg and yard/b\.jpg have the duplicate id"),
        ("images", "file_name", "c.jpg", r"c\.jpg: file name: occurs twice"),
        ("images", "width", -1, r"a\.jpg: width"),
        ("categories", "name", "Stop_Sign", "'Stop_Sign' and 'stop sign' are one name"),
        ("combinations", "verb_id", 2, r"combinations\[1\]: repeats"),
    ],
)
def test_an_error_names_file_image_and_field(tmp_path, data, key, field, value, message):
    data[key][0][field] = value
    with pytest.raises(InputError, match=rf"input\.json: .*{message}"):
        read_json(tmp_path, data)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("anno_bbox.mat", "<!DOCTYPE html>" + "<p>Sign in</p>" * 30, "is not a MATLAB file"),
        ("cut.json", TRUTH_FILE.read_text()[:300], "is not JSON"),
        ("empty.json", "", "is not JSON"),
        ("cut.xml", "<annotations><image", "is not XML"),
        ("other.json", '{"a": 1}', "is not an annotation file"),
        ("coco.json", '{"images": [], "annotations": []}', 'Label Studio, export "JSON"'),
        ("deep.json", "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("brackets.json", json.dumps(['"' + "[" * 200]), "is not an annotation file"),
        ("new.json", TRUTH_FILE.read_text().replace('t": 1,', 't": 2,'), "needs a newer mmhoi"),
    ],
)
def test_an_error_says_what_the_file_is_not(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_annotations(tmp_path / name)


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_annotations(TRUTH_FILE)


def test_an_image_may_not_come_from_two_files():
    with pytest.raises(InputError, match=r"a\.jpg.*more than one file"):
        read_annotations(TRUTH_FILE, TRUTH_FILE)
