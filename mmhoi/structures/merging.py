"""Boxes and pairs that were annotated several times, merged into one."""

from dataclasses import dataclass, replace

import numpy as np

from mmhoi.structures.annotations import BOX_FIELDS, Annotations
from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.groups import find_leaders
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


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


def merge_pairs(annotations: Annotations, iou: float = 0.7) -> MergedPairs:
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


def merge_boxes(annotations: Annotations, iou: float = 0.7) -> np.ndarray:
    """Return the (B,) index of the box, of its image and class, that each box merges into."""
    boxes, classes = annotations.boxes, len(annotations.vocabulary.objects)
    kinds = 2 * annotations.crowd + annotations.unlabelled
    keys = (annotations.box_images * classes + annotations.labels) * 4 + kinds
    merged_into = find_leaders(keys, lambda i, j: indexed_iou(boxes, i, boxes, j), iou)
    # Two people who hug may share a box, yet they stay two.
    ends = np.stack([annotations.subjects, annotations.objects])
    ends = ends[:, annotations.objects != NO_OBJECT]
    collapsed = ends[:, merged_into[ends[0]] == merged_into[ends[1]]]
    merged_into[collapsed] = collapsed
    return merged_into


def with_boxes_merged(annotations: Annotations) -> Annotations:
    """Return the annotations with one box for each group that `merge_boxes` finds."""
    kept, new_index = np.unique(merge_boxes(annotations), return_inverse=True)
    new_index = np.append(new_index, NO_OBJECT)
    return replace(
        annotations,
        **{name: getattr(annotations, name)[kept] for name in BOX_FIELDS},
        subjects=new_index[annotations.subjects],
        objects=new_index[annotations.objects],
    )


def training_vocabulary(annotations: Annotations) -> Vocabulary:
    """Return the vocabulary, with the counts of the merged pairs as ``train_counts``."""
    classes, size = annotations.classes, len(annotations.vocabulary.combinations)
    counted = ~annotations.ignored & (classes >= 0)
    triplets = np.unique((merge_pairs(annotations).pair_of * size + classes)[counted])
    counts = np.bincount(triplets % max(size, 1), minlength=size)
    return replace(annotations.vocabulary, train_counts=tuple(counts.tolist()))
