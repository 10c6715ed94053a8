"""What a model is asked for: typed phrases, or everything that it knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.errors import InputError
from mmhoi.inference.answers import answer_phrases
from mmhoi.inference.backend import Backend
from mmhoi.inference.taught import Taught, parse_with_lessons, taught_actions, with_taught_scores
from mmhoi.structures.actions import Action
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import with_lessons
from mmhoi.structures.names import NameTable, join_names
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

if TYPE_CHECKING:
    from mmhoi.structures.batch import Queries


@dataclass(frozen=True, eq=False)
class Prompts:
    """Parsed phrases and their vectors. They do not depend on the image, and never change.

    Attributes:
        vocabulary: What the labels and verbs of the answers index. Its combinations are those
            that are asked for.
        phrases: Empty if nothing was typed.
        columns: Where the score of each action is, among those of a pair.
        queries: The embedded captions, if the head is to score more than its own verbs.
        taught: The actions that lessons answer. ``columns`` has their starts.
    """

    vocabulary: Vocabulary
    phrases: Sequence[Phrase] = ()
    columns: Mapping[Action, int] = field(default_factory=dict)
    queries: "Queries | None" = None
    taught: Mapping[Action, Taught] = field(default_factory=dict)

    @property
    def asks_for_more(self) -> bool:
        """Whether some pair is judged on something that the prior was not trained for."""
        starts = {one.start for one in self.taught.values()}
        return bool(self.phrases or self.columns.keys() - starts)

    def answers(
        self, found: ImagePrediction, instances: Instances, judged: np.ndarray
    ) -> ImagePrediction:
        """Turn the model's scores, whose ``verbs`` are columns, into those of the vocabulary.

        Args:
            judged: (S,) the subjects that may have answers.
        """
        if self.taught:
            found = with_taught_scores(found, instances, list(self.taught.values()), self.columns)
        if not self.phrases:
            return self._everything(found)
        named = join_names([phrase.verb for phrase in self.phrases], self.vocabulary.verbs)
        columns = {**self.columns, **{action: one.column for action, one in self.taught.items()}}
        return answer_phrases(found, judged, self.phrases, columns, named.tolist())

    def _everything(self, found: ImagePrediction) -> ImagePrediction:
        """Name each column's verb. A lesson replaces its start, and an own verb of its name."""
        if not self.columns:
            return found
        names = self.vocabulary.verbs
        labels = found.object_labels
        verbs = found.verbs.copy()
        for action, column in self.columns.items():
            verbs[found.verbs == column] = join_names([action.verb], names)[0]
        for lesson, start, column in self.taught.values():
            (verb,) = join_names([lesson.name], names)
            is_replaced = (found.verbs == self.columns[start]) | (verbs == verb)
            verbs[is_replaced & (labels == start.label) & (found.verbs >= 0)] = -1
            verbs[found.verbs == column] = verb
        return replace(found, verbs=verbs).take(verbs >= 0)

    def column_of(self, answers: ImagePrediction, row: int) -> int:
        """Return the column that gave a plain answer its score."""
        verb = int(answers.verbs[row])
        name = self.vocabulary.verbs[verb]
        label = answers.object_labels[row]
        if answers.phrases is not None:
            (phrase,) = (one for one in self.phrases if one.text == answers.phrases[row])
            action = phrase.actions[0]
        else:
            taught = (
                key
                for key, one in self.taught.items()
                if (one.lesson.name, key.label) == (name, label)
            )
            action = next(taught, Action(name, label))
        if action in self.taught:
            raise InputError(f"{name!r} was taught, and has no caption to explain it by")
        return self.columns.get(action, verb)


def make_prompts(
    backend: Backend, texts: Sequence[str] | None, classes: Sequence[str], only_these: bool = False
) -> Prompts:
    """Parse and embed typed phrases. A model that reads no text can only filter by them.

    Args:
        texts: None asks for all that the model knows, or for the phrases built into an export.
        classes: The classes of the boxes that will be given, which the model need not know.
        only_these: No box of another class will come, so a phrase that ends in one is judged on
            the subject.
    """
    own = backend.vocabulary
    objects = tuple(NameTable([*own.objects, *classes]).names)
    if texts is None and not backend.built_in_phrases:
        return _everything(backend, objects)
    texts = backend.built_in_phrases if texts is None else texts
    if not texts:
        raise InputError("name at least one phrase to find, such as 'ride bicycle'")
    has_boxes = join_names(objects, classes) >= 0 if only_these else np.ones(len(objects), bool)
    parse = partial(backend.parse, classes=objects, has_boxes=has_boxes)
    phrases = parse_with_lessons(texts, backend.lessons, parse) if backend.lessons else parse(texts)
    return prompts_for(backend, phrases, objects)


def prompts_for(backend: Backend, phrases: Sequence[Phrase], objects: tuple[str, ...]) -> Prompts:
    """Return the prompts of parsed phrases, whose labels index ``objects``."""
    own = backend.vocabulary
    known = taught_actions(backend.lessons)
    typed = {action: phrase.text for phrase in phrases for action in phrase.actions}
    taught = {action: known[action] for action in typed if action in known}
    actions = {taught[one].start if one in taught else one: text for one, text in typed.items()}
    columns, queries = backend.columns(actions, objects)
    verbs = NameTable(own.verbs)
    asked = [(verbs[one.verb], action.label) for one in phrases for action in one.actions]
    vocabulary = Vocabulary(objects, tuple(verbs.names), own.subjects, tuple(dict.fromkeys(asked)))
    return Prompts(vocabulary, phrases, dict(zip(actions, columns, strict=True)), queries, taught)


def _everything(backend: Backend, objects: tuple[str, ...]) -> Prompts:
    """Ask for the model's combinations and lessons, and its commonest verbs with each new class."""
    own = backend.vocabulary
    labels = range(len(own.objects), len(objects)) if backend.reads_text else ()
    actions = {Action(verb, label): verb for label in labels for verb in own.common_verbs()}
    added = [(own.verbs.index(action.verb), action.label) for action in actions]
    taught = taught_actions(backend.lessons)
    actions |= {one.start: one.lesson.name for one in taught.values()}
    if not actions:
        return Prompts(replace(own, objects=objects))
    columns, queries = backend.columns(actions, objects)
    vocabulary = Vocabulary(objects, own.verbs, own.subjects, (*own.combinations, *added))
    return Prompts(
        vocabulary=with_lessons(vocabulary, backend.lessons),
        columns=dict(zip(actions, columns, strict=True)),
        queries=queries and queries._replace(keeps_own=True),
        taught=taught,
    )
