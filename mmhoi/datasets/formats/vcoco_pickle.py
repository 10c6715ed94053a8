"""The input of V-COCO's official evaluator: a pickled list with a dict for each detection."""

from pathlib import Path
from typing import Any

import numpy as np

from mmhoi.datasets.formats.parsing import LeftOut, reading, typed
from mmhoi.datasets.formats.plain_pickle import load_plain_pickle
from mmhoi.datasets.formats.predictions import PairRows, predictions_of_pairs
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.image_order import coco_id
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.vocabularies.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES

_KEYS = (*(f"{action}_agent" for action in VCOCO_ROLES), *VCOCO_ROLE_VERBS)
_INCLUSIVE = (0, 0, 1, 1)


def read_vcoco_pickle(path: Path, truth: Annotations, left_out: LeftOut) -> Predictions:
    """Read the file as data. It names no object's class, so each is an "object"."""
    with reading(path):
        records = typed(load_plain_pickle(path), list[Any], "is not a list of detections")
        if not all(isinstance(r, dict) and "image_id" in r and "person_box" in r for r in records):
            raise InputError("is not V-COCO's list of dicts with image_id and person_box")
        records = [record for record in records if "filler" not in record]
        unknown = set().union(*records) - {*_KEYS, "image_id", "person_box"}
        left_out["keys that are no action or role of V-COCO"] += len(unknown)
        images = _images([record["image_id"] for record in records], truth)
        people = _table([record["person_box"] for record in records], 4, "person_box")
        columns = [_detections(records, verb) for verb in range(len(_KEYS))]
    owners, verbs, values = map(np.concatenate, zip(*columns, strict=True))
    boxes = values[:, :4]
    unseen = np.isnan(boxes).all(axis=1) | ~boxes.any(axis=1)  # The official code takes both.
    pairs = PairRows(
        images=images[owners],
        subject_boxes=people[owners] + _INCLUSIVE,
        object_boxes=boxes + _INCLUSIVE,
        labels=np.where(unseen, NO_OBJECT, 1),
        verbs=verbs,
        scores=values[:, 4],
    )
    names = ("person", "object"), (*VCOCO_ROLES, *VCOCO_ROLE_VERBS)
    return predictions_of_pairs(pairs, truth, *names, path)


def _images(ids: list[Any], truth: Annotations) -> np.ndarray:
    index = {coco_id(name): n for n, name in enumerate(truth.file_names.tolist())}
    numbers = typed([n[0] if isinstance(n, list) and n else n for n in ids], list[int], "image_id")
    for number in sorted(set(numbers) - set(index)):
        raise InputError(f"image_id {number}: the truth has no image of this number")
    return np.array([index[number] for number in numbers], np.int64)


def _detections(records: list[dict[str, Any]], verb: int) -> tuple[np.ndarray, ...]:
    """Return the record, the verb and the box and score of each. A NaN score is no detection."""
    key, is_agent = _KEYS[verb], verb < len(VCOCO_ROLES)
    owners = np.array([n for n, record in enumerate(records) if key in record], np.int64)
    values = _table([records[n][key] for n in owners.tolist()], 1 if is_agent else 5, key)
    values = np.pad(values, ((0, 0), (4 * is_agent, 0)))
    kept = ~np.isnan(values[:, 4])
    return owners[kept], np.full(kept.sum(), verb), values[kept]


def _table(values: list[Any], width: int, field: str) -> np.ndarray:
    try:
        return np.array(values, float).reshape(len(values), width)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{field}: is not {width} number(s) in every record") from None
