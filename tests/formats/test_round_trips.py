"""Whatever is written in a format reads back as it was."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.export import export_hico, export_vcoco
from mmhoi.formats import cached_annotations, read_annotations, write_annotations
from mmhoi.formats.predictions import prediction_line, read_predictions
from mmhoi.formats.prelabels import cvat_annotations, label_studio_tasks, prelabel_of
from mmhoi.formats.results import read_results
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import (
    assert_same,
    make_predictions,
    make_truth,
    read_json,
    rows_of,
)
from tests.formats.test_benchmark_layouts import structs
from tests.strategies import SCORES, boxes, images

HICO = hico_vocabulary()
HICO_NAMES = st.integers(1, 9999).map("HICO_test2015_{:08}.jpg".format)
COCO_NAMES = st.integers(1, 9999).map("COCO_val2014_{:012}.jpg".format)
HICO_ROWS = dict(verbs=["hold", "wash"], objects=["cup", "toothbrush"], names=HICO_NAMES)


@pytest.fixture(scope="module")
def new_folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("example")


def predicted_rows(predictions):
    """Undo `make_predictions`, in any order."""
    rows = Counter()
    for record in map(predictions.record, range(len(predictions))):
        labels = [*(predictions.object_names[label] for label in record.labels), None]
        corners = [*map(tuple, record.boxes.tolist()), None]
        columns = record.verbs, record.subjects, record.objects, record.scores
        for verb, subject, obj, score in zip(*columns, strict=True):
            row = predictions.verb_names[verb], labels[obj], corners[subject], corners[obj], score
            rows[(record.file_name, *row)] += 1
    return rows


def counted(rows_by_image):
    return Counter((name, *row) for name, rows in rows_by_image.items() for row in rows)


@given(images(last=st.booleans()), st.booleans(), st.data())
def test_our_annotations_and_their_cache(new_folder, rows, apply_exif, data):
    truth = make_truth(rows)
    flags = st.lists(st.booleans(), min_size=len(truth.boxes), max_size=len(truth.boxes))
    marks = {name: np.array(data.draw(flags)) for name in ("crowd", "unlabelled")}
    truth = replace(truth, apply_exif=apply_exif, **marks)
    path = new_folder() / "a.json"
    write_annotations(truth, path)
    assert path.read_bytes().isascii()
    for read in (read_annotations, cached_annotations, cached_annotations):
        assert_same(read(path), truth)


ANY_CORNER = st.tuples(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9))
ANY_BOX = st.tuples(ANY_CORNER, ANY_CORNER).map(lambda two: (*np.min(two, 0), *np.max(two, 0)))


@given(images(box=ANY_BOX, names=st.text(), last=st.floats(allow_nan=False, allow_infinity=False)))
def test_our_predictions_to_the_last_bit(new_folder, rows):
    found = make_predictions(rows)
    path = new_folder() / "a.jsonl"
    path.write_text("".join(lines_of(found)))
    back = read_predictions(path)
    assert back.file_names == tuple(rows)
    assert predicted_rows(back) == counted(rows)


def lines_of(found):
    return (
        prediction_line(found.record(n), found.object_names, found.verb_names)
        for n in range(len(found))
    )


def prelabels_of(rows):
    found = make_predictions({name: [(*row, 1.0) for row in own] for name, own in rows.items()})
    return [prelabel_of(found.record(n), found, (100, 100), 0.5) for n in range(len(found))]


def rounded(truth):
    return rows_of(replace(truth, boxes=truth.boxes.round(6)))


@given(images())
def test_prelabels_through_label_studio(new_folder, rows):
    urls = [f"/data/upload/1/0a1b2c3d-{n}.jpg" for n in range(len(rows))]
    tasks = json.loads(label_studio_tasks(prelabels_of(rows), urls))
    accepted = [task | {"annotations": task["predictions"]} for task in tasks]
    truth = read_json(new_folder(), accepted)
    assert list(truth.file_names) == list(rows)
    assert counted(rounded(truth)) == counted(rows)


@given(images())
def test_prelabels_through_cvat(new_folder, rows):
    path = new_folder() / "annotations.xml"
    path.write_text(cvat_annotations(prelabels_of(rows)), encoding="utf-8")
    assert counted(rounded(read_annotations(path))) == counted(rows)


@given(images(**HICO_ROWS, last=SCORES))
def test_hico_dets_official_results(new_folder, rows):
    truth = make_truth(dict.fromkeys(rows, ()), HICO)
    path = new_folder() / "a.mat"
    export_hico(truth, align(truth, make_predictions(rows)), path)
    assert predicted_rows(read_results(path, truth)) == counted(rows)


# The official code takes a box of zeros, which is the top left pixel, for no box.
NOT_THE_FIRST_PIXEL = boxes().filter(lambda box: box != (0, 0, 1, 1))


@given(images(["hold_obj", "cut_instr"], ["object", None], NOT_THE_FIRST_PIXEL, COCO_NAMES, SCORES))
def test_vcocos_official_results(new_folder, rows):
    truth = make_truth({name: [row[:4] for row in own] for name, own in rows.items()})
    path = new_folder() / "a.pkl"
    export_vcoco(truth, align(truth, make_predictions(rows)), path)
    assert predicted_rows(read_results(path, truth)) == counted(rows)


def inclusive(box):
    return [box[0] + 1, box[1] + 1, box[2], box[3]]


def class_of(row):
    return HICO.combination_names().index(row[:2])


def as_hicodet(rows):
    pairs = [
        {
            "boxes_h": [inclusive(row[2]) for row in own],
            "boxes_o": [inclusive(row[3]) for row in own],
            "hoi": [class_of(row) for row in own],
        }
        for own in rows.values()
    ]
    return {"annotation": pairs, "filenames": list(rows), "size": [[100, 100]] * len(rows)}


def as_hake(rows):
    def label(row):
        ends = {"human_bbox": inclusive(row[2]), "object_bbox": inclusive(row[3])}
        return {"hoi_id": class_of(row) + 1, "width": 100, "height": 100, **ends}

    return {name: {"labels": list(map(label, own))} for name, own in rows.items()}


def as_ppdm(rows):
    coco_ids = {"person": 1, "cup": 47, "toothbrush": 90}
    return [
        {
            "file_name": name,
            "annotations": [
                {"bbox": inclusive(box), "category_id": coco_ids[label]}
                for row in own
                for label, box in (("person", row[2]), (row[1], row[3]))
            ],
            "hoi_annotation": [
                dict(
                    subject_id=2 * n, object_id=2 * n + 1, category_id=HICO.verbs.index(row[0]) + 1
                )
                for n, row in enumerate(own)
            ],
        }
        for name, own in rows.items()
    ]


def as_mat(rows):
    def box(corners):
        return structs(
            dict(zip(("x1", "y1", "x2", "y2"), np.uint8(inclusive(corners)), strict=True))
        )

    def hoi(row):
        ends = dict(bboxhuman=box(row[2]), bboxobject=box(row[3]), connection=np.uint8([[1, 1]]))
        return dict(id=class_of(row) + 1, invis=0, **ends)

    size = {"width": 100, "height": 100}
    records = (
        {"filename": name, "size": size, "hoi": structs(*map(hoi, own)) if own else np.empty(0)}
        for name, own in rows.items()
    )
    return {"bbox_test": structs(*records)}


@given(images(**HICO_ROWS, box=boxes(step=1)))
def test_every_layout_of_hico_det(new_folder, rows):
    folder = new_folder()
    for layout in (as_hicodet, as_hake, as_ppdm):
        assert rows_of(read_json(folder, layout(rows))) == rows, layout.__name__
    savemat(folder / "a.mat", as_mat(rows))
    assert rows_of(read_annotations(folder / "a.mat")) == rows


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(PLAIN_DATA)
def test_a_checkpoints_config(new_folder, config):
    path = new_folder() / "a.pth"
    write_checkpoint({"meta": {"cfg": config}}, path)
    assert read_checkpoint(path) == {"meta": {"cfg": config}}
