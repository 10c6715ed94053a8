"""Predictions in the files that the official evaluators read."""

import pickle
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import Detections
from mmhoi.files import PathLike, atomic_path
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.hico import has_hico_classes, hico_class_ids, hico_vocabulary
from mmhoi.structures.vocabulary import join_names

_INCLUSIVE = np.array([0, 0, 1, 1])  # Both evaluators count the last pixel in.
_NO_BOX = [float("nan")] * 4

# The tags and array classes of MATLAB's file format, level 5.
_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX, _COMPRESSED = 1, 5, 6, 9, 14, 15
_CELL_CLASS, _DOUBLE_CLASS = 1, 6


def export_hico(truth: Annotations, found: Detections, path: PathLike) -> None:
    """Write ``all_boxes``: a (600, images) cell of (N, 9) rows of human, object and score."""
    if not has_hico_classes(truth.vocabulary):
        raise InputError("the official all_boxes file is for HICO-DET's classes alone")
    classes = np.append(hico_class_ids(truth.vocabulary), -1)[found.classes]
    shape = len(hico_vocabulary().combinations), len(truth)
    cells = (found.images * shape[0] + classes)[classes >= 0]  # MATLAB goes down the columns.
    order = np.argsort(cells, kind="stable")
    kept = found.select(np.flatnonzero(classes >= 0)[order])
    boxes = kept.boxes - _INCLUSIVE
    rows = np.column_stack([boxes[kept.subjects], boxes[kept.objects], kept.scores])
    content = b"".join(_cell_elements(cells[order], rows, shape[0] * shape[1]))
    variable = zlib.compress(_matrix(_CELL_CLASS, shape, b"all_boxes", content), level=1)
    header = b"MATLAB 5.0 MAT-file, written by mmhoi".ljust(124) + b"\0\1IM"
    with atomic_path(path) as scratch:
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


def export_vcoco(truth: Annotations, found: Detections, path: PathLike) -> None:
    """Write the official pickle: a list of plain dicts, in which NaN is no detection.

    A dict has room for one object per role, so a person with several takes several dicts.
    """
    image_ids = [_coco_id(name) for name in truth.file_names.tolist()]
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
    with atomic_path(path) as scratch:
        # The official code is written for Python 2, whose newest protocol is 2.
        scratch.write_bytes(pickle.dumps(list(records.values()), protocol=2))


def _coco_id(file_name: str) -> int:
    digits = re.search(r"\d+$", PurePath(file_name).stem)
    if digits is None:
        raise InputError(f"image {file_name}: file_name: does not end in a COCO image id")
    return int(digits.group())
