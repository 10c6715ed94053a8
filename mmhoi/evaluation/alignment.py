"""Aligning predictions with the ground truth: its image indices, its classes and its order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.misplaced import check_box_convention
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import rows_of_groups
from mmhoi.structures.image_names import ImageIndex, match_tool_names
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

_UNKNOWN_CLASS = "{!r} is not a class of the truth (--allow-unknown accepts such names)"


@dataclass(frozen=True, eq=False)
class AlignedPredictions:
    """D predicted interactions, in the order of the truth's images.

    Attributes:
        vocabulary: The truth's, followed by the names that only the predictions have.
        boxes: (B, 4) instances.
        labels: (B + 1,) their classes. The last is ``NO_OBJECT``, so that -1 indexes it.
        images: (D,) indices of the truth's images.
        subjects: (D,) box indices.
        objects: (D,) box indices, or ``NO_OBJECT``.
    """

    vocabulary: Vocabulary
    boxes: np.ndarray
    labels: np.ndarray
    images: np.ndarray
    subjects: np.ndarray
    objects: np.ndarray
    verbs: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def object_labels(self) -> np.ndarray:
        """(D,) object classes, or ``NO_OBJECT``."""
        return self.labels[self.objects]

    @cached_property
    def classes(self) -> np.ndarray:
        """(D,) indices of the truth's combinations, or -1."""
        return self.vocabulary.class_ids(self.verbs, self.object_labels)

    def select(self, rows: np.ndarray) -> "AlignedPredictions":
        """Return these interactions, given by index or by mask."""
        names = ("images", "subjects", "objects", "verbs", "scores")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


def align(truth: Annotations, predictions: Predictions) -> AlignedPredictions:
    """Match images and classes by name, so that the order of the lines does not matter."""
    images = _truth_image_indices(truth, predictions)
    predictions.refuse(np.isnan(predictions.scores), "interactions", "score", "is NaN")
    check_box_convention(truth, predictions, images)
    names = Vocabulary(predictions.object_names, predictions.verb_names, (), ())
    vocabulary = truth.vocabulary.extended(names)
    aligned = AlignedPredictions(
        vocabulary=vocabulary,
        boxes=predictions.boxes,
        labels=np.append(
            join_names(names.objects, vocabulary.objects)[predictions.labels], NO_OBJECT
        ),
        images=np.repeat(images, np.diff(predictions.interaction_starts)),
        subjects=predictions.subjects,
        objects=predictions.objects,
        verbs=join_names(names.verbs, vocabulary.verbs)[predictions.verbs],
        scores=predictions.scores,
    )
    if (np.diff(images) > 0).all():
        return aligned
    _, rows = rows_of_groups(predictions.interaction_starts, np.argsort(images))
    return aligned.select(rows)


def refuse_unknown_verbs(predictions: Predictions, known: Sequence[str]) -> None:
    """Raise an error if an interaction has a verb that is not ``known``."""
    wrong = (join_names(predictions.verb_names, known) < 0)[predictions.verbs]
    if wrong.any():
        name = predictions.verb_names[predictions.verbs[wrong.argmax()]]
        predictions.refuse(wrong, "interactions", "verb", _UNKNOWN_CLASS.format(name))


def refuse_unknown_labels(predictions: Predictions, known: Sequence[str]) -> None:
    """Raise an error if an instance that interacts has a class that is not ``known``."""
    interacts = np.zeros(len(predictions.labels) + 1, bool)
    interacts[predictions.subjects] = True
    interacts[predictions.objects] = True
    wrong = (join_names(predictions.object_names, known) < 0)[predictions.labels] & interacts[:-1]
    if wrong.any():
        name = predictions.object_names[predictions.labels[wrong.argmax()]]
        predictions.refuse(wrong, "instances", "label", _UNKNOWN_CLASS.format(name))


def _truth_image_indices(truth: Annotations, predictions: Predictions) -> np.ndarray:
    """Return the truth's image for each line of predictions. Each must have exactly one."""
    index = ImageIndex(truth.file_names.tolist())
    names = predictions.file_names
    images = index.positions(names)
    unmatched = np.flatnonzero(images < 0)
    if len(unmatched):  # The truth may have a labelling tool's names.
        free = np.setdiff1d(np.arange(len(truth)), images)
        matches = match_tool_names(truth.file_names[free].tolist(), [names[n] for n in unmatched])
        for image, lines in zip(free, matches, strict=True):
            if len(lines) == 1 and not index.find(names[unmatched[lines[0]]]):
                images[unmatched[lines[0]]] = image
    for line in np.flatnonzero(images < 0):
        count = "several images" if index.find(names[line]) else "no image"
        raise InputError(f"image {names[line]}: file_name: the truth has {count} of this name")
    for line in np.flatnonzero(np.bincount(images)[images] > 1):
        raise InputError(f"image {names[line]}: file_name: has more than one line of predictions")
    return images
