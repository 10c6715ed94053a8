"""From a batch's scores to each image's interactions."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.predictions import ImagePrediction


def predictions_of(
    samples: Sequence[HOIDataSample], scores: Tensor, allowed: Tensor
) -> list[ImagePrediction]:
    """Return each sample's interactions: those of the (P, V) scores that are allowed."""
    bounds = np.cumsum([len(sample.pairs) for sample in samples])[:-1]
    per_image = (np.split(table.detach().cpu().numpy(), bounds) for table in (scores, allowed))
    return [_prediction(*own) for own in zip(samples, *per_image, strict=True)]


def _prediction(sample: HOIDataSample, scores: np.ndarray, allowed: np.ndarray) -> ImagePrediction:
    pairs, verbs = np.nonzero(allowed)
    return ImagePrediction(
        file_name=sample.file_name,
        boxes=sample.ori_boxes,
        labels=sample.instances.labels,
        box_scores=sample.instances.scores,
        subjects=sample.pairs.indices[pairs, 0],
        objects=sample.pairs.indices[pairs, 1],
        verbs=verbs,
        scores=scores[pairs, verbs],
        tracks=sample.tracks,
    )
