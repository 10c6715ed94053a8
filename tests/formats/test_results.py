"""The same predictions, written as each project writes them, score the same."""

import json
import pickle
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.export import export_hico, export_vcoco
from mmhoi.evaluation.scoring import evaluate
from mmhoi.formats import write_annotations
from mmhoi.formats.results import read_results
from mmhoi.structures.coco import COCO_NAME_OF_ID, COCO_OBJECTS
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import make_predictions, make_truth, random_rows, write_predictions

HICO = hico_vocabulary()
CLASSES = HICO.combination_names()
COCO_NAMES = [name.replace(" ", "_") for name in COCO_OBJECTS]


def case(verbs, objects, name):
    """Many overlaps are exactly 0.5, so one pixel more or less changes the score."""
    return [
        {
            name.format(int(key[:-4])): [(verbs[int(row[0][4:])], *row[1:]) for row in rows]
            for key, rows in random_rows(seed, most, last, 12, len(verbs), objects).items()
        }
        for seed, most, last in (
            (0, 4, lambda _: False),
            (1, 20, lambda r: r.integers(2**20) / 2**20),
        )
    ]


TRUE, FOUND = case(["hold", "wash"], ["toothbrush", "cup"], "HICO_test2015_{:08d}.jpg")
TRUTH = make_truth(TRUE, HICO)
V_TRUE, V_FOUND = case(["hold_obj", "cut_instr"], ["cup", None], "COCO_val2014_{:012d}.jpg")
for rows in (*V_TRUE.values(), *V_FOUND.values()):
    rows += [(row[0].split("_")[0], None, row[2], None, row[4]) for row in rows]
V_TRUTH = make_truth(V_TRUE)


def assert_scores_alike(path, truth=TRUTH, found=FOUND, metric="hico"):
    expected = evaluate(truth, make_predictions(found), metric)
    assert 5 < min(expected.summary.values()) < 95
    assert evaluate(truth, read_results(path, truth), metric).per_class == expected.per_class


def all_boxes():
    cells = np.empty((600, len(FOUND)), object)
    cells.fill(np.zeros((0, 0)))
    for column, rows in enumerate(FOUND.values()):
        for verb, label, person, obj, score in rows:
            row = np.float32([[*person, *obj, score]]) - np.float32([0, 0, 1, 1] * 2 + [0])
            place = CLASSES.index((verb, label)), column
            cells[place] = np.vstack([cells[place].reshape(-1, 9), row])
    return cells


def test_all_boxes_in_one_file_and_our_export_of_it(tmp_path):
    savemat(tmp_path / "detections.mat", {"all_boxes": all_boxes()})
    assert_scores_alike(tmp_path / "detections.mat")
    export_hico(TRUTH, align(TRUTH, make_predictions(FOUND)), tmp_path / "ours")
    assert_scores_alike(tmp_path / "ours")
    with pytest.raises(InputError, match="has 12 columns, but the truth has 2 images"):
        read_results(tmp_path / "ours", TRUTH.select([0, 1]))


def test_all_boxes_in_80_files(tmp_path):
    cells = all_boxes()
    for number, name in enumerate(COCO_NAMES, 1):
        own = cells[[obj == name for _, obj in CLASSES]]
        savemat(tmp_path / f"detections_{number:02d}.mat", {"all_boxes": own})
    assert_scores_alike(tmp_path)
    with pytest.raises(InputError, match="name their folder"):
        read_results(tmp_path / "detections_01.mat", TRUTH)
    (tmp_path / "detections_80.mat").unlink()
    with pytest.raises(InputError, match=r"has no detections_80\.mat"):
        read_results(tmp_path, TRUTH)


def peer_records(writer):
    for name, rows in FOUND.items():
        boxes, links = [], []
        for verb, label, person, obj, score in rows:
            number = HICO.verbs.index(verb) + (writer == "ppdm")
            number = CLASSES.index((verb, label)) if writer == "gen-vlkt" else number
            ends = dict(subject_id=len(boxes), object_id=len(boxes) + 1)
            links.append(ends | dict(category_id=number, score=score))
            for kind, box in (("person", person), (label, obj)):
                kind = COCO_NAMES.index(kind)
                kinds = {"ppdm": list(COCO_NAME_OF_ID)[kind], "qpic": kind}
                boxes.append({"bbox": [box[0] + 1, box[1] + 1, *box[2:]]})
                boxes[-1] |= {"category_id": kinds[writer]} if writer in kinds else {}
        key = {"ppdm": {"file_name": name}, "qpic": {}, "gen-vlkt": {"filename": name}}[writer]
        yield {"predictions": boxes, "hoi_prediction": links} | key


@pytest.mark.parametrize("writer", ["ppdm", "qpic", "gen-vlkt"])
def test_the_json_of_ppdm_and_its_heirs(tmp_path, writer):
    data = list(peer_records(writer))
    if writer == "gen-vlkt":
        for box in data[0]["predictions"]:
            box["bbox"] = list(np.float32(box["bbox"]))
        data = str({"preds": data, "gts": []})
    (tmp_path / "results.json").write_text(json.dumps(data))
    assert_scores_alike(tmp_path / "results.json")


