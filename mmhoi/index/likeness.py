"""Searching by example: how much each subject is like the main one of an image."""

from dataclasses import replace

import numpy as np

from mmhoi.errors import InputError
from mmhoi.index.estimates import Probe
from mmhoi.index.store import Manifest
from mmhoi.inference.predictor import Predictor
from mmhoi.io.frames import read_still
from mmhoi.io.sources import Input, list_sources
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import pair_embeddings
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.teaching.teacher import main_subject

VERB = "look_alike"


class Likeness:
    """The mean cosine of two subjects' views, from 0 to 1."""

    def __init__(self, predictor: Predictor, example: Input, manifest: Manifest) -> None:
        sources = list_sources([example])
        if len(sources) > 1 or sources[0].is_video:
            raise InputError("like takes one image, and no folder or video")
        (source,) = sources
        self.vocabulary = replace(
            predictor.vocabulary, verbs=(VERB,), combinations=((0, NO_OBJECT),), train_counts=None
        )
        self.phrase = f"like {source.name}"
        perception = predictor.backend.perception
        assert perception.crops is not None
        perception = replace(
            perception, crops=replace(perception.crops, vocabulary=self.vocabulary)
        )
        image = read_still(source, perception.applies_colour_profiles)
        (found,) = perception.find([image])
        subject = main_subject(found.instances, self.vocabulary.subjects)
        if subject is None:
            raise InputError(f"{source.name}: nobody was found in it, so nobody can be like them")
        pair = np.array([[subject, subject]])
        (embedding,) = pair_embeddings(perception.encode(image, found, only=pair), *pair.T)
        self.embedding = embedding / manifest.views
        self.vector = np.pad(self.embedding, (0, manifest.vector_width - len(embedding)))

    def probes(self) -> list[Probe]:
        """Return where the likest subjects lie."""
        return [Probe(NO_OBJECT, self.vector)]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Return the likeness of (R, W) stored vectors."""
        return vectors @ self.vector

    def answers(self, instances: Instances) -> ImagePrediction:
        """Return the likeness of each subject that was looked at."""
        scores = self._of_instances(instances)
        subjects = np.flatnonzero(scores)
        pairs = np.column_stack([subjects, np.full(len(subjects), NO_OBJECT)])
        found = instances.interacting(pairs, scores[subjects, None], np.ones((len(pairs), 1), bool))
        return replace(found, phrases=np.full(len(pairs), self.phrase, object))

    def weigh(self, found: ImagePrediction, instances: Instances) -> ImagePrediction:
        """Multiply the scores of a phrase's answers by their subjects' likeness."""
        return replace(found, scores=found.scores * self._of_instances(instances)[found.subjects])

    def _of_instances(self, instances: Instances) -> np.ndarray:
        count = len(instances.labels)
        seen = np.flatnonzero(instances.features["view_of_pair"][:: count + 1] >= 0)
        scores = np.zeros(count, np.float32)
        scores[seen] = (pair_embeddings(instances, seen, seen) @ self.embedding).clip(0, 1)
        return scores
