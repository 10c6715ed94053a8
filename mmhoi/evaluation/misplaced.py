"""Predictions that would score nothing because their boxes are in another convention or scale."""

from collections.abc import Callable

import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.groups import inner_join
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

_IMAGES, _INTERACTIONS = 100, 8  # The sample: so many images, with their best interactions.
_FOUND_ENOUGH = 0.3  # With this share of the true boxes found, the boxes are where they belong.

Mending = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Of (N, 4) boxes and (N, 2) sizes.


def _divided_by(factor: float) -> Mending:
    return lambda boxes, _: boxes / factor


def _from_square(side: int) -> Mending:
    return lambda boxes, sizes: boxes * np.tile(sizes, 2) / side


def _from_short_side(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return boxes * np.maximum(sizes.min(axis=1) / 800, sizes.max(axis=1) / 1333)[:, None]


_MENDINGS: dict[str, Mending] = {
    "x, y, width, height": lambda b, _: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]),
    "y1, x1, y2, x2": lambda b, _: b[:, [1, 0, 3, 2]],
    "scaled to 0-100": _from_square(100),
    "scaled to 0-1000": _from_square(1000),
    **{f"those of a {n} x {n} picture": _from_square(n) for n in (224, 256, 384, 512, 640, 1024)},
    "those of a picture resized to 800 x 1333": _from_short_side,
    **{f"about {k:.2g} times the right size": _divided_by(k) for k in np.geomspace(1 / 8, 8, 85)},
}


def refuse_misplaced_boxes(truth: Annotations, found: Predictions, images: np.ndarray) -> None:
    """Raise an error if few boxes find the truth, and one mistake explains that.

    Args:
        images: (I,) the truth's image of each record.
    """
    records = np.flatnonzero(np.diff(found.interaction_starts))
    if not len(records):
        return
    records = records[:: -(-len(records) // _IMAGES)]
    rows = [_best_boxes(found, record) for record in records.tolist()]
    owners = np.repeat(images[records], list(map(len, rows)))
    boxes, sizes = found.boxes[np.concatenate(rows)], truth.sizes[owners]
    acting = np.setdiff1d(np.append(truth.subjects, truth.objects), NO_OBJECT)
    wanted = acting[np.isin(truth.box_images[acting], owners)]
    blocks = list(inner_join(truth.box_images[wanted], owners))
    true_rows, own_rows = np.hstack([np.empty((2, 0), np.int64), *map(np.stack, blocks)])

    def overlaps(candidates: np.ndarray) -> np.ndarray:
        best = np.zeros(len(wanted))
        np.maximum.at(
            best, true_rows, aligned_iou(truth.boxes[wanted[true_rows]], candidates[own_rows])
        )
        return best

    as_given = int((overlaps(boxes) >= 0.5).sum())
    if as_given >= _FOUND_ENOUGH * len(wanted):
        return
    mended = {name: overlaps(mend(boxes, sizes)) for name, mend in _MENDINGS.items()}
    name = max(mended, key=lambda name: mended[name].sum())
    hits = int((mended[name] >= 0.5).sum())
    # A handful of boxes may fit by chance, but not all of them closely.
    close = len(wanted) > 1 and not as_given and mended[name].min() >= 0.85
    most, many = max(6, len(wanted) / 2, 3 * as_given), max(30, len(wanted) / 5, 5 * as_given)
    if close or hits >= min(most, many):
        raise InputError(
            f"instances.bbox: the boxes seem to be {name}: so read, they find {hits} of "
            f"{len(wanted)} sampled true boxes, not {as_given}. "
            "Give x1, y1, x2, y2 in the original pixels"
        )
    if mistake := find_convention_problem(boxes, sizes):
        raise InputError(f"image {truth.file_names[owners[mistake.row]]}: bbox: {mistake.cause}")


def _best_boxes(found: Predictions, record: int) -> np.ndarray:
    first, last = found.interaction_starts[record : record + 2]
    best = first + np.argsort(-found.scores[first:last])[:_INTERACTIONS]
    return np.setdiff1d(np.append(found.subjects[best], found.objects[best]), NO_OBJECT)
