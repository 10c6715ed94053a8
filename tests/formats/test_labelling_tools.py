from zipfile import ZipFile

import pytest

from mmhoi.errors import InputError
from mmhoi.formats import read_annotations
from tests.annotation_makers import make_images, read_json, rows_of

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
        ("/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-photo.jpg", "photo.jpg"),
        ("/tasks/4/resolve/?fileuri=czM6Ly9iL2RheS9hLmpwZw==", "day/a.jpg"),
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


def test_label_studio_takes_the_newest_finished_annotation(tmp_path, capsys):
    first, skipped, blank = task(), task("b.jpg"), task("c.jpg")
    first["annotations"][0]["updated_at"] = "2025-02-01T00:00:00Z"
    first["annotations"].append({"result": [], "updated_at": "2025-01-01T00:00:00Z"})
    skipped["annotations"][0]["was_cancelled"] = True
    blank["annotations"][0]["result"] = []
    assert rows_of(read_json(tmp_path, [first, skipped, blank])) == {"a.jpg": [TURN], "c.jpg": []}
    notes = capsys.readouterr().err
    assert "never submitted: 1" in notes and "further annotations of one picture: 1" in notes


@pytest.mark.parametrize(
    ("address", "own"),
    [
        ("/data/upload/1/0a1b2c3d-IMG_7_1.JPG", "IMG 7 (1).JPG"),
        ("/data/upload/1/0a1b2c3d-cafe_ab.jpg", "day 2/cafe\u0301 a+b.jpg"),
        ("/data/upload/1/0a1b2c3d-a.jpg", "0a1b2c3d-a.jpg"),
        (f"/data/upload/1/0a1b2c3d-{'x' * 70}_Zq81bTe.jpg", f"{'x' * 95}.jpg"),
        ("/data/local-files/?d=mnt/store/day/a.jpg", "day/a.jpg"),
        ("/data/local-files/?d=photos/a.jpg", "a.jpg"),
    ],
)
def test_label_studio_images_are_found_under_their_own_names(tmp_path, capsys, address, own):
    folder = make_images(tmp_path / "photos", own, "other.jpg")
    truth = read_json(tmp_path, [task(address), task("gone.jpg")], only_images_in=folder)
    assert rows_of(truth) == {own: [TURN]}
    assert f"of their own in {folder}: 1" in capsys.readouterr().err


def test_an_image_of_another_folder_is_not_taken_for_a_missing_one(tmp_path):
    folder = make_images(tmp_path / "cam1", "1.jpg", "2.jpg")
    truth = read_json(tmp_path, [task("cam1/1.jpg"), task("cam2/2.jpg")], only_images_in=folder)
    assert truth.file_names.tolist() == ["1.jpg"]


def test_label_studio_uploads_of_one_name_keep_their_prefix(tmp_path):
    names = ["0a1b2c3d-1.jpg", "9f8e7d6c-1.jpg"]
    tasks = [task(f"/data/upload/1/{name}") for name in [*names, "11111111-2.jpg"]]
    assert read_json(tmp_path, tasks).file_names.tolist() == [*names, "2.jpg"]


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("rectanglelabels", dict(x=70, y=30, width=-20, height=-10)),
        ("polygonlabels", dict(points=[[50, 20], [70, 25], [60, 30]])),
        ("ellipselabels", dict(x=60, y=25, radiusX=2.5, radiusY=20, rotation=90)),
        ("labels", dict(x=50, y=20, width=20, height=10)),
    ],
)
def test_label_studio_shapes_become_their_boxes(tmp_path, capsys, kind, shape):
    data = task()
    data["annotations"][0]["result"][2] |= {"type": kind, "value": shape | {kind: ["gear"]}}
    data["annotations"][0]["result"].append({"id": "k", "type": "keypointlabels", "value": {}})
    assert read_json(tmp_path, [data]).boxes[1] == pytest.approx(GEAR)
    assert "polygon or ellipse: 1" in capsys.readouterr().err


def test_label_studio_sizes_come_from_the_images_where_it_has_none(tmp_path):
    data = task("/data/upload/1/0a1b2c3d-a_b.jpg")
    for result in data["annotations"][0]["result"][1:]:
        del result["original_width"], result["original_height"]
    folder = make_images(tmp_path / "photos", "a b.jpg")
    assert rows_of(read_json(tmp_path, [data], only_images_in=folder)) == {"a b.jpg": [TURN]}
    with pytest.raises(InputError, match="--only-images-in"):
        read_json(tmp_path, [data])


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


