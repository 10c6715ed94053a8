"""`Predictor`: images and prompts in, interactions out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmhoi.inference.backend import Backend
from mmhoi.inference.prompts import Prompts, make_prompts
from mmhoi.perception import Perception
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.neighbourhoods import is_crowd, join_predictions, neighbourhoods
from mmhoi.structures.predictions import ImagePrediction

MIN_TYPED_CROPS = 8  # Minimum crops per image for typed phrases.


class Predictor:
    """Runs a model on images. It keeps no state, so threads may share one.

    >>> prompts = predictor.prompts(["riding a horse"])
    >>> (prediction,) = predictor([image], prompts)
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.vocabulary = backend.vocabulary

    def prompts(self, phrases: Sequence[str] | None = None, classes: Sequence[str] = ()) -> Prompts:
        """Prepare phrases for any number of images. None asks for all that the model knows.

        Args:
            classes: The classes of the boxes that will be given, which the model need not know.
        """
        return make_prompts(self.backend, phrases, classes)

    def __call__(
        self,
        images: Sequence[np.ndarray],
        prompts: Prompts | None = None,
        given: Sequence[Instances] | None = None,
    ) -> list[ImagePrediction]:
        """Return the interactions in (H, W, 3) BGR images, with no threshold applied.

        Args:
            given: Each image's boxes, in place of the detector's.
        """
        prompts = prompts or self.prompts()
        instances = self.perception(prompts)(images, given)
        return self.score(images, instances, prompts)

    def perception(self, prompts: Prompts) -> Perception:
        """Return the detector and the encoder, set to crop what the prompts ask for."""
        perception = self.backend.perception
        if perception.crops is None:
            return perception
        crops = replace(perception.crops, vocabulary=prompts.vocabulary)
        if prompts.phrases:
            asked = replace(prompts.vocabulary, combinations=tuple(prompts.asked))
            limits = crops.limits._replace(max_crops=max(crops.limits.max_crops, MIN_TYPED_CROPS))
            crops = replace(crops, vocabulary=asked, limits=limits)
        return replace(perception, crops=crops)

    def score(
        self, images: Sequence[np.ndarray], instances: Sequence[Instances], prompts: Prompts
    ) -> list[ImagePrediction]:
        """Pair each image's encoded instances, and score the pairs against the prompts."""
        pairing = Pairing(prompts.vocabulary)
        pairs = [pairing(found.labels) for found in instances]
        if any(map(is_crowd, instances)):
            each = zip(images, instances, pairs, strict=True)
            predictions = [self._score_in_parts(*image, prompts) for image in each]
        else:
            predictions = self.backend.score(images, instances, pairs, prompts.queries)
        return [prompts.answers(prediction) for prediction in predictions]

    def _score_in_parts(
        self, image: np.ndarray, found: Instances, pairs: np.ndarray, prompts: Prompts
    ) -> ImagePrediction:
        """Score one image; a crowd, one neighbourhood at a time."""

        def score(instances: Instances, own_pairs: np.ndarray) -> ImagePrediction:
            return self.backend.score([image], [instances], [own_pairs], prompts.queries)[0]

        if not is_crowd(found):
            return score(found, pairs)
        parts = neighbourhoods(found, pairs)
        return join_predictions(
            found, ((part, score(part.of(found), part.pairs)) for part in parts)
        )
