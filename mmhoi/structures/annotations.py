"""A dataset's ground truth, held as a few flat arrays that forked workers share."""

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
        ignored: (T,) True for a ground-truth label that a split holds out.
        apply_exif: Whether the boxes refer to the image turned upright by its EXIF tag.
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
        """(I + 1,) offsets of each image's boxes."""
        return np.searchsorted(self.box_images, np.arange(len(self) + 1))

    @cached_property
    def interaction_starts(self) -> np.ndarray:
        """(I + 1,) offsets of each image's interactions."""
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
        interaction_images, interactions = rows_of_groups(self.interaction_starts, images)
        # Each interaction's box indices move with the first box of its image.
        old_first_box = self.box_starts[images[interaction_images]]
        new_first_box = np.searchsorted(box_images, interaction_images)
        arrays = {
            **self._rows(IMAGE_FIELDS, images),
            **self._rows(BOX_FIELDS, boxes),
            **self._rows(INTERACTION_FIELDS, interactions),
            "box_images": box_images,
        }
        return replace(self, **arrays)._shift_box_indices(new_first_box - old_first_box)

    def select_interactions(self, keep: np.ndarray) -> "Annotations":
        """Return every image and box, and the interactions where (T,) ``keep`` is True."""
        return replace(self, **self._rows(INTERACTION_FIELDS, keep))

    def in_vocabulary(self, vocabulary: Vocabulary) -> "Annotations":
        """Re-index the classes by name. Those that ``vocabulary`` lacks are appended to it."""
        joined = vocabulary.extended(self.vocabulary)
        return replace(
            self,
            vocabulary=joined,
            labels=join_names(self.vocabulary.objects, joined.objects)[self.labels],
            verbs=join_names(self.vocabulary.verbs, joined.verbs)[self.verbs],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Annotations"]) -> "Annotations":
        """Concatenate the images of ``parts``, matching their classes by name."""
        exif_settings = {part.apply_exif for part in parts if len(part)} or {parts[0].apply_exif}
        if len(exif_settings) > 1:
            raise InputError("these annotations cannot be pooled: only some apply EXIF rotation")
        vocabulary = reduce(Vocabulary.extended, (part.vocabulary for part in parts))
        shifted_parts = []
        first_image = 0
        first_box = 0
        for part in parts:
            shifted = part._shift_box_indices(first_box)
            shifted = replace(shifted, box_images=part.box_images + first_image)
            shifted_parts.append(shifted.in_vocabulary(vocabulary))
            first_image += len(part)
            first_box += len(part.boxes)
        arrays = {
            name: np.concatenate([getattr(part, name) for part in shifted_parts])
            for name in ARRAY_FIELDS
        }
        return cls(vocabulary, **arrays, apply_exif=exif_settings.pop())

    def _rows(self, fields: Sequence[str], rows: np.ndarray) -> dict[str, Any]:
        return {name: getattr(self, name)[rows] for name in fields}

    def _shift_box_indices(self, shift: np.ndarray | int) -> "Annotations":
        objects = shift_indices(self.objects, shift)
        return replace(self, subjects=self.subjects + shift, objects=objects)