def read_xml(folder, text, **options):
    (folder / "annotations.xml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return read_annotations(folder / "annotations.xml", **options)


def test_cvat(tmp_path):
    truth = read_xml(tmp_path, CVAT)
    assert rows_of(truth) == {"shop/a.jpg": [TURN], "b.jpg": []}
    assert truth.vocabulary.subjects == (0,)
    assert truth.boxes[2] == pytest.approx([165, 25, 175, 65])


def test_cvats_zip(tmp_path):
    with ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", CVAT)
        archive.writestr("__MACOSX/._annotations.xml", "")
    assert rows_of(read_annotations(tmp_path / "task.zip"))["shop/a.jpg"] == [TURN]
    (tmp_path / "cut.zip").write_bytes((tmp_path / "task.zip").read_bytes()[:200])
    with pytest.raises(InputError, match=r"cut\.zip: is not a zip file, or is cut off"):
        read_annotations(tmp_path / "cut.zip")


def frame(shape='box xtl="100" ytl="20" xbr="140" ybr="30"', place="", more=""):
    return f"""<image name="frame_000000" width="200" height="100" {place}>{more}
      <box label="robot" xtl="20" ytl="10" xbr="60" ybr="60" group_id="1"/>
      <{shape} label="gear" group_id="1">
        <attribute name="turn">true</attribute>
      </{shape.split()[0]}>
    </image>"""


@pytest.mark.parametrize(
    "shape",
    [
        'polygon points="100,20;140,25;120,30"',
        'polyline points="100,30;140,20"',
        'ellipse cx="120" cy="25" rx="20" ry="5"',
        'mask rle="0, 400" left="100" top="20" width="40" height="10"',
    ],
)
def test_cvat_shapes_become_their_boxes(tmp_path, capsys, shape):
    more = '<tag label="day"/><polygon label="robot" points="20,10;60,10;60,60" group_id="1"/>'
    folder = make_images(tmp_path / "images", "frame_000000.PNG")
    text = f"<annotations>{frame(shape, more=more)}</annotations>"
    assert rows_of(read_xml(tmp_path, text, only_images_in=folder)) == {"frame_000000.PNG": [TURN]}
    assert "second outlines: 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "folders"), [("subset", ["1", "2"]), ("task_id", ["task_1", "task_2"])]
)
def test_a_cvat_project_may_repeat_names(tmp_path, key, folders):
    frames = "".join(frame(place=f'{key}="{number}"') for number in "12")
    names = [f"{folder}/frame_000000" for folder in folders]
    text = f"<annotations>{frames}</annotations>"
    assert read_xml(tmp_path, text).file_names.tolist() == names
    images = [f"images/{name}.PNG" for name in names]
    folder = make_images(tmp_path / "export", *images)
    assert read_xml(tmp_path, text, only_images_in=folder).file_names.tolist() == images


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


def two_image_task(data, first, second):
    """The robot turns the gear in the second image, and stands idle in the first."""
    record = task()
    relation, *boxes = record["annotations"][0]["result"]
    idle = rectangle("i", "robot", 0, 0, 10, 10) | first
    return {
        "data": data,
        "annotations": [{"result": [idle, relation, *(b | second for b in boxes)]}],
    }


@pytest.mark.parametrize(
    ("data", "first", "second"),
    [
        (dict(image="a.jpg", side="b.jpg"), dict(to_name="image"), dict(to_name="side")),
        (dict(right="b.jpg", left="a.jpg"), dict(to_name="left"), dict(to_name="right")),
        (
            dict(pages=["a.jpg", "b.jpg"]),
            dict(to_name="p", item_index=0),
            dict(to_name="p", item_index=1),
        ),
    ],
)
def test_label_studio_boxes_follow_their_image(tmp_path, data, first, second):
    truth = read_json(tmp_path, [two_image_task(data, first, second)])
    assert rows_of(truth) == {"a.jpg": [], "b.jpg": [TURN]} and len(truth.boxes) == 3


def test_label_studio_images_that_cannot_be_told_apart_are_refused(tmp_path):
    data = dict(image="a.jpg", side="b.jpg")
    with pytest.raises(InputError, match="to_name 'one'"):
        read_json(tmp_path, [two_image_task(data, dict(to_name="one"), dict(to_name="two"))])
    across = two_image_task(data, dict(to_name="image"), dict(to_name="side"))
    across["annotations"][0]["result"][1]["from_id"] = "i"
    with pytest.raises(InputError, match="joins the boxes of two images"):
        read_json(tmp_path, [across])


def test_label_studio_ignores_an_image_that_no_tag_shows(tmp_path):
    tag = dict(to_name="img")
    record = two_image_task(dict(thumbnail="small.jpg", image="a.jpg"), tag, tag)
    assert rows_of(read_json(tmp_path, [record])) == {"a.jpg": [TURN]}
