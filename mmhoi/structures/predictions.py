"""Detected instances and interactions, as arrays."""

from dataclasses import dataclass

import numpy as np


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
    """

    file_name: str
    boxes: np.ndarray
    labels: np.ndarray
    box_scores: np.ndarray
    subjects: np.ndarray
    objects: np.ndarray
    verbs: np.ndarray
    scores: np.ndarray
