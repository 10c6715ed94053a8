"""What is fuzzed. A target takes a folder, and returns a function that tries one random input."""

import io
import json
import os
import pickle
import shutil
from functools import partial
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from scipy.io import savemat

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import evaluate
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.formats.results import read_results
from mmhoi.io.address import Address, may_be_address
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import PREDICTIONS_FILE, TRUTH_FILE, make_images, make_truth
from tests.formats import test_benchmark_layouts as layouts
from tests.formats import test_labelling_tools as tools
from tests.fuzz.mutations import mutated_bytes, mutated_text, mutated_tree

PERSON = [1, 11, 50, 90]
OBJECT = [61, 1, 80, 20]
HICO_NAME = "HICO_test2015_00000001.jpg"
COCO_NAME = "COCO_val2014_000000000007.jpg"
EXPORT = TRUTH_FILE.parents[1] / "release_0.2.0" / "export"
IMAGE = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
BOXES = [[{"label": "person", "bbox": PERSON}, {"label": "bicycle", "bbox": OBJECT}]]


class Unwritable(Exception):
    """The changed input cannot be saved in its format."""


def as_json(tree):
    return json.dumps(tree).encode()


def as_json_lines(tree):
    return b"\n".join(map(as_json, tree))


def as_mat(tree):
    def converted(value):
        if isinstance(value, dict):
            return {key: converted(item) for key, item in value.items()}
        if not isinstance(value, list):
            return np.empty((0, 0)) if value is None else value
        if value and all(isinstance(item, dict) for item in value):
            return layouts.structs(*map(converted, value))
        if all(isinstance(item, int | float) for item in value):
            return np.array([value], float)
        return layouts.cell(*map(converted, value))

    savemat(file := io.BytesIO(), converted(tree))
    return file.getvalue()


def as_zip(text):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", text)
    return file.getvalue()


def write_mutated(random, path, valid, encode):
    """Write a tree or a text with a change to it, or to the bytes of its file."""
    mutate = mutated_text if isinstance(valid, str) else mutated_tree
    in_bytes = random.random() < 0.15
    try:
        data = mutated_bytes(random, encode(valid)) if in_bytes else encode(mutate(random, valid))
    except Exception as error:
        raise Unwritable from error
    path.write_bytes(data)
    return path


def annotations(name, valid, encode, folder, **options):
    """What is read must also be written, and then read again."""
    make_images(folder / "images", "a.jpg", "shop/a.jpg")

    def try_one(random):
        path = write_mutated(random, folder / name, valid, encode)
        images = folder / "images" if random.random() < 0.2 else None
        truth = read_annotations(path, only_images_in=images, **options)
        write_annotations(truth, folder / "out.json")
        try:
            assert len(read_annotations(folder / "out.json").verbs) == len(truth.verbs)
        except InputError as error:
            raise AssertionError(f"what was written is refused: {error}") from None

    (folder / name).write_bytes(encode(valid))
    assert len(read_annotations(folder / name, **options).verbs)
    return try_one


def official_vcoco(folder):
    boxes = [(1, PERSON), (1, [20, 0, 9, 9]), (90, OBJECT)]
    coco = {
        "images": [{"id": 7, "file_name": COCO_NAME, "width": 200, "height": 120}],
        "categories": [{"id": 1, "name": "person"}, {"id": 90, "name": "toothbrush"}],
        "annotations": [
            {"id": n, "image_id": 7, "category_id": label, "bbox": box, "area": 9, "iscrowd": 0}
            for n, (label, box) in enumerate(boxes, 1)
        ],
    }
    action = {"action_name": "eat", "role_name": ["agent", "obj", "instr"], "image_id": [7, 7]}
    action |= {"ann_id": [1, 2], "label": [1, 0], "role_object_id": [1, 2, 0, 0, 3, 0]}
    coco_file = folder / "coco.json"
    coco_file.write_bytes(as_json(coco))
    try_actions = annotations("a.json", [action], as_json, folder, coco=coco_file)
    (folder / "valid.json").write_bytes(as_json([action]))

    def try_coco(random):
        changed = write_mutated(random, folder / "changed.json", coco, as_json)
        read_annotations(folder / "valid.json", coco=changed)

    return lambda random: random.choice([try_actions, try_coco])(random)


