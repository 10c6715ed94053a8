"""A model's predictions, with its boxes and crops kept in the feature cache."""

import argparse
from collections.abc import Sequence

import numpy as np

from mmhoi.hardware import PRECISIONS
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.perception.cache import CachedInstances, FeatureCache
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction

BOOTSTRAP_DRAWS = 200


def add_precision_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")


def predict(
    model: HOIDetector,
    files: Sequence[ImageFile],
    phrases: Sequence[str] | None = None,
    people: Sequence[np.ndarray] | None = None,
) -> list[ImagePrediction]:
    """Return what a `Predictor` would.

    Args:
        people: Each image's (N, 4) boxes of people, in place of all that the detector finds.
    """
    predictor, prompts, cached = encoded(model, files, phrases, people)
    predictions = []
    for index, file in enumerate(files):
        instances, shape = cached[index]
        pixels = file.read() if model.network.backbone else np.empty((*shape, 0))
        predictions += predictor.score([pixels], [instances], prompts)
    return predictions


def encoded(
    model: HOIDetector,
    files: Sequence[ImageFile],
    phrases: Sequence[str] | None,
    people: Sequence[np.ndarray] | None,
) -> tuple[Predictor, Prompts, CachedInstances]:
    """Return all that `predict` needs before it scores."""
    predictor = Predictor(TorchBackend(model))
    prompts = predictor.prompts(phrases, ["person"], only_these=people is not None)
    person = model.vocabulary.subjects[0]
    given = [Instances.from_boxes(own, np.full(len(own), person)) for own in people or ()]
    cache = FeatureCache(predictor.perception(prompts), model.perception_settings, batch_size=1)
    return predictor, prompts, cache.instances(files, given or None)


def resamples(count: int) -> np.ndarray:
    """Return the same (draws, count) bootstrap samples every time, so that models are paired."""
    return np.random.default_rng(0).integers(count, size=(BOOTSTRAP_DRAWS, count))
