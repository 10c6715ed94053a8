"""Each image's true instances, its pairs, and their labels."""

from typing import NamedTuple

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import box_iou, merge_boxes
from mmhoi.structures.instances import Instances, match_pairs
from mmhoi.structures.pairs import merge_pairs
from mmhoi.structures.vocabulary import NO_OBJECT

MATCH_IOU = 0.5


class Labels(NamedTuple):
    """(P, V) booleans: the true verbs, and those that are neither true nor false."""

    positive: np.ndarray
    ignored: np.ndarray


class Truth:
    """Reads one image at a time from flat arrays, which forked workers share.

    Args:
        verb_count: The model's verbs. Those past it are left out of the labels.
        merge_iou: Boxes of one class that overlap so much become one instance.
    """

    def __init__(self, annotations: Annotations, verb_count: int, merge_iou: float) -> None:
        self.annotations = annotations
        self.verb_count = verb_count
        stand_ins = merge_boxes(annotations, merge_iou)
        self.is_instance = (stand_ins == np.arange(len(stand_ins))) & ~annotations.crowd.astype(
            bool
        )
        merged = merge_pairs(annotations)
        ends = np.stack([merged.subjects, merged.objects], axis=1)[merged.pair_of]
        ends = np.where(ends == NO_OBJECT, NO_OBJECT, stand_ins[ends])
        self.is_instance[ends[ends != NO_OBJECT]] = True
        keys = ends[:, 0] * (len(stand_ins) + 1) + ends[:, 1] + 1
        _, first, self.pair_of = np.unique(keys, return_index=True, return_inverse=True)
        self.pairs = ends[first]  # Box indices, in image order.
        self.pair_starts = np.searchsorted(self.pairs[:, 0], annotations.box_starts)
        _ = annotations.interaction_starts  # Computed before the workers fork.

    def instances(self, image: int) -> Instances:
        """Return the image's true instances."""
        rows = self._instance_rows(image)
        return Instances.from_boxes(self.annotations.boxes[rows], self.annotations.labels[rows])

    def annotated_pairs(self, image: int) -> tuple[np.ndarray, Labels]:
        """Return the (P, 2) merged annotated pairs, as indices of `instances`, and their labels."""
        start, stop = self.pair_starts[image : image + 2]
        ends = self.pairs[start:stop]
        pairs = np.where(
            ends == NO_OBJECT, NO_OBJECT, self._instance_rows(image).searchsorted(ends)
        )
        rows = self._interaction_rows(image)
        return pairs, self._labels(rows, np.arange(start, stop)[:, None] == self.pair_of[rows])

    def assign(self, image: int, found: Instances, pairs: np.ndarray, iou: float) -> Labels:
        """Label any (P, 2) pairs with the verbs of every true pair that they match by ``iou``."""
        annotations, rows = self.annotations, self._interaction_rows(image)
        start, stop = annotations.box_starts[image : image + 2]
        true = Instances.from_boxes(annotations.boxes[start:stop], annotations.labels[start:stop])
        ends = np.stack([annotations.subjects[rows], annotations.objects[rows]], axis=1)
        ends = np.where(ends == NO_OBJECT, NO_OBJECT, ends - start)
        positive, ignored = self._labels(rows, match_pairs(found, pairs, true, ends, iou))
        unlabelled = true.boxes[annotations.unlabelled[start:stop]]
        if len(unlabelled):
            unknown = box_iou(found.boxes, unlabelled).max(axis=1) >= MATCH_IOU
            ignored |= unknown[pairs[:, :1]] & ~positive
        return Labels(positive, ignored)

    def _instance_rows(self, image: int) -> np.ndarray:
        start, stop = self.annotations.box_starts[image : image + 2]
        return start + np.flatnonzero(self.is_instance[start:stop])

    def _interaction_rows(self, image: int) -> slice:
        return slice(*self.annotations.interaction_starts[image : image + 2])

    def _labels(self, rows: slice, matches: np.ndarray) -> Labels:
        """Spread T interactions' verbs over P pairs, given which match which: (P, T)."""
        pairs, matched = np.nonzero(matches)
        verbs, set_aside = self.annotations.verbs[rows], self.annotations.ignored[rows]
        labels = np.zeros((2, len(matches), len(self.annotations.vocabulary.verbs)), dtype=bool)
        labels[set_aside[matched].astype(int), pairs, verbs[matched]] = True
        positive, ignored = labels[:, :, : self.verb_count]
        return Labels(positive, ignored & ~positive)
