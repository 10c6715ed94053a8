"""Taught names in typed phrases, and their scores. This runs after any backend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.actions import Action
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import Lesson, logits_of, pair_embeddings
from mmhoi.structures.names import name_key
from mmhoi.structures.phrases import Phrase, parse_phrase
from mmhoi.structures.predictions import ImagePrediction


class Taught(NamedTuple):
    """A lesson on one class. Its column is negative, so that it is none of the model's."""

    lesson: Lesson
    start: Action
    column: int


def taught_actions(lessons: Sequence[Lesson]) -> dict[Action, Taught]:
    """Return all that some lessons answer."""
    each = [(lesson, start) for lesson in lessons for start in lesson.starts]
    return {
        lesson.action(start): Taught(lesson, start, -1 - number)
        for number, (lesson, start) in enumerate(each)
    }


def parse_with_lessons(
    texts: Sequence[str], lessons: Sequence[Lesson], parse: Callable[[list[str]], list[Phrase]]
) -> list[Phrase]:
    """Parse phrases, with lessons in place of what they were taught for, in any wording of that."""
    by_name = {name_key(lesson.name): lesson for lesson in lessons if lesson.is_on_subject}
    by_start = {
        start: lesson.action(start)
        for lesson in lessons
        for start in lesson.starts
        if not lesson.is_denial
    }

    def named(text: str, choices: tuple[str, ...] = ()) -> Phrase:
        lesson = by_name[name_key(text)]
        return Phrase(text, lesson.name, lesson.action(lesson.starts[0]), choices=choices)

    def taught(action: Action | None, on_subject: Action | None) -> Action | None:
        return next((by_start[one] for one in (action, on_subject) if one in by_start), action)

    # A name need not be English, so it is not parsed.
    phrases = [named(text) for text in dict.fromkeys(texts) if name_key(text) in by_name]
    for phrase in parse([text for text in texts if name_key(text) not in by_name]):
        if name_key(phrase.text) in by_name:
            phrases.append(named(phrase.text, phrase.choices))
            continue
        plain = parse_phrase(phrase.text, ())  # A name on the subject may end in a class.
        affirmed = taught(phrase.affirmed, plain.affirmed)
        phrases.append(
            replace(phrase, affirmed=affirmed, denied=taught(phrase.denied, plain.denied))
        )
    return phrases


def with_taught_scores(
    found: ImagePrediction,
    instances: Instances,
    taught: Sequence[Taught],
    columns: Mapping[Action, int],
) -> ImagePrediction:
    """Add each lesson's answers, for the pairs that its start has answers for."""
    labels = found.object_labels
    rows, verbs, scores = [np.arange(len(labels))], [found.verbs], [found.scores]
    for lesson, start, column in taught:
        own = np.flatnonzero((found.verbs == columns[start]) & (labels == start.label))
        if not len(own):
            continue
        logits = lesson.gain * logits_of(found.scores[own]) + lesson.bias
        if lesson.weights:
            embeddings = pair_embeddings(instances, found.subjects[own], found.objects[own])
            if embeddings.shape[1] != len(lesson.weights):
                raise InputError(f"{lesson.name!r} was taught to a model with another encoder")
            logits += embeddings @ np.array(lesson.weights)
        rows.append(own)
        verbs.append(np.full(len(own), column))
        scores.append(np.exp(-np.logaddexp(0, -logits)).astype(found.scores.dtype))
    added = found.take(np.concatenate(rows))
    return replace(added, verbs=np.concatenate(verbs), scores=np.concatenate(scores))
