"""Boxes and pairs that were annotated several times, merged into one."""

from dataclasses import dataclass, replace

import numpy as np

from mmhoi.structures.annotations import BOX_FIELDS, Annotations
from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.groups import cluster_greedily
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


@dataclass(frozen=True, eq=False)
class MergedPairs:
    """P pairs, in image order. Each has the boxes of its first member.

    Attributes:
        subjects: (P,) box indices.
        objects: (P,) box indices, or ``NO_OBJECT``.
        starts: (I + 1,) offsets of each image's pairs.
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
    boxes = annotations.boxes
    subjects = annotations.subjects
    objects = annotations.objects

    def overlap(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.minimum(
            indexed_iou(boxes, subjects[i], boxes, subjects[j]),
            indexed_iou(boxes, objects[i], boxes, objects[j]),
        )

    # One key for each image, subject class and object class. The + 1 is for NO_OBJECT.
    num_classes = len(annotations.vocabulary.objects) + 1
    keys = annotations.interaction_images * num_classes + annotations.labels[subjects]
    keys = keys * num_classes + annotations.object_labels + 1
    first, pair_of = np.unique(cluster_greedily(keys, overlap, iou), return_inverse=True)
    starts = np.searchsorted(first, annotations.interaction_starts)
    return MergedPairs(subjects[first], objects[first], starts, pair_of)


def merge_boxes(annotations: Annotations, iou: float = 0.7) -> np.ndarray:
    """Return the (B,) index of the box, of its image and class, that each box merges into."""
    boxes = annotations.boxes
    num_classes = len(annotations.vocabulary.objects)
    flags = 2 * annotations.crowd + annotations.unlabelled
    keys = (annotations.box_images * num_classes + annotations.labels) * 4 + flags
    merged_into = cluster_greedily(keys, lambda i, j: indexed_iou(boxes, i, boxes, j), iou)
    # Never merge a subject with its own object: two people who hug may have the same box.
    pairs = np.stack([annotations.subjects, annotations.objects])
    pairs = pairs[:, annotations.objects != NO_OBJECT]
    collapsed = pairs[:, merged_into[pairs[0]] == merged_into[pairs[1]]]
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
    classes = annotations.classes
    num_classes = len(annotations.vocabulary.combinations)
    counted = ~annotations.ignored & (classes >= 0)
    keys = merge_pairs(annotations).pair_of * num_classes + classes
    triplets = np.unique(keys[counted])
    counts = np.bincount(triplets % max(num_classes, 1), minlength=num_classes)
    return replace(annotations.vocabulary, train_counts=tuple(counts.tolist()))
