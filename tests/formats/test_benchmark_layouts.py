"""One image, with a stop sign and a toothbrush, through every benchmark's layout."""

import json

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from mmhoi.errors import InputError
from mmhoi.formats import read_annotations
from mmhoi.formats.image_labels import read_image_labels
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import read_json, rows_of

PERSON, SIGN, BRUSH = [1, 11, 50, 90], [61, 1, 80, 20], [41, 31, 60, 40]
ROWS = [
    ("hold", "stop_sign", (0, 10, 50, 90), (60, 0, 80, 20)),
    ("hold", "toothbrush", (0, 10, 50, 90), (40, 30, 60, 40)),
]
NAME = "HICO_test2015_00000001.jpg"
CLASSES = [hico_vocabulary().combination_names().index(row[:2]) for row in ROWS]


def structs(*records):
    rows = [tuple(record.values()) for record in records]
    array = np.empty((1, len(rows)), [(key, object) for key in records[0]])
    for n, row in enumerate(rows):
        array[0, n] = row
    return array


def cell(*items):
    array = np.empty((len(items), 1), object)
    for n, item in enumerate(items):
        array[n, 0] = item
    return array


def write_mat(path, connection=(1, 1)):
    def box(corners):
        x1, y1, x2, y2 = np.array(corners, np.uint8)
        return structs({"x1": x1, "x2": x2, "y1": y1, "y2": y2})

    fields = ("id", "bboxhuman", "bboxobject", "connection", "invis")
    hois = [
        (n + 1, box(PERSON), box(obj), np.array([connection], np.uint8), 0)
        for n, obj in zip(CLASSES, (SIGN, BRUSH), strict=True)
    ]
    hois = [dict(zip(fields, hoi, strict=True)) for hoi in [*hois, (5, *np.empty((3, 0, 0)), 1)]]
    size = {"width": 100, "height": 90, "depth": 3}
    test = structs({"filename": "a.jpg", "size": size, "hoi": structs(*hois)})
    train = structs({"filename": "b.jpg", "size": size, "hoi": structs(hois[2])})
    savemat(path, {"bbox_train": train, "bbox_test": test})
    return path


def hicodet(hoi=CLASSES):
    pairs = {"boxes_h": [PERSON] * 2, "boxes_o": [SIGN, BRUSH], "hoi": hoi, "object": [0, 0]}
    return {"annotation": [pairs], "filenames": ["a.jpg"], "size": [[100, 90]]}


def hake(shift=1):
    labels = [
        {"hoi_id": n + shift, "human_bbox": PERSON, "object_bbox": box, "width": 100, "height": 90}
        for n, box in zip(CLASSES, (SIGN, BRUSH), strict=True)
    ]
    return {"a.jpg": {"labels": labels}}


def ppdm(name=NAME, verb="37", objs=(1, 2), person=1):
    boxes = ((PERSON, person), (SIGN, "13"), (BRUSH, 90))
    links = [{"subject_id": 0, "object_id": obj, "category_id": verb} for obj in objs]
    records = [{"bbox": box, "category_id": label} for box, label in boxes]
    return [{"file_name": name, "annotations": records, "hoi_annotation": links}]


def vcoco_pairs(objects=(1, 2)):
    image = {"file_name": "a.jpg", "actions": [0, 0], "objects": objects}
    image |= {"boxes_h": [PERSON] * 2, "boxes_o": [SIGN, BRUSH]}
    names = ["background", "stop sign", "toothbrush"]
    return {"annotations": [image], "classes": ["hold obj"], "objects": names}


def test_the_hico_tables():
    vocabulary = hico_vocabulary()
    assert [len(vocabulary.objects), len(vocabulary.verbs)] == [80, 117]
    assert vocabulary.combination_names()[0::599] == [
        ("board", "airplane"),
        ("no_interaction", "zebra"),
    ]
    assert sum(count < 10 for count in vocabulary.train_counts) == 138


@pytest.mark.parametrize("data", [hicodet(), hake(), ppdm()], ids=["hicodet", "hake", "ppdm"])
def test_hico_json_layouts(tmp_path, data):
    truth = read_json(tmp_path, data)
    assert list(rows_of(truth).values()) == [ROWS]
    assert truth.vocabulary == hico_vocabulary() and not truth.apply_exif


