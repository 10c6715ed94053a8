"""From the scores of actions to the answers to phrases: plain, negated, or one of some choices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmhoi.structures.actions import Action
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import LEAST_SCORE, ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT


def answer_phrases(
    found: ImagePrediction,
    judged: np.ndarray,
    phrases: Sequence[Phrase],
    columns: Mapping[Action, int],
    verbs: Sequence[int],
) -> ImagePrediction:
    """Return the answers to some phrases.

    Args:
        found: Its ``verbs`` are the columns of the model's scores.
        judged: (S,) the subjects that may have answers.
        verbs: The verb that each phrase's answers get.
    """
    object_labels = found.object_labels

    def rows_of(action: Action) -> np.ndarray:
        return np.flatnonzero((found.verbs == columns[action]) & (object_labels == action.label))

    def best(action: Action) -> np.ndarray:
        return found.best_of_subjects(rows_of(action))[judged]

    of_subjects = {
        phrase.text: (best(phrase.affirmed) if phrase.affirmed else np.ones(len(judged)))
        * (1 - best(phrase.denied) if phrase.denied else 1)
        for phrase in phrases
        if not phrase.is_plain
    }
    answers = []
    for phrase in phrases:
        if phrase.is_plain:
            rows = rows_of(*phrase.actions)
            answers.append((found.subjects[rows], found.objects[rows], found.scores[rows]))
        else:
            alone = np.full(len(judged), NO_OBJECT)
            answers.append((judged, alone, _among_choices(phrase, of_subjects)))
    subjects, objects, scores = map(np.concatenate, zip(*answers, strict=True))
    which = np.repeat(np.arange(len(phrases)), [len(answer[0]) for answer in answers])
    texts = np.array([phrase.text for phrase in phrases], dtype=object)
    answered = replace(
        found,
        subjects=subjects,
        objects=objects,
        verbs=np.array(verbs)[which],
        scores=scores.astype(found.scores.dtype),
        phrases=texts[which],
    )
    return answered.take(np.lexsort((np.where(objects == NO_OBJECT, subjects, objects), subjects)))


def _among_choices(phrase: Phrase, scores: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a phrase's scores; those of a choice, given that exactly one of them holds."""
    if not phrase.choices:
        return scores[phrase.text]
    probabilities = np.array([scores[text] for text in phrase.choices]).clip(
        LEAST_SCORE, 1 - LEAST_SCORE
    )
    odds = probabilities / (1 - probabilities)
    return odds[phrase.choices.index(phrase.text)] / odds.sum(axis=0)
