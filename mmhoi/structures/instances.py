"""The boxes of one image, wherever they came from, and the pairs that they form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


@dataclass(frozen=True, eq=False)
class Instances:
    """N boxes of one image.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in the original pixels.
        labels: (N,) object classes of the model's vocabulary.
        scores: (N,) detection scores.
        features: The encoder's named arrays. ``box`` is (N, D).
        tracks: (N,) track numbers in a video, or -1.
    """

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    tracks: np.ndarray | None = None

    @classmethod
    def from_boxes(
        cls, boxes: np.ndarray, labels: np.ndarray, scores: np.ndarray | None = None
    ) -> "Instances":
        """Return instances without features, and sure ones if no scores are given."""
        scores = np.ones(len(boxes)) if scores is None else scores
        return cls(boxes.astype(np.float32), labels.astype(np.int64), scores.astype(np.float32))

    def take(self, rows: np.ndarray) -> "Instances":
        """Return some of the boxes, without features."""
        tracks = None if self.tracks is None else self.tracks[rows]
        return Instances(self.boxes[rows], self.labels[rows], self.scores[rows], tracks=tracks)

    def interacting(
        self, pairs: np.ndarray, scores: np.ndarray, allowed: np.ndarray, file_name: str = ""
    ) -> ImagePrediction:
        """Return the interactions of (P, 2) pairs: those of the (P, V) scores that are allowed."""
        rows, verbs = np.nonzero(allowed)
        return ImagePrediction(
            file_name=file_name,
            boxes=self.boxes,
            labels=self.labels,
            box_scores=self.scores,
            subjects=pairs[rows, 0],
            objects=pairs[rows, 1],
            verbs=verbs,
            scores=scores[rows, verbs],
            tracks=self.tracks,
        )


def join_instances(parts: Sequence[Instances]) -> Instances:
    """Return the boxes of all parts, without features and tracks."""
    return Instances(
        boxes=np.concatenate([part.boxes for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
    )


class Pairing:
    """Pairs each subject with every other instance, and with nothing if a verb allows that.

    Args:
        acts_alone: Pair each subject with nothing, whatever the verbs allow.
    """

    def __init__(self, vocabulary: Vocabulary, acts_alone: bool = False) -> None:
        self.subjects = np.array(vocabulary.subjects)
        self.acts_alone = acts_alone or any(obj == NO_OBJECT for _, obj in vocabulary.combinations)

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        """Return (P, 2) indices of subject and object, or ``NO_OBJECT``."""
        acts = (labels[:, None] == self.subjects).any(axis=1, keepdims=True)
        pairs = np.argwhere(acts & (self.acts_alone | ~np.eye(len(labels), dtype=bool)))
        pairs[pairs[:, 0] == pairs[:, 1], 1] = NO_OBJECT
        return pairs
