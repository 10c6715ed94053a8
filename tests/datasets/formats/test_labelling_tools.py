import pytest

from mmhoi.datasets.formats import read_annotations
from mmhoi.errors import InputError
from tests.annotation_makers import read_json, rows_of

ROBOT, GEAR = (20, 10, 60, 60), (100, 20, 140, 30)
TURN = ("turn", "gear", ROBOT, GEAR)


def rectangle(key, label, x, y, width, height, rotation=0):
    value = dict(x=x, y=y, width=width, height=height, rotation=rotation, rectanglelabels=[label])
    size = {"original_width": 200, "original_height": 100}
    return {"id": key, "type": "rectanglelabels", "value": value, **size}


def task(address="a.jpg", rotation=0, **changes):
    relation = {"type": "relation", "from_id": "r", "to_id": "g", "labels": ["turn"]} | changes
    boxes = [
        rectangle("r", "robot", 10, 10, 20, 50),
        rectangle("g", "gear", 50, 20, 20, 10, rotation),
    ]
    return {"data": {"image": address}, "annotations": [{"result": [relation, *boxes]}]}


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("/data/upload/3/0a1b2c3d-photo.jpg", "photo.jpg"),
        ("/data/local-files/?d=shop/caf%C3%A9%201+1.jpg", "shop/café 1+1.jpg"),
        ("s3://bucket/day%201/photo.jpg?signature=1", "day 1/photo.jpg"),
        ("shop/photo #1.jpg", "shop/photo #1.jpg"),
    ],
)
def test_label_studio_file_names(tmp_path, address, name):
    truth = read_json(tmp_path, [task(address)])
    assert rows_of(truth) == {name: [TURN]}
    assert truth.sizes.tolist() == [[200, 100]] and truth.apply_exif


@pytest.mark.parametrize(("direction", "subjects"), [("right", [0]), ("left", [1]), ("bi", [0, 1])])
def test_label_studio_directions(tmp_path, direction, subjects):
    assert read_json(tmp_path, [task(direction=direction)]).subjects.tolist() == subjects


def test_label_studio_turns_a_box_about_its_corner(tmp_path):
    assert read_json(tmp_path, [task(rotation=90)]).boxes[1] == pytest.approx([90, 20, 100, 60])


def test_label_studio_takes_the_newest_finished_annotation(tmp_path):
    first, skipped, blank = task(), task("b.jpg"), task("c.jpg")
    first["annotations"][0]["updated_at"] = "2025-02-01T00:00:00Z"
    first["annotations"].append({"result": [], "updated_at": "2025-01-01T00:00:00Z"})
    skipped["annotations"][0]["was_cancelled"] = True
    blank["annotations"][0]["result"] = []
    assert rows_of(read_json(tmp_path, [first, skipped, blank])) == {"a.jpg": [TURN], "c.jpg": []}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([task(to_id="x")], r"a\.jpg: relation\.to_id: 'x'"),
        ([task(labels=[])], r"a\.jpg: labels.*give it a verb"),
        ([task(type="choices")], 'no interactions.*export as "JSON"'),
        ([{"image": "a.jpg", "label": []}], 'Label Studio, export "JSON"'),
    ],
)
def test_label_studio_errors(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read_json(tmp_path, data)


CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><job><labels>
  <label><name>robot</name></label>
  <label><name>gear</name><attributes>
    <attribute><name>turn</name><input_type>checkbox</input_type></attribute>
    <attribute><name>oil</name><input_type>checkbox</input_type></attribute>
    <attribute><name>rusty</name><input_type>select</input_type></attribute>
  </attributes></label>
</labels></job></meta>
<image id="0" name="shop/a.jpg" width="200" height="100">
  <box label="gear" xtl="100.00" ytl="20" xbr="140" ybr="30" occluded="0" group_id="1">
    <attribute name="turn">true</attribute><attribute name="oil">false</attribute>
    <attribute name="rusty">true</attribute>
  </box>
  <box label="robot" xtl="20" ytl="10" xbr="60" ybr="60" group_id="1"/>
  <box label="robot" xtl="150" ytl="40" xbr="190" ybr="50" rotation="90.00"/>
</image>
<image id="1" name="b.jpg" width="200" height="100"/>
</annotations>"""


def read_xml(folder, text):
    (folder / "annotations.xml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return read_annotations(folder / "annotations.xml")


def test_cvat(tmp_path):
    truth = read_xml(tmp_path, CVAT)
    assert rows_of(truth) == {"shop/a.jpg": [TURN], "b.jpg": []}
    assert truth.vocabulary.subjects == (0,)
    assert truth.boxes[2] == pytest.approx([165, 25, 175, 65])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CVAT.replace(' group_id="1"', ""), r"a\.jpg: box number 1 \(gear\).*no group_id"),
        (CVAT.replace("rotation=", 'group_id="1" rotation='), r"a\.jpg: group_id 1: has 2 boxes"),
        (CVAT.replace('xtl="20"', 'xtl="left"'), r"a\.jpg: box number 2.*xtl"),
        (
            CVAT.replace("true", "false").replace("group_id", "id"),
            "no interactions.*CVAT for images",
        ),
        ("<annotations><track/></annotations>", "CVAT for images"),
    ],
    ids=["no group", "two subjects", "no number", "no verbs", "video"],
)
def test_cvat_errors(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_xml(tmp_path, text)