def test_the_official_mat_file(tmp_path):
    path = write_mat(tmp_path / "anno_bbox.mat")
    assert rows_of(read_annotations(path)) == {"b.jpg": [], "a.jpg": ROWS}
    assert rows_of(read_annotations(path, subset="test")) == {"a.jpg": ROWS}
    with pytest.raises(InputError, match=r"a\.jpg: hoi\.connection: 0 is out of range"):
        read_annotations(write_mat(path, connection=(0, 1)))
    savemat(path, {"bbox_test": structs({"filename": "a.jpg"})})
    with pytest.raises(InputError, match=r"a\.jpg: does not follow the layout.*size"):
        read_annotations(path)
    with pytest.raises(InputError, match=r"is not HICO's anno\.mat"):
        read_image_labels(path)


def test_image_labels_count_only_plus_one(tmp_path):
    labels = np.full((600, 2), np.nan)
    labels[CLASSES] = [[1, -1], [0, 1]]
    savemat(tmp_path / "anno.mat", {"anno_test": labels, "list_test": cell("a.jpg", "b.jpg")})
    images, objects = read_image_labels(tmp_path / "anno.mat").shown.nonzero()
    assert images.tolist() == [0, 1]
    assert [hico_vocabulary().objects[n] for n in objects] == ["stop_sign", "toothbrush"]


@pytest.mark.parametrize(
    ("options", "box"), [({}, [1, 11, 51, 91]), ({"box_base": 1}, [0, 10, 50, 90])]
)
def test_ppdm_boxes_count_their_last_pixel_in(tmp_path, options, box):
    assert read_json(tmp_path, ppdm("HICO_train2015_1.jpg"), **options).boxes[0].tolist() == box


def test_ppdm_files_of_other_classes_ask_for_their_names(tmp_path):
    for data in (ppdm("bench_1.jpg"), ppdm() + ppdm("bench_1.jpg"), ppdm(verb=1)):
        with pytest.raises(InputError, match="--names FILE"):
            read_json(tmp_path, data)
    assert rows_of(read_json(tmp_path, ppdm("1.jpg"), verbs="hico")) == {"1.jpg": ROWS}
    names = {"objects": {1: "robot", 13: "gear", 90: "nut"}, "verbs": {37: "oil"}}
    (tmp_path / "names.json").write_text(json.dumps(names))
    truth = read_json(tmp_path, ppdm("1.jpg"), names=tmp_path / "names.json")
    assert truth.vocabulary.combination_names() == [("oil", "gear"), ("oil", "nut")]


def test_a_class_table_in_the_file_comes_before_hico_dets(tmp_path):
    table = {"objects": ["gear", "nut"], "verbs": ["oil"], "correspondence": [[0, 1, 0], [1, 0, 0]]}
    truth = read_json(tmp_path, hicodet([0, 1]) | table)
    assert [row[:2] for row in rows_of(truth)["a.jpg"]] == [("oil", "nut"), ("oil", "gear")]
    with pytest.raises(InputError, match="must name its own"):
        read_json(tmp_path, hicodet([0, 1]) | table | {"objects": []})
    variables = loadmat(write_mat(tmp_path / "own.mat"), variable_names=["bbox_test"])
    actions = structs(*({"nname": "gear", "vname": f"verb{n}"} for n in range(600)))
    savemat(tmp_path / "own.mat", {"bbox_test": variables["bbox_test"], "list_action": actions})
    assert rows_of(read_annotations(tmp_path / "own.mat"))["a.jpg"][0][:2] == (
        f"verb{CLASSES[0]}",
        "gear",
    )


@pytest.mark.parametrize(("name", "options"), [("COCO_1.jpg", {}), ("1.jpg", {"verbs": "vcoco"})])
def test_qpic_vcoco(tmp_path, name, options):
    truth = read_json(tmp_path, ppdm(name, verb=0, objs=(2, -1)), **options)
    assert [row[:2] for row in rows_of(truth)[name]] == [
        ("hold_obj", "toothbrush"),
        ("hold_obj", None),
    ]
    assert truth.vocabulary.verbs[1::27] == ("stand", "snowboard_instr")


def test_vcoco_pairs(tmp_path):
    assert rows_of(read_json(tmp_path, vcoco_pairs()))["a.jpg"] == [
        ("hold_obj", "stop sign", tuple(PERSON), tuple(SIGN)),
        ("hold_obj", "toothbrush", tuple(PERSON), tuple(BRUSH)),
    ]