def hico_mat():
    def box(corners):
        return [dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))]

    hoi = dict(id=1, bboxhuman=box(PERSON), bboxobject=box(OBJECT), connection=[1, 1], invis=0)
    image = dict(filename=HICO_NAME, size=dict(width=100, height=90), hoi=[hoi, hoi | {"id": 2}])
    actions = [dict(vname=verb, nname="cup") for verb in ("hold", "wash")]
    return {"bbox_test": [image], "list_action": actions}


def unrel():
    link = {"sub": "dog", "obj": "sign", "sub_box": PERSON, "obj_box": OBJECT, "rels": ["hold"]}
    objects = [{"category": "dog", "box": PERSON}]
    return {"annotations": [{"filename": "a.jpg", "objects": objects, "relationships": [link]}]}


def label_studio():
    task = tools.task("/data/local-files/?d=shop/a.jpg", rotation=10)
    ellipse = dict(x=50, y=50, radiusX=9, radiusY=5, rotation=30, ellipselabels=["nut"])
    polygon = dict(points=[[1, 1], [20, 5], [9, 30]], polygonlabels=["nut"])
    choices = dict(type="choices", from_name="verbs_without_object", value=dict(choices=["wave"]))
    task["annotations"][0]["result"] += [
        dict(id="e", type="ellipselabels", value=ellipse),
        dict(id="p", type="polygonlabels", value=polygon),
        dict(id="r", **choices),
    ]
    return [task, tools.task("/tasks/4/resolve/?fileuri=czM6Ly9iL2RheS9hLmpwZw==")]


CVAT = tools.CVAT.replace(
    "</image>",
    """<ellipse label="gear" cx="50" cy="50" rx="9" ry="5" rotation="30"/>
<polygon label="gear" points="1,1;20,5;9,30"/>
<mask label="gear" left="1" top="1" width="9" height="9"/></image>""",
)


def results(name, valid, encode, truth, metrics, folder):
    """What is read must also be scored."""

    def try_one(random):
        found = read_results(write_mutated(random, folder / name, valid, encode), truth)
        for metric in metrics:
            assert all(0 <= x <= 100.001 for x in evaluate(truth, found, metric).summary.values())

    (folder / name).write_bytes(encode(valid))
    assert len(read_results(folder / name, truth).scores)
    return try_one


def own_results(folder):
    lines = list(map(json.loads, PREDICTIONS_FILE.read_bytes().splitlines()))
    lines[0]["instances"][0]["track"] = 1
    lines[0]["interactions"][0]["phrase"] = "riding a horse"
    truth = read_annotations(TRUTH_FILE)
    return results("a.jsonl", lines, as_json_lines, truth, ("hico", "recall"), folder)


def hico_truth():
    rows = [("hold", "cup", tuple(PERSON), tuple(OBJECT))]
    return make_truth({HICO_NAME: rows}, hico_vocabulary())


def ppdm_results(folder):
    boxes = [dict(bbox=PERSON, category_id=1), dict(bbox=OBJECT, category_id=47)]
    link = dict(subject_id=0, object_id=1, category_id=37, score=0.5)
    valid = [dict(file_name=HICO_NAME, predictions=boxes, hoi_prediction=[link])]
    return results("a.json", valid, as_json, hico_truth(), ["hico"], folder)


def all_boxes(folder):
    def encode(first_cells):
        return as_mat({"all_boxes": [*first_cells, *[None] * (600 - len(first_cells))]})

    return results("a.mat", [[*PERSON, *OBJECT, 0.5]], encode, hico_truth(), ["hico"], folder)


def vcoco_results(folder):
    truth = make_truth({COCO_NAME: [("hold_obj", "cup", tuple(PERSON), tuple(OBJECT))]})
    record = dict(image_id=7, person_box=np.float32(PERSON), hold_agent=np.float32(0.5))
    valid = [record | dict(hold_obj=[*OBJECT, 0.5]), dict(image_id=7, person_box=PERSON)]
    return results("a.pkl", valid, partial(pickle.dumps, protocol=2), truth, ["vcoco"], folder)


def stored_config(folder):
    """What loads must also detect. These checkpoints hold their detectors."""
    import torch

    names = ("faster_rcnn_three_branch", "faster_rcnn_vsgat", "detr_vsgat", "retinanet_vsgat")
    checkpoints = [torch.load(TRUTH_FILE.with_name(f"{name}.pth")) for name in names]

    def try_one(random):
        checkpoint = random.choice(checkpoints)
        meta = mutated_tree(random, checkpoint["meta"])
        torch.save({"meta": meta, "state_dict": checkpoint["state_dict"]}, folder / "a.pth")
        assert_finite(HOIInferencer(folder / "a.pth", "cpu")(IMAGE, threshold=0))

    HOIInferencer(TRUTH_FILE.with_name(f"{names[0]}.pth"), "cpu")(IMAGE)
    return try_one


