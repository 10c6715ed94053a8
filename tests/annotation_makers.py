"""Small annotations and predictions, written out or drawn at random."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmhoi.formats import read_annotations
from mmhoi.formats.builder import EMPTY, AnnotationBuilder
from mmhoi.formats.predictions import prediction_line
from mmhoi.structures.annotations import ARRAY_FIELDS
from mmhoi.structures.names import NameTable
from mmhoi.structures.predictions import ImagePrediction, Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

TRUTH_FILE = Path(__file__).parent / "data" / "format1" / "annotations.json"
PREDICTIONS_FILE = TRUTH_FILE.with_name("predictions.jsonl")
LEFT, RIGHT, FAR = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def make_truth(images, vocabulary=EMPTY):
    """``images`` maps a name to rows of (verb, object, subject box, object box[, ignored])."""
    builder = AnnotationBuilder(vocabulary)
    for name, rows in images.items():
        builder.add_image(name, 100, 100)
        for verb, label, subject_box, box, *ignored in rows:
            subject = builder.shared_box("person", subject_box, "subject")
            thing = builder.shared_box(label, box, "object", subject) if label else NO_OBJECT
            builder.add_interaction(subject, thing, verb, any(ignored))
    return builder.build()


def make_predictions(images):
    """``images`` maps a name to rows of (verb, object, subject box, object box, score)."""
    objects, verbs, records = NameTable(["person"]), NameTable(), []
    for name, rows in images.items():
        subjects = 2 * np.arange(len(rows))
        records.append(
            ImagePrediction(
                file_name=name,
                boxes=np.array([(row[2], row[3] or FAR) for row in rows], float).reshape(-1, 4),
                labels=np.array([(0, objects[row[1] or "person"]) for row in rows], int).ravel(),
                box_scores=np.ones(2 * len(rows)),
                subjects=subjects,
                objects=np.where([bool(row[1]) for row in rows], subjects + 1, NO_OBJECT),
                verbs=np.array([verbs[row[0]] for row in rows], int),
                scores=np.array([row[4] for row in rows], float),
            )
        )
    return Predictions.from_images(records, objects.names, verbs.names)


def make_images(folder, *names, size=(200, 100)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(folder / name)
    return folder


def random_rows(seed, most, last, images=12, verbs=3, objects=("cat", "dog", None)):
    """Rows on a coarse grid, so that overlaps of exactly 0.5 and equal overlaps are common."""
    random = np.random.default_rng(seed)

    def box():
        x, width = 10 * random.integers(2), 10 * random.integers(2, 5)
        return int(x), 0, int(x + width), 10

    def row():
        label = objects[random.integers(len(objects))]
        return f"verb{random.integers(verbs)}", label, box(), label and box(), last(random)

    return {f"{n}.jpg": [row() for _ in range(random.integers(most + 1))] for n in range(images)}


def plain_iou(a, b):
    if a is None or b is None:
        return float(a is b)
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def plain_overlap(row, other):
    return min(plain_iou(row[2], other[2]), plain_iou(row[3], other[3]))


def rows_of(annotations):
    """Undo `make_truth`, without the ignored flags."""
    objects, boxes = [*annotations.vocabulary.objects, None], annotations.boxes.tolist()
    boxes = [*map(tuple, boxes), None]
    images = {name: [] for name in annotations.file_names.tolist()}
    for n, image in enumerate(annotations.interaction_images):
        verb = annotations.vocabulary.verbs[annotations.verbs[n]]
        ends = boxes[annotations.subjects[n]], boxes[annotations.objects[n]]
        row = (verb, objects[annotations.object_labels[n]], *ends)
        images[annotations.file_names[image]].append(row)
    return images


def assert_same(one, other):
    assert (one.vocabulary, one.apply_exif) == (other.vocabulary, other.apply_exif)
    for name in ARRAY_FIELDS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)


def read_json(folder, data, **options):
    path = folder / "input.json"
    path.write_text(json.dumps(data))
    return read_annotations(path, **options)


def write_predictions(path, found):
    names = found.object_names, found.verb_names
    path.write_text("".join(prediction_line(found.image(n), *names) for n in found.file_names))
    return path


def official_cases(real_data):
    if not (folder := real_data.parent / "cases").is_dir():
        pytest.skip("the official evaluators' cases are not beside the data")
    return folder
