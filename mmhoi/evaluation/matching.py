"""Matching each detection with the true pair that it overlaps most."""

import numpy as np

from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.groups import Overlap, inner_join

MIN_OVERLAP = 0.5
NO_MATCH = -1


def best_match(
    keys: np.ndarray, true_keys: np.ndarray, overlap: Overlap, min_overlap: float = MIN_OVERLAP
) -> np.ndarray:
    """Return, for each of ``keys``, the true row of that key with the highest overlap.

    The first of equal rows wins. Below ``least`` the result is ``NO_MATCH``.
    """
    matches = np.full(len(keys), NO_MATCH)
    for rows, true_rows in inner_join(keys, true_keys):
        overlaps = overlap(rows, true_rows)
        near = np.flatnonzero(overlaps >= min_overlap)
        rows = rows[near]
        true_rows = true_rows[near]
        overlaps = overlaps[near]
        # The candidates of one row are adjacent, so take the first maximum of each run.
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        highest = np.maximum.reduceat(overlaps, starts)
        best = np.flatnonzero(overlaps == np.repeat(highest, np.diff(starts, append=len(rows))))
        first = best[np.diff(rows[best], prepend=-1) > 0]
        matches[rows[first]] = true_rows[first]
    return matches


def pair_overlap(detections: AlignedPredictions, truth: Annotations) -> Overlap:
    """Return the smaller of the subject IoU and the object IoU, as a function of index pairs.

    Below ``MIN_OVERLAP`` it is only an upper bound: the second IoU is then not needed.
    """

    def overlap(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        result = indexed_iou(
            detections.boxes, detections.objects[rows], truth.boxes, truth.objects[true_rows]
        )
        near = np.flatnonzero(result >= MIN_OVERLAP)
        subjects = detections.subjects[rows[near]]
        true_subjects = truth.subjects[true_rows[near]]
        subject_iou = indexed_iou(detections.boxes, subjects, truth.boxes, true_subjects)
        result[near] = np.minimum(result[near], subject_iou)
        return result

    return overlap


def match_pairs(
    detections: AlignedPredictions,
    classes: np.ndarray,
    truth: Annotations,
    true_classes: np.ndarray,
) -> np.ndarray:
    """Return each detection's best true interaction of the same image and class (-1 or more)."""
    keys, true_keys = pair_keys(detections, classes, truth, true_classes)
    return best_match(keys, true_keys, pair_overlap(detections, truth))


def pair_keys(
    detections: AlignedPredictions,
    classes: np.ndarray,
    truth: Annotations,
    true_classes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a number for each detection and each true pair, equal for one image and class."""
    stride = max(classes.max(initial=0), true_classes.max(initial=0)) + 2
    return detections.images * stride + classes, truth.interaction_images * stride + true_classes
