"""Writing predictions in the formats that the official evaluators read."""

import pickle
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.groups import column_rows
from mmhoi.structures.hico import has_hico_classes, hico_class_ids, hico_vocabulary
from mmhoi.structures.image_names import coco_id, official_order
from mmhoi.structures.names import join_names

_INCLUSIVE = np.array([0, 0, 1, 1])  # Both evaluators take inclusive pixel indices.
_NO_BOX = [float("nan")] * 4

# The tags and array classes of MATLAB's file format, level 5.
_INT8 = 1
_INT32 = 5
_UINT32 = 6
_DOUBLE = 9
_MATRIX = 14
_COMPRESSED = 15
_CELL_CLASS = 1
_DOUBLE_CLASS = 6

_Record = dict[str, object]  # One detection of V-COCO's pickle.


def export_hico(truth: Annotations, detections: AlignedPredictions, path: PathLike) -> None:
    """Write ``all_boxes``: a (600, images) cell of (N, 9) rows of human, object and score."""
    if not has_hico_classes(truth.vocabulary):
        raise InputError("the official all_boxes file is for HICO-DET's classes alone")
    classes = np.append(hico_class_ids(truth.vocabulary), -1)[detections.classes]
    shape = len(hico_vocabulary().combinations), len(truth)
    columns = np.argsort(official_order(truth.file_names))[detections.images]
    cells = (columns * shape[0] + classes)[classes >= 0]  # MATLAB is column-major.
    order = np.argsort(cells, kind="stable")
    kept = detections.select(np.flatnonzero(classes >= 0)[order])
    boxes = kept.boxes - _INCLUSIVE
    rows = np.column_stack([boxes[kept.subjects], boxes[kept.objects], kept.scores])
    content = b"".join(_cell_elements(cells[order], rows, shape[0] * shape[1]))
    variable = zlib.compress(_matrix(_CELL_CLASS, shape, b"all_boxes", content), level=1)
    header = b"MATLAB 5.0 MAT-file, written by mmhoi".ljust(124) + b"\0\1IM"
    with output_path(path, "export") as temporary:
        temporary.write_bytes(header + struct.pack("<II", _COMPRESSED, len(variable)) + variable)


def _cell_elements(cells: np.ndarray, rows: np.ndarray, count: int) -> Iterator[bytes]:
    """Encode the cells. SciPy's writer is too slow for six million cells, most of them empty."""
    empty = _element(_MATRIX, b"")
    written = 0
    filled, starts = np.unique(cells, return_index=True)
    bounds = pairwise([*starts.tolist(), len(rows)])
    for cell, (begin, end) in zip(filled.tolist(), bounds, strict=True):
        values = _element(_DOUBLE, rows[begin:end].astype("<f8").tobytes(order="F"))
        yield empty * (cell - written) + _matrix(_DOUBLE_CLASS, (end - begin, 9), b"", values)
        written = cell + 1
    yield empty * (count - written)


def _matrix(array_class: int, shape: tuple[int, int], name: bytes, content: bytes) -> bytes:
    flags = _element(_UINT32, struct.pack("<II", array_class, 0))
    dimensions = _element(_INT32, struct.pack("<ii", *shape))
    return _element(_MATRIX, flags + dimensions + _element(_INT8, name) + content)


def _element(tag: int, data: bytes) -> bytes:
    return struct.pack("<II", tag, len(data)) + data + bytes(-len(data) % 8)


def export_vcoco(truth: Annotations, detections: AlignedPredictions, path: PathLike) -> None:
    """Write the official pickle: a list of plain dicts, in which NaN is no detection.

    A dict has room for one object per role, so a person with several takes several dicts.
    """
    image_ids = [coco_id(name) for name in truth.file_names.tolist()]
    blank: _Record = {f"{action}_agent": float("nan") for action in VCOCO_ROLES}
    blank |= {verb: [*_NO_BOX, float("nan")] for verb in VCOCO_ROLE_VERBS}
    keys = list(blank)
    fields = join_names(detections.vocabulary.verbs, [*VCOCO_ROLES, *VCOCO_ROLE_VERBS])[
        detections.verbs
    ]
    boxes = [*(detections.boxes - _INCLUSIVE).tolist(), _NO_BOX]
    records: dict[tuple[int, int], _Record] = {}
    used: Counter[tuple[int, int]] = Counter()
    columns = (
        detections.images,
        detections.subjects,
        detections.objects,
        fields,
        detections.scores,
    )
    rows = column_rows(*(column[fields >= 0] for column in columns))
    for image, subject, obj, field, score in rows:
        slot = subject, used[subject, field]
        used[subject, field] += 1
        if slot not in records:
            records[slot] = {"image_id": image_ids[image], "person_box": boxes[subject], **blank}
        is_agent = field < len(VCOCO_ROLES)
        records[slot][keys[field]] = score if is_agent else [*boxes[obj], score]
    filler = _filler(truth, image_ids, float(detections.scores.min(initial=0)))
    with output_path(path, "export") as temporary:
        # The official code is written for Python 2, whose newest protocol is 2.
        temporary.write_bytes(pickle.dumps([*records.values(), *filler], protocol=2))


def _filler(truth: Annotations, image_ids: list[int], lowest: float) -> list[_Record]:
    """Return one lowest-scoring false positive for every class. It changes no AP.

    The official code crashes on a class that has no detection on an annotated person.
    """
    people = truth.labels == join_names(["person"], truth.vocabulary.objects)
    score = 2 * min(lowest, 0) - 1
    for person in np.flatnonzero(people & ~truth.unlabelled):
        image = truth.box_images[person]
        start, end = truth.boxes[person].reshape(2, 2)
        # Shrunk, so that it is closest to this person but does not match.
        box = np.append(0.8 * start + 0.2 * end, 0.2 * start + 0.8 * end)
        others = np.flatnonzero(people & (truth.box_images == image))
        overlaps = aligned_iou(box, truth.boxes[others])
        if others[overlaps.argmax()] == person and overlaps.max() < 0.45:
            record: _Record = {
                "image_id": image_ids[image],
                "person_box": (box - _INCLUSIVE).tolist(),
            }
            record |= {f"{action}_agent": score for action in VCOCO_ROLES}
            record |= {verb: [*_NO_BOX, score] for verb in VCOCO_ROLE_VERBS}
            record["filler"] = 1
            return [record]
    return []
