"""The vectors that an index stores, and those that it is searched with.

Their product estimates a pair's logit. That only picks the images which the model then scores.
A stored vector is the pair's embedding; then its *offset*, the logit of a phrase that says
nothing; and then the logit of each of the model's own verbs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mmhoi.errors import InputError
from mmhoi.index.rows import Frame
from mmhoi.index.store import Manifest
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.models import HOIDetector
from mmhoi.models.heads import query_scores
from mmhoi.models.heads.queries import Kind
from mmhoi.perception.views import VIEWS
from mmhoi.structures.actions import Action
from mmhoi.structures.lessons import logits_of, pair_embeddings
from mmhoi.structures.names import join_names
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT

# A logit is stored as its height over the floor, in units that make it as large as the rest.
LOGIT_FLOOR = -10.0
LOGIT_UNIT = 32.0
LEAST_LOGIT, LEAST_OFFSET = -4.0, -7.0  # A pair that reaches neither is not stored.
HALF_SHARE = 0.6  # That of a subject's better half against the context, for a usual subject.
LEAST_SIMILARITY = 0.2  # Of an own verb that is searched in place of a typed one.


def manifest_of(model: HOIDetector, source: object) -> Manifest:
    """Return the manifest of the indexes that a model makes."""
    encoder = model.encoder
    if encoder is None or not model.network.head.reads_text:
        raise InputError(f"{source}: an index needs a model that reads crops, as the default does")
    return Manifest(
        encoder=encoder.fingerprint(),
        views=VIEWS if encoder.pools_patches else 1,
        channels=encoder.channels["crop"],
        objects=model.vocabulary.objects,
        verbs=model.vocabulary.verbs,
    )


def check_encoder(own: Manifest, stored: Manifest, folder: object) -> None:
    """Refuse a model whose embeddings are not those of an index."""
    ours, theirs = (
        f"{one.encoder} ({one.views} x {one.channels} numbers a pair)" for one in (own, stored)
    )
    if ours != theirs:
        raise InputError(
            f"{folder}: was made with the encoder {theirs}, and this model has {ours}. Name the "
            "model that made it, or one taught from that, or index again into a new folder"
        )


class VectorMaker:
    """Gives the vectors of encoded frames.

    Attributes:
        perception: Embeds all that any phrase may need.
    """

    def __init__(self, predictor: Predictor, manifest: Manifest) -> None:
        self.predictor = predictor
        self.manifest = manifest
        vocabulary = predictor.vocabulary
        labels = [NO_OBJECT, *range(len(vocabulary.objects))]
        everything = replace(vocabulary, combinations=tuple((0, label) for label in labels))
        _, queries = predictor.backend.columns({Action("do_something"): ""}, vocabulary.objects)
        assert queries is not None
        first = [0] * len(labels)
        says_nothing = queries._replace(
            labels=queries.labels.new_tensor(labels),
            texts=queries.neutral.expand(len(labels), 3, -1),
            rivals=queries.rivals[first],
            similar=queries.similar[first],
            similarity=queries.similarity[first],
            kinds=queries.kinds.new_tensor([Kind.SUBJECT, *[Kind.NEW_VERB] * len(labels[1:])]),
            has_modifiers=queries.has_modifiers[first],
            keeps_own=True,
        )
        self.prompts = Prompts(everything, queries=says_nothing)
        typed = replace(self.prompts, phrases=[Phrase("", "", None)])
        self.perception = predictor.perception(typed)

    def __call__(self, frames: Sequence[Frame]) -> list[pa.Table]:
        """Return the rows of each frame's pairs."""
        instances = [frame.instances for frame in frames]
        scored = self.predictor.score([frame.blank for frame in frames], instances, self.prompts)
        both = zip(frames, scored, strict=True)
        return [self._rows(frame, self._vectors(frame, found)) for frame, found in both]

    def _rows(self, frame: Frame, vectors: np.ndarray) -> pa.Table:
        """Leave out the pairs that no phrase would find, which are most."""
        logits = vectors[:, self.manifest.embedding_width :] * LOGIT_UNIT + LOGIT_FLOOR
        is_likely = (logits[:, 0] > LEAST_OFFSET) | (logits[:, 1:].max(axis=1) > LEAST_LOGIT)
        subjects, objects = frame.pairs.T
        return frame.pair_rows(vectors).filter(is_likely | (subjects == objects))

    def _vectors(self, frame: Frame, found: ImagePrediction) -> np.ndarray:
        subjects, objects = frame.pairs.T
        width = self.manifest.embedding_width
        vectors = np.zeros((len(subjects), self.manifest.vector_width), np.float32)
        vectors[:, :width] = pair_embeddings(frame.instances, subjects, objects)
        count = len(frame.instances.labels)
        row_of_pair = np.full((count, count), -1)
        row_of_pair[subjects, objects] = np.arange(len(subjects))
        others = np.where(found.objects == NO_OBJECT, found.subjects, found.objects)
        rows = row_of_pair[found.subjects, others]
        columns = width + np.where(found.verbs < len(self.manifest.verbs), 1 + found.verbs, 0)
        heights = (logits_of(found.scores) - LOGIT_FLOOR).clip(0) / LOGIT_UNIT
        vectors[rows[rows >= 0], columns[rows >= 0]] = heights[rows >= 0]
        return vectors


