"""Detecting predictions that would score zero because of their box convention or scale."""

import math
from collections.abc import Callable

import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.groups import inner_join
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

# The check samples this many images, and this many top interactions of each.
_SAMPLE_IMAGES = 100
_SAMPLE_INTERACTIONS = 8
_MIN_RECALL = 0.3  # If this share of the true boxes is matched, the convention is right.

# Takes (N, 4) boxes and (N, 2) image sizes, and returns x1, y1, x2, y2 in the original pixels.
Correction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _divided_by(factor: float) -> Correction:
    return lambda boxes, _: boxes / factor


def _from_square(side: int) -> Correction:
    return lambda boxes, sizes: boxes * np.tile(sizes, 2) / side


def _from_short_side(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return boxes * np.maximum(sizes.min(axis=1) / 800, sizes.max(axis=1) / 1333)[:, None]


_CORRECTIONS: dict[str, Correction] = {
    "x, y, width, height": lambda b, _: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]),
    "y1, x1, y2, x2": lambda b, _: b[:, [1, 0, 3, 2]],
    "scaled to 0-100": _from_square(100),
    "scaled to 0-1000": _from_square(1000),
    **{f"those of a {n} x {n} picture": _from_square(n) for n in (224, 256, 384, 512, 640, 1024)},
    "those of a picture resized to 800 x 1333": _from_short_side,
    **{f"about {k:.2g} times the right size": _divided_by(k) for k in np.geomspace(1 / 8, 8, 85)},
}


def check_box_convention(truth: Annotations, predictions: Predictions, images: np.ndarray) -> None:
    """Raise an error if few boxes match the truth, and a wrong convention explains that.

    Args:
        images: (I,) the truth's image of each record.
    """
    records = np.flatnonzero(np.diff(predictions.interaction_starts))
    if not len(records):
        return
    records = records[:: math.ceil(len(records) / _SAMPLE_IMAGES)]
    rows = [_top_boxes(predictions, record) for record in records.tolist()]
    box_images = np.repeat(images[records], list(map(len, rows)))
    boxes = predictions.boxes[np.concatenate(rows)]
    sizes = truth.sizes[box_images]
    interacting = np.setdiff1d(np.append(truth.subjects, truth.objects), NO_OBJECT)
    true_boxes = interacting[np.isin(truth.box_images[interacting], box_images)]
    blocks = list(inner_join(truth.box_images[true_boxes], box_images))
    true_rows, predicted_rows = np.hstack([np.empty((2, 0), np.int64), *map(np.stack, blocks)])

    def overlaps(candidates: np.ndarray) -> np.ndarray:
        """Return each sampled true box's best IoU with the candidates of its image."""
        iou = aligned_iou(truth.boxes[true_boxes[true_rows]], candidates[predicted_rows])
        best = np.zeros(len(true_boxes))
        np.maximum.at(best, true_rows, iou)
        return best

    hits_as_given = int((overlaps(boxes) >= 0.5).sum())
    if hits_as_given >= _MIN_RECALL * len(true_boxes):
        return
    corrected = {name: overlaps(correct(boxes, sizes)) for name, correct in _CORRECTIONS.items()}
    name = max(corrected, key=lambda name: corrected[name].sum())
    hits = int((corrected[name] >= 0.5).sum())
    # A handful of boxes may fit by chance, but not all of them closely.
    all_fit_closely = len(true_boxes) > 1 and not hits_as_given and corrected[name].min() >= 0.85
    most_fit = hits >= max(6, len(true_boxes) / 2, 3 * hits_as_given)
    many_fit = hits >= max(30, len(true_boxes) / 5, 5 * hits_as_given)
    if all_fit_closely or most_fit or many_fit:
        raise InputError(
            f"instances.bbox: the boxes seem to be {name}: so read, they find {hits} of "
            f"{len(true_boxes)} sampled true boxes, not {hits_as_given}. "
            "Give x1, y1, x2, y2 in the original pixels"
        )
    if problem := find_convention_problem(boxes, sizes):
        raise InputError(
            f"image {truth.file_names[box_images[problem.row]]}: bbox: {problem.cause}"
        )


def _top_boxes(predictions: Predictions, record: int) -> np.ndarray:
    first, last = predictions.interaction_starts[record : record + 2]
    best = first + np.argsort(-predictions.scores[first:last])[:_SAMPLE_INTERACTIONS]
    return np.setdiff1d(np.append(predictions.subjects[best], predictions.objects[best]), NO_OBJECT)
