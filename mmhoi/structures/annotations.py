"""A dataset's truth, held as a few flat arrays that forked workers share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


@dataclass(frozen=True, eq=False)
class Annotations:
    """I images, B boxes and T interactions. Boxes and interactions are in image order.

    Attributes:
        file_names: (I,) strings.
        sizes: (I, 2) width and height, 0 where the layout gives none.
        boxes: (B, 4) continuous, 0-based x1, y1, x2, y2, as float64.
        labels: (B,) indices of ``vocabulary.objects``.
        box_images: (B,) image indices.
        crowd: (B,) COCO's ``iscrowd``.
        unlabelled: (B,) True for a subject whose interactions nobody annotated.
        subjects: (T,) box indices.
        objects: (T,) box indices, or ``NO_OBJECT``.
        verbs: (T,) indices of ``vocabulary.verbs``.
        ignored: (T,) True for a true label that a split has set aside.
        apply_exif: Whether the boxes refer to the picture turned upright by its EXIF tag.
    """

    vocabulary: Vocabulary
    file_names: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    box_images: np.ndarray
    crowd: np.ndarray
    unlabelled: np.ndarray
    subjects: np.ndarray
    objects: np.ndarray
    verbs: np.ndarray
    ignored: np.ndarray
    apply_exif: bool = True

    def __len__(self) -> int:
        return len(self.file_names)

    @cached_property
    def interaction_images(self) -> np.ndarray:
        """(T,) image indices."""
        return self.box_images[self.subjects]

    @cached_property
    def object_labels(self) -> np.ndarray:
        """(T,) object classes, or ``NO_OBJECT``."""
        return np.where(self.objects == NO_OBJECT, NO_OBJECT, self.labels[self.objects])

    @cached_property
    def box_starts(self) -> np.ndarray:
        """(I + 1,) bounds of each image's boxes."""
        return np.searchsorted(self.box_images, np.arange(len(self) + 1))

    @cached_property
    def interaction_starts(self) -> np.ndarray:
        """(I + 1,) bounds of each image's interactions."""
        return np.searchsorted(self.interaction_images, np.arange(len(self) + 1))