class Direction(NamedTuple):
    """One way in which a pair may score high: its logit is near ``vector @ stored + constant``.

    Attributes:
        label: The object class of the pairs that it is for, among the model's.
        ceiling: The highest score that it can give.
    """

    label: int
    vector: np.ndarray
    constant: float = LOGIT_FLOOR
    ceiling: float = 1.0


class DirectionMaker:
    """Gives the directions of some prompts' phrases."""

    def __init__(self, prompts: Prompts, manifest: Manifest) -> None:
        assert prompts.queries is not None
        self.prompts = prompts
        self.queries = prompts.queries
        self.manifest = manifest
        self.stored_verbs = join_names(prompts.vocabulary.verbs, manifest.verbs)

    def __call__(self, phrase: Phrase) -> list[Direction]:
        """Return the directions in which its best answers lie."""
        own = self._of_phrase(phrase)
        rivals = [
            one for one in self.prompts.phrases if one.text in phrase.choices and one != phrase
        ]
        if not rivals:
            return own
        against = _mean([_mean(self._of_phrase(rival)) for rival in rivals])
        return [_less(direction, against) for direction in own]

    def _of_phrase(self, phrase: Phrase) -> list[Direction]:
        affirmed = self._of_action(phrase.affirmed) if phrase.affirmed else []
        if phrase.denied is None:
            return affirmed
        denied = _mean(self._of_action(phrase.denied))
        if not affirmed:
            return [Direction(NO_OBJECT, -denied.vector, -denied.constant)]
        return [_less(one, denied) if one.label == denied.label else one for one in affirmed]

    def _of_action(self, action: Action) -> list[Direction]:
        if action not in self.prompts.taught:
            return list(self._untaught(action))
        lesson, start, _ = self.prompts.taught[action]
        weights = np.zeros(self.manifest.vector_width)
        weights[: len(lesson.weights)] = lesson.weights
        return [
            Direction(
                one.label,
                lesson.gain * one.vector + weights,
                lesson.gain * one.constant + lesson.bias,
            )
            for one in self._untaught(start)
        ]

    def _untaught(self, action: Action) -> Iterator[Direction]:
        queries = self.queries
        row = list(self.prompts.columns).index(action)
        kind = Kind(int(queries.kinds[row]))
        full, general, verb = (queries.texts[row] - queries.neutral).numpy()
        modifiers = full - general
        verbs = self.stored_verbs[queries.similar[row].numpy()]
        similar = [
            (own, similarity)
            for own, similarity in zip(verbs, queries.similarity[row].tolist(), strict=True)
            if own >= 0 and similarity >= LEAST_SIMILARITY and kind != Kind.NEW_CLASS
        ]
        for own, similarity in similar:
            for vector in self._vectors(modifiers, 1 + own):
                yield Direction(action.label, vector, ceiling=similarity)
        if kind == Kind.OWN and similar:
            return
        if kind == Kind.NEW_VERB:
            text = query_scores.VERB_GAIN * (verb + query_scores.CAPTION_WEIGHT * general)
        else:
            text = query_scores.SUBJECT_GAIN * general
        for vector in self._vectors(text + modifiers, 0):
            yield Direction(action.label, vector)

    def _vectors(self, text: np.ndarray, column: int) -> Iterator[np.ndarray]:
        """Yield a stored logit plus a text's match: once for each half of the subject."""
        views = self.manifest.views
        width = self.manifest.embedding_width
        for half in range(1, views) if views > 1 and text.any() else [0]:
            shares = np.zeros(views)
            shares[0] += 1 - HALF_SHARE
            shares[half] += HALF_SHARE
            vector = np.zeros(self.manifest.vector_width)
            vector[:width] = np.outer(shares, text).ravel()
            vector[width + column] = LOGIT_UNIT
            yield vector


def _mean(directions: list[Direction]) -> Direction:
    labels, vectors, constants, _ = zip(*directions, strict=True)
    return Direction(labels[0], np.mean(vectors, axis=0), float(np.mean(constants)))


def _less(first: Direction, second: Direction) -> Direction:
    vector, constant = first.vector - second.vector, first.constant - second.constant
    return first._replace(vector=vector, constant=constant)
