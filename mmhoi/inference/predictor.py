"""`Predictor`: images and prompts in, interactions out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmhoi.inference.backend import Backend
from mmhoi.inference.prompts import Prompts, make_prompts
from mmhoi.notices import notify
from mmhoi.perception import Perception
from mmhoi.perception.crops import MAX_JUDGED
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.neighbourhoods import is_crowd, join_predictions, neighbourhoods
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT

MIN_TYPED_CROPS = 8  # For typed phrases, in a model that has a limit on crops.


class Predictor:
    """Runs a model on images. It keeps no state, so threads may share one.

    >>> prompts = predictor.prompts(["riding a horse"])
    >>> (prediction,) = predictor([image], prompts)
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.vocabulary = backend.vocabulary

    def prompts(
        self,
        phrases: Sequence[str] | None = None,
        classes: Sequence[str] = (),
        only_these: bool = False,
    ) -> Prompts:
        """Prepare phrases for any number of images. None asks for all that the model knows.

        Args:
            classes: The classes of the boxes that will be given, which the model need not know.
            only_these: No box of any other class will come.
        """
        return make_prompts(self.backend, phrases, classes, only_these)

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
        limits = perception.crops.limits
        if prompts.phrases and limits.max_crops is not None:
            limits = limits._replace(max_crops=max(limits.max_crops, MIN_TYPED_CROPS))
        crops = replace(
            perception.crops,
            vocabulary=prompts.vocabulary,
            limits=limits,
            falls_back_on_subject=prompts.asks_for_more,
        )
        return replace(perception, crops=crops)

    def score(
        self, images: Sequence[np.ndarray], instances: Sequence[Instances], prompts: Prompts
    ) -> list[ImagePrediction]:
        """Pair each image's encoded instances, and score the pairs against the prompts."""
        pairing = Pairing(prompts.vocabulary)
        pairs = [pairing(found.labels) for found in instances]
        if prompts.phrases and self.backend.reads_text:
            asked = self._asked_classes(prompts)
            pairs = [
                own[np.isin(np.append(found.labels, NO_OBJECT)[own[:, 1]], asked)]
                for own, found in zip(pairs, instances, strict=True)
            ]
        if any(map(is_crowd, instances)):
            each = zip(images, instances, pairs, strict=True)
            predictions = [self._score_in_parts(*image, prompts) for image in each]
        else:
            predictions = self.backend.score(images, instances, pairs, prompts.queries)
        both = zip(predictions, instances, strict=True)
        return [self._answer(prediction, found, prompts) for prediction, found in both]

    def _asked_classes(self, prompts: Prompts) -> list[int]:
        """Return those whose pairs some phrases need. Only pairs of one class compete."""
        labels = [label for _, label in prompts.vocabulary.combinations]
        if NO_OBJECT in labels and Pairing(self.vocabulary).acts_alone:
            labels += self.vocabulary.subjects  # A subject alone counts as its own object.
        return labels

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

    def _answer(
        self, found: ImagePrediction, instances: Instances, prompts: Prompts
    ) -> ImagePrediction:
        """Drop the pairs that have no crop, and answer the prompts from the rest.

        A model with ``max_crops`` and nothing typed keeps them, with the prior's scores.
        """
        judged = np.isin(instances.labels, self.vocabulary.subjects)
        crops = self.backend.perception.crops
        if crops is not None and (
            crops.limits.max_crops is None or prompts.phrases or prompts.taught
        ):
            unjudged = instances.features["unjudged"]
            judged &= ~unjudged
            crop_of_pair = instances.features["crop_of_pair"].reshape(len(judged), len(judged))
            objects = np.where(found.objects == NO_OBJECT, found.subjects, found.objects)
            found = found.take(crop_of_pair[found.subjects, objects] >= 0)
            found = replace(found, unjudged=int(unjudged.sum()))
        return prompts.answers(found, instances, np.flatnonzero(judged))


def tell_unjudged(place: str, count: int) -> None:
    """Say how many subjects of an image the model did not look at, if any."""
    if count:
        notify(
            f"{place}: {count} of the subjects were not judged, and lack answers. The model looks "
            f"at {MAX_JUDGED} of them, or at as many crops as its encoder's max_crops"
        )
