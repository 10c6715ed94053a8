"""Detected instances and interactions, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import DTypeLike

from mmhoi.errors import InputError
from mmhoi.structures.groups import starts_of
from mmhoi.structures.image_names import ImageIndex
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, shift_indices

NO_TRACK = -1
NO_FRAME = -1

DEFAULT_THRESHOLD = 0.3
LEAST_SCORE = 1e-6  # A score of 0 or 1 has no odds.


@dataclass(frozen=True, eq=False)
class ImagePrediction:
    """N instances and T interactions of one image or video frame.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in the original pixels.
        labels: (N,) indices of object names.
        box_scores: (N,) detection scores.
        subjects: (T,) instance indices.
        objects: (T,) instance indices, or ``NO_OBJECT``.
        verbs: (T,) indices of verb names.
        scores: (T,) final scores.
        tracks: (N,) track numbers, or ``NO_TRACK``; None where nothing was tracked.
        phrases: (T,) objects: the typed phrase that each answers; None where none was typed.
        unjudged: How many subjects have no answers, as the model could not look at them.
    """

    file_name: str
    boxes: np.ndarray
    labels: np.ndarray
    box_scores: np.ndarray
    subjects: np.ndarray
    objects: np.ndarray
    verbs: np.ndarray
    scores: np.ndarray
    tracks: np.ndarray | None = None
    phrases: np.ndarray | None = None
    unjudged: int = 0

    @property
    def object_labels(self) -> np.ndarray:
        """(T,) the class of each interaction's object, or ``NO_OBJECT``."""
        return np.append(self.labels, NO_OBJECT)[self.objects]

    def best_of_subjects(self, rows: np.ndarray) -> np.ndarray:
        """Return (N,): each instance's best score as the subject of some interactions, or 0."""
        best = np.zeros(len(self.labels))
        np.maximum.at(best, self.subjects[rows], self.scores[rows])
        return best

    def take(self, rows: np.ndarray) -> "ImagePrediction":
        """Return all the instances, and only the interactions of ``rows``."""
        return replace(
            self,
            subjects=self.subjects[rows],
            objects=self.objects[rows],
            verbs=self.verbs[rows],
            scores=self.scores[rows],
            phrases=None if self.phrases is None else self.phrases[rows],
        )


@dataclass(frozen=True, eq=False)
class Predictions:
    """The `ImagePrediction` arrays of I images, end to end, in float64 and int64.

    Attributes:
        object_names: What ``labels`` index.
        verb_names: What ``verbs`` index.
        box_starts: (I + 1,) bounds of each image's instances.
        interaction_starts: (I + 1,) bounds of each image's interactions.
        subjects: (T,) indices of ``boxes``, counted over all images.
        objects: (T,) likewise, or ``NO_OBJECT``.
        frames: (I,) each record's index in its video, or ``NO_FRAME``; None if none has one.
        tracks: None if no instance has a track.
        phrases: None if no interaction has a phrase; else None stands for a missing one.
        sizes: (I, 2) the width and height that a file states, or zeros; None if it states none.
    """

    object_names: tuple[str, ...]
    verb_names: tuple[str, ...]
    file_names: tuple[str, ...]
    box_starts: np.ndarray
    interaction_starts: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    box_scores: np.ndarray
    subjects: np.ndarray
    objects: np.ndarray
    verbs: np.ndarray
    scores: np.ndarray
    frames: np.ndarray | None = None
    tracks: np.ndarray | None = None
    phrases: np.ndarray | None = None
    sizes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.file_names)

    def stated_shape(self, number: int) -> tuple[int, int]:
        """Return the height and width of a record's image, or zeros."""
        width, height = (0, 0) if self.sizes is None else self.sizes[number].tolist()
        return height, width

    @classmethod
    def from_images(
        cls, images: Sequence[ImagePrediction], objects: Sequence[str], verbs: Sequence[str]
    ) -> "Predictions":
        """Join images whose labels index ``objects`` and whose verbs index ``verbs``."""

        def column(name: str, dtype: DTypeLike) -> np.ndarray:
            values = [np.asarray(getattr(image, name), dtype).ravel() for image in images]
            return np.concatenate([np.empty(0, dtype), *values])

        box_starts = starts_of([len(image.labels) for image in images])
        starts = starts_of([len(image.scores) for image in images])
        first_boxes = np.repeat(box_starts[:-1], np.diff(starts))
        return cls(
            object_names=tuple(objects),
            verb_names=tuple(verbs),
            file_names=tuple(str(image.file_name) for image in images),
            box_starts=box_starts,
            interaction_starts=starts,
            boxes=column("boxes", np.float64).reshape(-1, 4),
            labels=column("labels", np.int64),
            box_scores=column("box_scores", np.float64),
            subjects=column("subjects", np.int64) + first_boxes,
            objects=shift_indices(column("objects", np.int64), first_boxes),
            verbs=column("verbs", np.int64),
            scores=column("scores", np.float64),
        )

    def image(self, file_name: str) -> ImagePrediction | None:
        """Return the first record of an image, whose name may have more or fewer folders."""
        found = self._index.find(file_name)
        if len(found) > 1:
            raise InputError(f"image {file_name}: {len(found)} predicted images have this name")
        return self.record(found[0]) if found else None

    def record(self, number: int) -> ImagePrediction:
        """Return the record at a position."""
        boxes = slice(*self.box_starts[number : number + 2])
        rows = slice(*self.interaction_starts[number : number + 2])
        return ImagePrediction(
            file_name=self.file_names[number],
            boxes=self.boxes[boxes],
            labels=self.labels[boxes],
            box_scores=self.box_scores[boxes],
            subjects=self.subjects[rows] - boxes.start,
            objects=shift_indices(self.objects[rows], -boxes.start),
            verbs=self.verbs[rows],
            scores=self.scores[rows],
            tracks=None if self.tracks is None else self.tracks[boxes],
            phrases=None if self.phrases is None else self.phrases[rows],
        )

    def refuse(self, wrong: np.ndarray, rows: str, field: str, problem: str) -> None:
        """Raise an error about the first ``wrong`` row of "instances" or "interactions"."""
        if wrong.any():
            row = wrong.argmax()
            starts = self.box_starts if rows == "instances" else self.interaction_starts
            image = np.searchsorted(starts, row, side="right") - 1
            place = f"image {self.file_names[image]}: {rows}[{row - starts[image]}].{field}"
            raise InputError(f"{place}: {problem}")

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self.file_names)


def confident(
    prediction: ImagePrediction, verbs: Sequence[str], threshold: float | np.ndarray
) -> ImagePrediction:
    """Keep the interactions that reach their threshold, best first, less ``no_interaction``."""
    idle = _idle_verb(tuple(verbs))
    rows = np.flatnonzero((prediction.scores >= threshold) & (prediction.verbs != idle))
    return prediction.take(rows[np.argsort(-prediction.scores[rows], kind="stable")])


@lru_cache(maxsize=8)  # Each frame of a video asks.
def _idle_verb(verbs: tuple[str, ...]) -> int:
    return int(join_names(["no_interaction"], verbs)[0])
