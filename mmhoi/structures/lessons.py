"""`Lesson`: what `mmhoi teach` adds to a model for one name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.structures.actions import Action
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import LEAST_SCORE
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

Number = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Lesson(Struct, frozen=True, forbid_unknown_fields=True):
    """A linear probe. Its logit is ``gain * start's logit + weights @ embedding + bias``.

    Attributes:
        name: The verb of its answers.
        starts: What the model makes of the name untaught: one action on the subject, or one for
            each object class.
        is_denial: The name denies its start, as "no helmet" does.
    """

    name: str
    starts: Annotated[tuple[Action, ...], Meta(min_length=1)]
    is_denial: bool = False
    gain: Number = 1.0
    weights: tuple[Number, ...] = ()
    bias: Number = 0.0

    @property
    def is_on_subject(self) -> bool:
        """Whether it is judged on the subject, and not on pairs."""
        return self.starts[0].label == NO_OBJECT

    def action(self, start: Action) -> Action:
        """Return the taught form of one of its starts. No typed verb has a space."""
        return Action(f"taught {self.name}", start.label)


def logits_of(scores: np.ndarray) -> np.ndarray:
    """Return the logits of probabilities."""
    scores = scores.astype(float).clip(LEAST_SCORE, 1 - LEAST_SCORE)
    return np.log(scores / (1 - scores))


def pair_embeddings(instances: Instances, subjects: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Return the (P, D) embeddings of pairs that have a crop: their views, end to end."""
    name = "view" if "view" in instances.features else "crop"
    count = len(instances.labels)
    table = instances.features[f"{name}_of_pair"].reshape(count, count)
    rows = instances.features[name][
        table[subjects, np.where(objects == NO_OBJECT, subjects, objects)]
    ]
    return rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).astype(np.float32)


def with_lessons(vocabulary: Vocabulary, lessons: Sequence[Lesson]) -> Vocabulary:
    """Return a vocabulary that has the taught names as verbs too."""
    for lesson in lessons:
        combinations = tuple((0, start.label) for start in lesson.starts)
        taught = replace(
            vocabulary, verbs=(lesson.name,), combinations=combinations, train_counts=None
        )
        vocabulary = vocabulary.extended(taught)
    return vocabulary


def read_lessons(stored: object, vocabulary: Vocabulary, source: object) -> tuple[Lesson, ...]:
    """Return the lessons of a checkpoint or an export, from their plain data."""
    try:
        lessons = msgspec.convert(stored or (), tuple[Lesson, ...])
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: what it was taught is damaged ({error})") from None
    labels = {start.label for lesson in lessons for start in lesson.starts}
    if not labels <= {NO_OBJECT, *range(len(vocabulary.objects))}:
        raise InputError(f"{source}: it was taught about a class that it lacks")
    return lessons
