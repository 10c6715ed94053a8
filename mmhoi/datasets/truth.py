"""Each image's ground-truth instances and pairs, and assigning their labels to any pairs."""

from typing import NamedTuple

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.merging import merge_boxes, merge_pairs
from mmhoi.structures.vocabulary import NO_OBJECT

MATCH_IOU = 0.5


class Labels(NamedTuple):
    """(P, V) booleans: the true verbs, and those that are neither true nor false."""

    positive: np.ndarray
    ignored: np.ndarray

    def ignoring(self, table: np.ndarray, classes: np.ndarray, pairs: np.ndarray) -> "Labels":
        """Also ignore the verbs that an (objects + 1, V) table marks for each pair's object."""
        objects = np.append(classes, NO_OBJECT)[pairs[:, 1]]
        return self._replace(ignored=self.ignored | table[objects])


class GroundTruth:
    """Reads one image at a time from flat arrays, which forked workers share.

    Args:
        num_verbs: The number of the model's verbs. Any further verbs are left out of the labels.
        merge_iou: Boxes of one class with at least this IoU become one instance.

    Attributes:
        pairs: (P, 2) box indices of all images' annotated pairs, in image order.
        pair_of: (T,) the pair of each interaction.
        is_instance: (B,) False for a merged box, and for a crowd that nobody interacts with.
    """

    def __init__(self, annotations: Annotations, num_verbs: int, merge_iou: float) -> None:
        self.annotations = annotations
        self.num_verbs = num_verbs
        merged_into = merge_boxes(annotations, merge_iou)
        self.pairs, self.pair_of = _annotated_pairs(annotations, merged_into)
        self.pair_starts = np.searchsorted(self.pairs[:, 0], annotations.box_starts)
        self.interaction_starts = annotations.interaction_starts
        is_kept = merged_into == np.arange(len(merged_into))
        self.is_instance = is_kept & ~annotations.crowd.astype(bool)
        self.is_instance[self.pairs[self.pairs != NO_OBJECT]] = True

    def instances(self, image: int) -> Instances:
        """Return the image's true instances."""
        return self._as_instances(self._instance_rows(image))

    def annotated_pairs(self, image: int) -> tuple[np.ndarray, Labels]:
        """Return the (P, 2) merged annotated pairs, as indices of `instances`, and their labels."""
        image_pairs = np.arange(*self.pair_starts[image : image + 2])
        rows = self._interaction_rows(image)
        pairs = _to_image_indices(self.pairs[image_pairs], self._instance_rows(image))
        return pairs, self._labels(rows, image_pairs[:, None] == self.pair_of[rows])

    def as_annotated(self, image: int) -> tuple[Instances, np.ndarray, Labels]:
        """Return all boxes, and each interaction's (T, 2) pair and its label. Nothing is merged."""
        annotations = self.annotations
        rows = self._interaction_rows(image)
        boxes = np.arange(*annotations.box_starts[image : image + 2])
        pairs = np.stack([annotations.subjects[rows], annotations.objects[rows]], axis=1)
        labels = self._labels(rows, np.eye(len(pairs), dtype=bool))
        return self._as_instances(boxes), _to_image_indices(pairs, boxes), labels

    def assign(self, image: int, instances: Instances, pairs: np.ndarray, iou: float) -> Labels:
        """Label any (P, 2) pairs with the verbs of every true pair that they match by ``iou``."""
        annotations = self.annotations
        rows = self._interaction_rows(image)
        boxes = np.arange(*annotations.box_starts[image : image + 2])
        true = self._as_instances(boxes)
        true_pairs = np.stack([annotations.subjects[rows], annotations.objects[rows]], axis=1)
        true_pairs = _to_image_indices(true_pairs, boxes)
        same_class = instances.labels[:, None] == true.labels
        matches = overlapping_pairs(instances.boxes, pairs, true.boxes, true_pairs, iou, same_class)
        positive, ignored = self._labels(rows, matches)
        unlabelled = true.boxes[annotations.unlabelled[boxes]]
        if len(unlabelled):  # These subjects were not annotated, so they have no negative labels.
            unknown = box_iou(instances.boxes, unlabelled).max(axis=1) >= MATCH_IOU
            ignored |= unknown[pairs[:, :1]] & ~positive
        return Labels(positive, ignored)

    def _as_instances(self, rows: np.ndarray) -> Instances:
        return Instances.from_boxes(self.annotations.boxes[rows], self.annotations.labels[rows])

    def _instance_rows(self, image: int) -> np.ndarray:
        start, stop = self.annotations.box_starts[image : image + 2]
        return start + np.flatnonzero(self.is_instance[start:stop])

    def _interaction_rows(self, image: int) -> slice:
        return slice(*self.interaction_starts[image : image + 2])

    def _labels(self, rows: slice, matches: np.ndarray) -> Labels:
        """Give each of P pairs the verbs of the T interactions that it (P, T) ``matches``."""
        pairs, interactions = np.nonzero(matches)
        verbs = self.annotations.verbs[rows][interactions]
        is_ignored = self.annotations.ignored[rows][interactions]
        shape = len(matches), len(self.annotations.vocabulary.verbs)
        positive = np.zeros(shape, bool)
        ignored = np.zeros(shape, bool)
        positive[pairs[~is_ignored], verbs[~is_ignored]] = True
        ignored[pairs[is_ignored], verbs[is_ignored]] = True
        known = slice(self.num_verbs)
        return Labels(positive[:, known], (ignored & ~positive)[:, known])


def _annotated_pairs(
    annotations: Annotations, merged_into: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct (P, 2) pairs of merged boxes, and the (T,) pair of each interaction."""
    merged = merge_pairs(annotations)
    pairs = np.stack([merged.subjects, merged.objects], axis=1)[merged.pair_of]
    pairs = np.where(pairs == NO_OBJECT, NO_OBJECT, merged_into[pairs])
    keys = pairs[:, 0] * (len(merged_into) + 1) + pairs[:, 1] + 1
    _, first, pair_of = np.unique(keys, return_index=True, return_inverse=True)
    return pairs[first], pair_of


def _to_image_indices(pairs: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Turn (P, 2) indices of all boxes into positions among one image's sorted ``boxes``."""
    return np.where(pairs == NO_OBJECT, NO_OBJECT, boxes.searchsorted(pairs))


def overlapping_pairs(
    boxes: np.ndarray,
    pairs: np.ndarray,
    true_boxes: np.ndarray,
    true_pairs: np.ndarray,
    iou: float,
    may_match: np.ndarray | bool = True,
) -> np.ndarray:
    """Return (P, T) booleans: both boxes match a true pair's by ``iou``.

    Args:
        pairs: (P, 2) indices of the N ``boxes``.
        true_pairs: (T, 2) indices of the M ``true_boxes``.
        may_match: (N, M) which boxes may match at all.
    """
    # The extra row and column are those of NO_OBJECT, which matches only itself.
    same = np.zeros((len(boxes) + 1, len(true_boxes) + 1), dtype=bool)
    same[:-1, :-1] = (box_iou(boxes, true_boxes) >= iou) & may_match
    same[NO_OBJECT, NO_OBJECT] = True
    return same[pairs[:, :1], true_pairs[:, 0]] & same[pairs[:, 1:], true_pairs[:, 1]]