def test_a_wrong_number_in_that_json_is_named(tmp_path):
    data = list(peer_records("ppdm"))
    data[0]["hoi_prediction"][0]["category_id"] = 118
    (tmp_path / "results.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=r"00\.jpg: hoi_prediction\.category_id: 118"):
        read_results(tmp_path / "results.json", TRUTH)


@pytest.mark.parametrize(("protocol", "record"), [(2, defaultdict), (5, dict), (0, dict)])
def test_the_vcoco_pickle_with_numpys_numbers(tmp_path, protocol, record):
    records = []
    for image, rows in enumerate(V_FOUND.values()):
        for verb, _, person, obj, score in rows:
            box = np.subtract(obj, (0, 0, 1, 1)) if obj else [0 if image % 2 else np.nan] * 4
            value = {verb: np.append(box, score)} if "_" in verb else {f"{verb}_agent": score}
            person_box = np.float32(person) - np.float32([0, 0, 1, 1])
            records.append(record(image_id=np.int64(image), person_box=person_box, **value))
    content = pickle.dumps(records, protocol)
    # UPT and PViC use a class of their own.
    content = content.replace(b"collections\ndefaultdict", b"utils\nCacheTemplate")
    (tmp_path / "cache.pkl").write_bytes(content)
    assert_scores_alike(tmp_path / "cache.pkl", V_TRUTH, V_FOUND, "vcoco")


def test_our_vcoco_export_has_every_class_and_scores_the_same(tmp_path):
    export_vcoco(V_TRUTH, align(V_TRUTH, make_predictions(V_FOUND)), tmp_path / "ours.pkl")
    assert_scores_alike(tmp_path / "ours.pkl", V_TRUTH, V_FOUND, "vcoco")
    last = pickle.loads((tmp_path / "ours.pkl").read_bytes())[-1]
    assert last["smile_agent"] == last["point_instr"][4] < 0


def test_the_report_reads_the_pickle_as_it_does_our_format(mmhoi, tmp_path):
    write_annotations(V_TRUTH, tmp_path / "truth.json")
    write_predictions(tmp_path / "ours.jsonl", make_predictions(V_FOUND))
    mmhoi("evaluate", "truth.json", "ours.jsonl", "--metric", "vcoco", "--export", "theirs.pkl")
    mmhoi("report", "truth.json", "ours.jsonl", "theirs.pkl")
    page = Path("report.html").read_text()
    ours, theirs = re.findall(r'(?:jsonl|pkl)</span></td><td data-value="([\d.]+)"', page)[:2]
    assert ours == theirs and float(ours) > 5 and "not V-COCO" in page


class Runs:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("content", [Runs(), np.array([None]), {"a": 1}, [{"image_id": 1}]])
def test_a_pickle_is_only_data(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    Path("cache.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=r"cache\.pkl: (holds|is not)"):
        read_results("cache.pkl", V_TRUTH)
    assert not Path("ran").exists()


def test_ppdms_vcoco_results_have_its_own_verbs(tmp_path):
    boxes = [dict(bbox=[0, 0, 9, 9], category_id=1), dict(bbox=[9, 9, 20, 20], category_id=84)]
    links = [dict(subject_id=0, object_id=1, category_id=24, score=0.9)]
    record = dict(
        file_name="COCO_val2014_000000000001.jpg", predictions=boxes, hoi_prediction=links
    )
    (tmp_path / "results.json").write_text(json.dumps([record]))
    assert read_results(tmp_path / "results.json", V_TRUTH).verb_names == ("read_obj",)


def scattered_pairs(seed, count):
    """For each image, the corners of a person and a cup."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (count, 2, 2))
    return np.concatenate([corners, corners + random.uniform(15, 40, corners.shape)], axis=2)


def read_unnamed(tmp_path, layout, true_pairs, found_pairs):
    rows = ([("hold", "cup", tuple(person), tuple(cup))] for person, cup in true_pairs)
    truth = make_truth({f"{n:03d}.jpg": own for n, own in enumerate(rows)}, HICO)
    if layout == "all_boxes":
        cells = np.empty((600, len(found_pairs)), object)
        cells.fill(np.zeros((0, 0)))
        for column, pair in enumerate(found_pairs):
            cells[CLASSES.index(("hold", "cup")), column] = np.append(pair, 0.9)[None]
        savemat(tmp_path / "results", {"all_boxes": cells}, appendmat=False)
    else:
        link = dict(subject_id=0, object_id=1, category_id=HICO.verbs.index("hold"), score=0.9)
        classes = (0, COCO_NAMES.index("cup"))
        records = [
            dict(
                predictions=[
                    dict(bbox=b, category_id=c) for b, c in zip(pair, classes, strict=True)
                ],
                hoi_prediction=[link],
            )
            for pair in found_pairs.tolist()
        ]
        (tmp_path / "results").write_text(json.dumps(records))
    return read_results(tmp_path / "results", truth)


@pytest.mark.parametrize("layout", ["qpic", "all_boxes"])
@pytest.mark.parametrize(
    ("order", "noise"),
    [([1, 0], 0), (np.arange(60)[::-1], 2), ([*range(30), *range(31, 60), 30], 0.3)],
    ids=["swapped", "reversed", "shifted from the middle"],
)
def test_unnamed_results_in_another_order_are_refused(tmp_path, layout, order, noise):
    pairs = scattered_pairs(0, len(order))
    found = pairs + np.random.default_rng(1).normal(0, noise, pairs.shape)
    assert len(read_unnamed(tmp_path, layout, pairs, found)) == len(order)
    with pytest.raises(InputError, match="not in the order of the truth"):
        read_unnamed(tmp_path, layout, pairs, found[order])


@pytest.mark.parametrize("right", [0, 12])
def test_a_poor_model_is_no_wrong_order(tmp_path, right):
    pairs = scattered_pairs(0, 60)
    found = np.concatenate([pairs[:right], scattered_pairs(1, 60 - right)])
    assert len(read_unnamed(tmp_path, "qpic", pairs, found)) == 60
