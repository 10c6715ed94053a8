"""Predictions in the files that the official evaluators read."""

import pickle
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.hico import has_hico_classes, hico_class_ids, hico_vocabulary
from mmhoi.structures.image_names import coco_id, official_order
from mmhoi.structures.names import join_names

_INCLUSIVE = np.array([0, 0, 1, 1])  # Both evaluators count the last pixel in.
_NO_BOX = [float("nan")] * 4

# The tags and array classes of MATLAB's file format, level 5.
_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX, _COMPRESSED = 1, 5, 6, 9, 14, 15
_CELL_CLASS, _DOUBLE_CLASS = 1, 6


def export_hico(truth: Annotations, found: AlignedPredictions, path: PathLike) -> None:
    """Write ``all_boxes``: a (600, images) cell of (N, 9) rows of human, object and score."""
    if not has_hico_classes(truth.vocabulary):
        raise InputError("the official all_boxes file is for HICO-DET's classes alone")
    classes = np.append(hico_class_ids(truth.vocabulary), -1)[found.classes]
    shape = len(hico_vocabulary().combinations), len(truth)
    columns = np.argsort(official_order(truth.file_names))[found.images]
    cells = (columns * shape[0] + classes)[classes >= 0]  # MATLAB goes down the columns.
    order = np.argsort(cells, kind="stable")
    kept = found.select(np.flatnonzero(classes >= 0)[order])
    boxes = kept.boxes - _INCLUSIVE
    rows = np.column_stack([boxes[kept.subjects], boxes[kept.objects], kept.scores])
    content = b"".join(_cell_elements(cells[order], rows, shape[0] * shape[1]))
    variable = zlib.compress(_matrix(_CELL_CLASS, shape, b"all_boxes", content), level=1)
    header = b"MATLAB 5.0 MAT-file, written by mmhoi".ljust(124) + b"\0\1IM"
    with output_path(path, "export") as scratch:
        scratch.write_bytes(header + struct.pack("<II", _COMPRESSED, len(variable)) + variable)


def _cell_elements(cells: np.ndarray, rows: np.ndarray, count: int) -> Iterator[bytes]:
    """SciPy's writer makes several calls for each of the six million cells, most of them empty."""
    empty, written = _element(_MATRIX, b""), 0
    filled, starts = np.unique(cells, return_index=True)
    bounds = pairwise([*starts.tolist(), len(rows)])
    for cell, (begin, end) in zip(filled.tolist(), bounds, strict=True):
        values = _element(_DOUBLE, rows[begin:end].astype("<f8").tobytes(order="F"))
        yield empty * (cell - written) + _matrix(_DOUBLE_CLASS, (end - begin, 9), b"", values)
        written = cell + 1
    yield empty * (count - written)


def _matrix(kind: int, shape: tuple[int, int], name: bytes, content: bytes) -> bytes:
    flags = _element(_UINT32, struct.pack("<II", kind, 0))
    sides = _element(_INT32, struct.pack("<ii", *shape))
    return _element(_MATRIX, flags + sides + _element(_INT8, name) + content)


def _element(tag: int, data: bytes) -> bytes:
    return struct.pack("<II", tag, len(data)) + data + bytes(-len(data) % 8)


def export_vcoco(truth: Annotations, found: AlignedPredictions, path: PathLike) -> None:
    """Write the official pickle: a list of plain dicts, in which NaN is no detection.

    A dict has room for one object per role, so a person with several takes several dicts.
    """
    image_ids = [coco_id(name) for name in truth.file_names.tolist()]
    blank: dict[str, Any] = {f"{action}_agent": float("nan") for action in VCOCO_ROLES}
    blank |= {verb: [*_NO_BOX, float("nan")] for verb in VCOCO_ROLE_VERBS}
    keys = list(blank)
    fields = join_names(found.vocabulary.verbs, [*VCOCO_ROLES, *VCOCO_ROLE_VERBS])[found.verbs]
    boxes = [*(found.boxes - _INCLUSIVE).tolist(), _NO_BOX]
    records: dict[tuple[int, int], dict[str, Any]] = {}
    used: Counter[tuple[int, int]] = Counter()
    columns = (found.images, found.subjects, found.objects, fields, found.scores)
    for image, subject, thing, field, score in zip(
        *(column[fields >= 0].tolist() for column in columns), strict=True
    ):
        slot = subject, used[subject, field]
        used[subject, field] += 1
        if slot not in records:
            records[slot] = {"image_id": image_ids[image], "person_box": boxes[subject], **blank}
        is_agent = field < len(VCOCO_ROLES)
        records[slot][keys[field]] = score if is_agent else [*boxes[thing], score]
    filler = _filler(truth, image_ids, float(found.scores.min(initial=0)))
    with output_path(path, "export") as scratch:
        # The official code is written for Python 2, whose newest protocol is 2.
        scratch.write_bytes(pickle.dumps([*records.values(), *filler], protocol=2))


def _filler(truth: Annotations, image_ids: list[int], lowest: float) -> list[dict[str, Any]]:
    """Return a last, wrong detection of every class. It changes no AP.

    The official code stops at a class that has no detection on an annotated person.
    """
    people = truth.labels == join_names(["person"], truth.vocabulary.objects)
    score = 2 * min(lowest, 0) - 1
    for person in np.flatnonzero(people & ~truth.unlabelled):
        image, (start, end) = truth.box_images[person], truth.boxes[person].reshape(2, 2)
        box = np.append(0.8 * start + 0.2 * end, 0.2 * start + 0.8 * end)
        others = np.flatnonzero(people & (truth.box_images == image))
        overlaps = aligned_iou(box, truth.boxes[others])
        if others[overlaps.argmax()] == person and overlaps.max() < 0.45:
            record = {"image_id": image_ids[image], "person_box": (box - _INCLUSIVE).tolist()}
            record |= {f"{action}_agent": score for action in VCOCO_ROLES}
            return [record | {verb: [*_NO_BOX, score] for verb in VCOCO_ROLE_VERBS} | {"filler": 1}]
    return []
