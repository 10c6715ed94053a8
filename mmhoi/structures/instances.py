"""The boxes of one image, wherever they came from, and the pairs that they form."""

from dataclasses import dataclass

import numpy as np

from mmhoi.structures.boxes import box_iou
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


@dataclass(frozen=True, eq=False)
class Instances:
    """N boxes of one image.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in the original pixels.
        labels: (N,) object classes of the model's vocabulary.
        scores: (N,) detection scores.
        features: (N, D) from the detector; D is 0 if the head needs none.
    """

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    features: np.ndarray

    @classmethod
    def from_boxes(
        cls, boxes: np.ndarray, labels: np.ndarray, scores: np.ndarray | None = None
    ) -> "Instances":
        """Return instances without features, and sure ones if no scores are given."""
        scores = np.ones(len(boxes)) if scores is None else scores
        features = np.zeros((len(boxes), 0), np.float32)
        return cls(boxes.astype(np.float32), labels, scores.astype(np.float32), features)


class Pairing:
    """Pairs each subject with every other instance, and with nothing if a verb allows that."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.subjects = np.array(vocabulary.subjects)
        self.acts_alone = any(thing == NO_OBJECT for _, thing in vocabulary.combinations)

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        """Return (P, 2) indices of subject and object, or ``NO_OBJECT``."""
        acts = (labels[:, None] == self.subjects).any(axis=1, keepdims=True)
        pairs = np.argwhere(acts & (self.acts_alone | ~np.eye(len(labels), dtype=bool)))
        pairs[pairs[:, 0] == pairs[:, 1], 1] = NO_OBJECT
        return pairs


def match_pairs(
    found: Instances, pairs: np.ndarray, true: Instances, true_pairs: np.ndarray, iou: float
) -> np.ndarray:
    """Tell which true pairs each pair stands for: both boxes reach ``iou``, in the right class.

    Args:
        pairs: (P, 2) indices of ``found``.
        true_pairs: (T, 2) indices of ``true``.

    Returns:
        (P, T) booleans.
    """
    # The extra row and column are those of NO_OBJECT, which matches only itself.
    same = np.zeros((len(found.boxes) + 1, len(true.boxes) + 1), dtype=bool)
    same[:-1, :-1] = box_iou(found.boxes, true.boxes) >= iou
    same[:-1, :-1] &= found.labels[:, None] == true.labels
    same[NO_OBJECT, NO_OBJECT] = True
    return same[pairs[:, :1], true_pairs[:, 0]] & same[pairs[:, 1:], true_pairs[:, 1]]
