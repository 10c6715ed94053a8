"""Estimating a phrase's scores from stored vectors alone, to pick the images that the model scores.

This follows `query_scores`, less what would need a pair's image: its size, and its neighbours.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mmhoi.index.store import Manifest
from mmhoi.index.vectors import LOGIT_FLOOR, LOGIT_UNIT
from mmhoi.inference.prompts import Prompts
from mmhoi.models.heads import query_scores
from mmhoi.models.heads.queries import Kind
from mmhoi.structures.actions import Action
from mmhoi.structures.lessons import logits_of
from mmhoi.structures.names import join_names
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.vocabulary import NO_OBJECT

HALF_SHARE = 0.6  # That of a usual subject's better half, against the context.
LEAST_SIMILARITY = 0.2  # Of an own verb that is searched in place of a typed one.


class Probe(NamedTuple):
    """The pairs of one class may score high if their product with this vector is large.

    Attributes:
        is_rough: The best pairs lead by little, against the error of 1-bit vectors.
    """

    label: int
    vector: np.ndarray
    is_rough: bool = False


class _Term(NamedTuple):
    """A score of ``ceiling * sigmoid(logit)``, where the logit is the largest of some products.

    Attributes:
        halves: (H, W) a vector for each half of the subject.
    """

    halves: np.ndarray
    constant: float = LOGIT_FLOOR
    ceiling: float = 1.0

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        logits = (vectors @ self.halves.T).max(axis=1).astype(float) + self.constant
        return self.ceiling * expit(logits)


class PhraseEstimate:
    """That of one phrase.

    Attributes:
        label: The class of the pairs that its best answers are sought among.
    """

    def __init__(self, phrase: Phrase, prompts: Prompts, manifest: Manifest) -> None:
        affirmed, denied = phrase.affirmed, phrase.denied
        self.label = affirmed.label if affirmed else NO_OBJECT
        self.affirmed = affirmed and _ActionEstimate(affirmed, prompts, manifest)
        is_denied_here = denied and (denied.label == self.label or not affirmed)
        self.denied = (
            _ActionEstimate(denied, prompts, manifest) if denied and is_denied_here else None
        )
        rivals = (one for one in prompts.phrases if one.text in phrase.choices and one != phrase)
        self.rivals = [
            PhraseEstimate(replace(one, choices=()), prompts, manifest) for one in rivals
        ]

    def probes(self) -> list[Probe]:
        """Return one for each way in which it may hold."""
        vectors = self.affirmed.directions if self.affirmed else np.zeros((1, 1))
        if self.denied:
            vectors = vectors - self.denied.directions.mean(axis=0)
        if self.rivals:
            vectors = vectors - np.mean([one.probes()[0].vector for one in self.rivals], axis=0)
        is_own_verb = self.affirmed and all(len(term.halves) == 1 for term in self.affirmed.terms)
        is_rough = len(vectors) == 1 and bool(self.denied or is_own_verb)
        return [Probe(self.label, vector, is_rough) for vector in vectors]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Return a number for each of (R, W) vectors, which ranks them as their scores would."""
        scores = self.affirmed(vectors) if self.affirmed else np.ones(len(vectors))
        logits = logits_of(scores * (1 - self.denied(vectors)) if self.denied else scores)
        if not self.rivals:
            return logits
        return logits - np.logaddexp.reduce([rival(vectors) for rival in self.rivals])


class _ActionEstimate:
    """That of a typed action, or of a taught one."""

    def __init__(self, action: Action, prompts: Prompts, manifest: Manifest) -> None:
        self.manifest = manifest
        taught = prompts.taught.get(action)
        self.lesson = taught and taught.lesson
        queries = prompts.queries
        assert queries is not None
        row = list(prompts.columns).index(taught.start if taught else action)
        kind = Kind(int(queries.kinds[row]))
        full, general, verb = (queries.texts[row] - queries.neutral).numpy()
        stored_verbs = join_names(prompts.vocabulary.verbs, manifest.verbs)
        verbs = stored_verbs[queries.similar[row].numpy()]
        self.terms = [
            _Term(self._halves(0 * full, 1 + own)[:1], ceiling=similarity)
            for own, similarity in zip(verbs, queries.similarity[row].tolist(), strict=True)
            if own >= 0 and similarity >= LEAST_SIMILARITY and kind != Kind.NEW_CLASS
        ]
        if kind == Kind.NO_VERB:
            self.terms.append(_Term(self._halves(0 * full), constant=np.inf))
        elif kind == Kind.NEW_VERB:
            text = query_scores.VERB_GAIN * (verb + query_scores.CAPTION_WEIGHT * general)
            self.terms.append(_Term(self._halves(text, 0)))
        elif not self.terms:
            self.terms.append(_Term(self._halves(query_scores.SUBJECT_GAIN * general, 0)))
        modifiers = self._halves(query_scores.MODIFIER_GAIN * (full - general))
        bias = query_scores.MODIFIER_BIAS if queries.has_modifiers[row] else np.inf
        self.modifiers = _Term(modifiers, bias)

    @property
    def directions(self) -> np.ndarray:
        """The (T, W) vectors along which each term's logit rises."""
        vectors = np.array([term.halves.mean(axis=0) for term in self.terms])
        vectors += self.modifiers.halves.mean(axis=0)
        if self.lesson:
            vectors *= self.lesson.gain
            vectors[:, : len(self.lesson.weights)] += self.lesson.weights
        return vectors

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scores = np.max([term(vectors) for term in self.terms], axis=0) * self.modifiers(vectors)
        if not (lesson := self.lesson):
            return scores
        change = vectors[:, : len(lesson.weights)] @ np.array(lesson.weights, np.float32)
        return expit(lesson.gain * logits_of(scores) + change + lesson.bias)

    def _halves(self, text: np.ndarray, stored_logit: int | None = None) -> np.ndarray:
        """Return the vectors that give a text's match, plus one of the stored logits."""
        manifest = self.manifest
        views = np.eye(manifest.views)
        shares = (1 - HALF_SHARE) * views[0] + HALF_SHARE * views[1:] if len(views) > 1 else views
        vectors = np.zeros((len(shares), manifest.vector_width), np.float32)
        vectors[:, : manifest.embedding_width] = np.kron(shares, text)
        if stored_logit is not None:
            vectors[:, manifest.embedding_width + stored_logit] = LOGIT_UNIT
        return vectors
