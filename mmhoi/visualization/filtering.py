"""The part of a prediction that a person wants to see."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction

DEFAULT_THRESHOLD = 0.3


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
