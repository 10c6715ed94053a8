"""A dataset's truth, held as a few flat arrays that forked workers share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.groups import rows_of_groups
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary, shift_indices

IMAGE_FIELDS = ("file_names", "sizes")
BOX_FIELDS = ("boxes", "labels", "box_images", "crowd", "unlabelled")
INTERACTION_FIELDS = ("subjects", "objects", "verbs", "ignored")
ARRAY_FIELDS = IMAGE_FIELDS + BOX_FIELDS + INTERACTION_FIELDS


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

    @cached_property
    def classes(self) -> np.ndarray:
        """(T,) indices of ``vocabulary.combinations``."""
        return self.vocabulary.class_ids(self.verbs, self.object_labels)

    def select(self, image_indices: Sequence[int] | np.ndarray) -> "Annotations":
        """Return these images, in this order. A mask works too."""
        wanted = np.asarray(image_indices)
        images = np.arange(len(self))[wanted if wanted.size else slice(0)]
        box_images, boxes = rows_of_groups(self.box_starts, images)
        owners, interactions = rows_of_groups(self.interaction_starts, images)
        shifts = np.searchsorted(box_images, owners) - self.box_starts[images[owners]]
        arrays = {
            **self._rows(IMAGE_FIELDS, images),
            **self._rows(BOX_FIELDS, boxes),
            **self._rows(INTERACTION_FIELDS, interactions),
            "box_images": box_images,
        }
        return replace(self, **arrays)._shift_boxes(shifts)

    def select_interactions(self, keep: np.ndarray) -> "Annotations":
        """Return every image and box, and the interactions where (T,) ``keep`` is True."""
        return replace(self, **self._rows(INTERACTION_FIELDS, keep))

    def in_vocabulary(self, vocabulary: Vocabulary) -> "Annotations":
        """Re-index by name. What ``vocabulary`` lacks is appended after its own classes."""
        joined = vocabulary.extended(self.vocabulary)
        return replace(
            self,
            vocabulary=joined,
            labels=join_names(self.vocabulary.objects, joined.objects)[self.labels],
            verbs=join_names(self.vocabulary.verbs, joined.verbs)[self.verbs],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Annotations"]) -> "Annotations":
        """Pool the images of ``parts``, with their classes joined by name."""
        conventions = {part.apply_exif for part in parts if len(part)} or {parts[0].apply_exif}
        if len(conventions) > 1:
            raise InputError("these annotations cannot be pooled: only some apply EXIF rotation")
        vocabulary = reduce(Vocabulary.extended, (part.vocabulary for part in parts))
        moved, images, boxes = [], 0, 0
        for part in parts:
            shifted = replace(part._shift_boxes(boxes), box_images=part.box_images + images)
            moved.append(shifted.in_vocabulary(vocabulary))
            images, boxes = images + len(part), boxes + len(part.boxes)
        arrays = {name: np.concatenate([getattr(p, name) for p in moved]) for name in ARRAY_FIELDS}
        return cls(vocabulary, **arrays, apply_exif=conventions.pop())

    def _rows(self, fields: Sequence[str], rows: np.ndarray) -> dict[str, Any]:
        return {name: getattr(self, name)[rows] for name in fields}

    def _shift_boxes(self, shift: np.ndarray | int) -> "Annotations":
        objects = shift_indices(self.objects, shift)
        return replace(self, subjects=self.subjects + shift, objects=objects)
