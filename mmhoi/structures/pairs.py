"""Annotated pairs merged into one pair with several verbs, for training and for recall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.groups import find_leaders

if TYPE_CHECKING:
    from mmhoi.structures.annotations import Annotations


@dataclass(frozen=True, eq=False)
class MergedPairs:
    """P pairs, in image order. Each has the boxes of its first member.

    Attributes:
        subjects: (P,) box indices.
        objects: (P,) box indices, or ``NO_OBJECT``.
        starts: (I + 1,) bounds of each image's pairs.
        pair_of: (T,) the pair of each interaction.
    """

    subjects: np.ndarray
    objects: np.ndarray
    starts: np.ndarray
    pair_of: np.ndarray

    def __len__(self) -> int:
        return len(self.subjects)


def merge_pairs(annotations: "Annotations", iou: float = 0.7) -> MergedPairs:
    """Merge the pairs of one image and the same classes whose two boxes both reach ``iou``."""
    boxes, subjects, objects = annotations.boxes, annotations.subjects, annotations.objects

    def overlap(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.minimum(
            indexed_iou(boxes, subjects[i], boxes, subjects[j]),
            indexed_iou(boxes, objects[i], boxes, objects[j]),
        )

    classes = len(annotations.vocabulary.objects) + 1
    keys = annotations.interaction_images * classes + annotations.labels[subjects]
    leaders = find_leaders(keys * classes + annotations.object_labels + 1, overlap, iou)
    first, pair_of = np.unique(leaders, return_inverse=True)
    starts = np.searchsorted(first, annotations.interaction_starts)
    return MergedPairs(subjects[first], objects[first], starts, pair_of)