def test_official_vcoco(tmp_path):
    boxes = [(1, [0, 0, 9, 9]), (1, [20, 0, 9, 9]), (90, [95, 0, 9, 9]), (1, [0, 0, 1, 9])]
    coco = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 100, "height": 90} for n in (7, 8)],
        "categories": [{"id": 1, "name": "person"}, {"id": 90, "name": "toothbrush"}],
        "annotations": [
            {"id": n, "image_id": 7, "category_id": label, "bbox": box}
            for n, (label, box) in enumerate(boxes, 1)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    action = {"action_name": "eat", "role_name": ["agent", "obj", "instr"], "image_id": [7, 7]}
    action |= {"ann_id": [1, 4], "label": [1, 1], "role_object_id": [1, 4, 0, 0, 3, 0]}
    truth = read_json(tmp_path, [action], coco=tmp_path / "coco.json")
    assert rows_of(truth) == {
        "7.jpg": [
            ("eat", None, (0, 0, 9, 9), None),
            ("eat_obj", None, (0, 0, 9, 9), None),
            ("eat_instr", "toothbrush", (0, 0, 9, 9), (95, 0, 100, 9)),
        ]
    }
    assert truth.unlabelled.tolist() == [False, True, False]
    with pytest.raises(InputError, match="--coco"):
        read_json(tmp_path, [action])
    with pytest.raises(InputError, match=r"7\.jpg: action eat: ann_id: 5"):
        read_json(tmp_path, [action | {"ann_id": [1, 5]}], coco=tmp_path / "coco.json")


def test_unrel(tmp_path):
    link = {"sub": "dog", "obj": "stop sign", "sub_box": PERSON, "obj_box": SIGN}
    image = {"filename": "1.jpg", "im_id": 1, "objects": cell({"category": "dog", "box": PERSON})}
    image["relationships"] = cell(link | {"rels": cell("on the top of", "hold")})
    savemat(tmp_path / "annotations.mat", {"annotations": cell(image)})
    truth = read_annotations(tmp_path / "annotations.mat")
    ends = ("stop sign", *ROWS[0][2:])
    assert rows_of(truth) == {"1.jpg": [("on the top of", *ends), ("hold", *ends)]}
    assert [truth.vocabulary.objects[n] for n in truth.labels] == ["dog", "stop sign"]


@pytest.mark.parametrize(
    ("data", "field"),
    [
        (hicodet([0, 600]), "hoi: 600"),
        (hicodet([0]), "boxes_h, boxes_o, hoi"),
        (hake(shift=600), "hoi_id"),
        (ppdm(verb=0), "hoi_annotation.category_id: 0"),
        (ppdm(objs=(-1,)), "object_id: -1"),
        (ppdm(person=12), "annotations.category_id: 12"),
        (vcoco_pairs((0, 1)), "objects: 0"),
    ],
)
def test_an_error_names_file_image_and_field(tmp_path, data, field):
    with pytest.raises(InputError, match=rf"input\.json: image (a|HICO\w+)\.jpg: {field}"):
        read_json(tmp_path, data)


def test_three_real_layouts_give_the_same_triplets(real_data):
    folder = real_data / "hico_20160224_det"
    official, *others = (
        {
            name: sorted(rows)
            for name, rows in rows_of(read_annotations(path, subset="test")).items()
        }
        for path in map(
            folder.joinpath,
            ("anno_bbox.mat", "instances_test2015.json", "ppdm_test_first100.json"),
        )
    )
    assert (len(official), sum(map(len, official.values()))) == (9_658, 33_405)
    assert others == [official, dict(list(official.items())[:100])]


def numbered_vcoco(*pairs):
    """One image for each number of a verb and COCO id of its object."""
    return [
        {
            "file_name": f"COCO_val2014_{number:012d}.jpg",
            "annotations": [dict(bbox=PERSON, category_id=1), dict(bbox=SIGN, category_id=obj)],
            "hoi_annotation": [dict(subject_id=0, object_id=1, category_id=verb)],
        }
        for number, (verb, obj) in enumerate(pairs)
    ]


def verbs_of(truth):
    return [rows[0][0] for rows in rows_of(truth).values()]


@pytest.mark.parametrize("numbers", [(5, 24, 25), (3, 27, 0)], ids=["PPDM", "QPIC"])
def test_vcoco_verbs_are_read_in_the_order_that_their_objects_fit(tmp_path, numbers):
    truth = read_json(tmp_path, numbered_vcoco(*zip(numbers, (2, 84, 44), strict=True)))
    assert verbs_of(truth) == ["ride_instr", "read_obj", "hold_obj"]


def test_vcoco_verbs_that_fit_both_orders_are_asked_about(tmp_path):
    data = numbered_vcoco((5, 2))
    with pytest.raises(InputError, match="--verbs vcoco-ppdm or --verbs vcoco-qpic"):
        read_json(tmp_path, data)
    assert verbs_of(read_json(tmp_path, data, verbs="vcoco-ppdm")) == ["ride_instr"]
    assert verbs_of(read_json(tmp_path, data, verbs="vcoco-qpic")) == ["look_obj"]
