"""From a batch's scores to each image's interactions."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction


def predictions_of(
    samples: Sequence[HOIDataSample], scores: Tensor, allowed: Tensor
) -> list[ImagePrediction]:
    """Return each sample's interactions: those of the (P, V) scores that are allowed."""
    bounds = np.cumsum([len(sample.pairs) for sample in samples])[:-1]
    per_image = (np.split(table.detach().cpu().numpy(), bounds) for table in (scores, allowed))
    return [_prediction(*own) for own in zip(samples, *per_image, strict=True)]


def _prediction(sample: HOIDataSample, scores: np.ndarray, allowed: np.ndarray) -> ImagePrediction:
    own = sample.instances
    found = Instances(sample.ori_boxes, own.labels, own.scores, tracks=sample.tracks)
    return found.interacting(sample.pairs.indices, scores, allowed, sample.file_name)