def manifest(folder):
    """What loads must also detect."""
    export = shutil.copytree(EXPORT, folder / "export")
    valid = json.loads((export / "model.json").read_bytes())
    valid["picture_steps"] = [{"type": "ResizeLongSide", "size": 64}]

    def try_one(random):
        write_mutated(random, export / "model.json", valid, as_json)
        boxes = random.choice([None, BOXES])
        assert_finite(HOIInferencer(export, "cpu")(IMAGE, boxes=boxes, threshold=0))

    HOIInferencer(export, "cpu")(IMAGE)
    return try_one


def thresholds(folder):
    inferencer = HOIInferencer(EXPORT, "cpu")
    valid = [
        {"hold": 0.2, "Holding a gear": 0.5, "wave": 1},
        {"verb/threshold/hold": 0.2, "a/b": 7},
    ]

    def try_one(random):
        path = write_mutated(random, folder / "a.json", random.choice(valid), as_json)
        given = random.choice([path, mutated_tree(random, valid[0])])
        if not isinstance(given, str):  # That would name a file.
            inferencer(IMAGE, boxes=[[]], thresholds=given)

    return try_one


def phrases(folder):
    """The default model answers them, with a small random encoder."""
    from mmhoi.perception.encoders import crops
    from tests.tiny_siglip import write_tiny_siglip

    siglip = write_tiny_siglip(folder)
    crops.shared_siglip = lambda _: siglip
    inferencers = [HOIInferencer(model, "cpu") for model in ("default", "layout", EXPORT)]
    valid = [
        "riding a red bicycle",
        "a man who is not wearing a hat",
        "sitting | standing | waving",
    ]
    valid += ["picking up a bottle", "without an umbrella", "hold_obj", "a photo of two knives"]
    words = [word for phrase in valid for word in phrase.split()] + ["no", "isn't", "or", "person"]

    def try_one(random):
        count = random.choice([1, 1, 2])
        find = [mutated_text(random, text, words) for text in random.choices(valid, k=count)]
        (inferencer,) = random.choices(inferencers, [8, 1, 1])
        assert_finite(inferencer(IMAGE, boxes=BOXES, find=find, threshold=0))

    inferencers[0](IMAGE, boxes=BOXES, find=valid[0])
    return try_one


def addresses(_):
    """They are only parsed, and never opened."""
    valid = ["rtsp://admin:Summer#2024@camera.test:554/door?token=a", "rtmp://[::1]/live/key"]
    valid += ["http://camera.test/user=admin&password=x&channel=1.sdp", "HTTPS://a.test/%C3%A9.jpg"]

    def try_one(random):
        text = mutated_text(random, random.choice(valid))
        may_be_address(text)
        address = Address(text)
        assert address.name not in ("", ".", "..") and not set(address.name) & set("/\\\0")
        assert len(os.fsencode(address.name)) < 255

    return try_one


def assert_finite(results):
    for result in results:
        assert np.isfinite(result.prediction.scores).all()
        result.to_dict()


TARGETS = {
    "native": partial(annotations, "a.json", json.loads(TRUTH_FILE.read_bytes()), as_json),
    "hico-mat": partial(annotations, "a.mat", hico_mat(), as_mat),
    "hicodet": partial(annotations, "a.json", layouts.hicodet(), as_json),
    "hake": partial(annotations, "a.json", layouts.hake(), as_json),
    "ppdm": partial(annotations, "a.json", layouts.ppdm(), as_json),
    "vcoco": official_vcoco,
    "vcoco-pairs": partial(annotations, "a.json", layouts.vcoco_pairs(), as_json),
    "unrel": partial(annotations, "a.mat", unrel(), as_mat),
    "label-studio": partial(annotations, "a.json", label_studio(), as_json),
    "cvat": partial(annotations, "a.xml", CVAT, str.encode),
    "cvat-zip": partial(annotations, "a.zip", CVAT, as_zip),
    "predictions": own_results,
    "ppdm-results": ppdm_results,
    "all-boxes": all_boxes,
    "vcoco-results": vcoco_results,
    "config": stored_config,
    "manifest": manifest,
    "thresholds": thresholds,
    "phrases": phrases,
    "addresses": addresses,
}
