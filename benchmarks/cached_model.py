"""A model's predictions, with its boxes and crops kept in the feature cache."""

from collections.abc import Sequence

import numpy as np
import torch

from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.perception.cache import FeatureCache
from mmhoi.structures.data_sample import collate
from mmhoi.structures.predictions import ImagePrediction

BOOTSTRAP_DRAWS = 200


@torch.no_grad()
def predict(model: HOIDetector, pictures: Sequence[ImageFile]) -> list[ImagePrediction]:
    """Return what `HOIDetector.detect` would."""
    cached = FeatureCache(model.perception, model.perception_settings, 1).instances(pictures)
    predictions = []
    for index, picture in enumerate(pictures):
        instances, shape = cached[index]
        pixels = picture.read() if model.network.backbone else np.empty((*shape, 0))
        (sample,) = model.test_step(collate([model.prepare(pixels, instances)]))
        predictions.append(sample.prediction)
    return predictions


def resamples(count: int) -> np.ndarray:
    """Return the same (draws, count) bootstrap samples every time, so that models are paired."""
    return np.random.default_rng(0).integers(count, size=(BOOTSTRAP_DRAWS, count))
