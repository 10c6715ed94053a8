"""What a model is asked for: typed phrases, or everything that it knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.errors import InputError
from mmhoi.inference.answers import answer_phrases
from mmhoi.inference.backend import Backend
from mmhoi.structures.actions import Action
from mmhoi.structures.names import NameTable, join_names
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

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
    """

    vocabulary: Vocabulary
    phrases: Sequence[Phrase] = ()
    columns: Mapping[Action, int] = field(default_factory=dict)
    queries: "Queries | None" = None

    def answers(self, found: ImagePrediction, judged: np.ndarray) -> ImagePrediction:
        """Turn the model's scores, whose ``verbs`` are columns, into those of the vocabulary.

        Args:
            judged: (S,) the subjects that may have answers.
        """
        verbs = self.vocabulary.verbs
        if self.phrases:
            named = join_names([phrase.verb for phrase in self.phrases], verbs).tolist()
            return answer_phrases(found, judged, self.phrases, self.columns, named)
        added = join_names([action.verb for action in self.columns], verbs)
        return replace(found, verbs=np.append(np.arange(len(verbs)), added)[found.verbs])

    def column_of(self, answers: ImagePrediction, row: int) -> int:
        """Return the column that gave a plain answer its score."""
        if answers.phrases is not None:
            (phrase,) = (one for one in self.phrases if one.text == answers.phrases[row])
            return self.columns[phrase.actions[0]]
        verb = int(answers.verbs[row])
        label = np.append(answers.labels, NO_OBJECT)[answers.objects[row]]
        return self.columns.get(Action(self.vocabulary.verbs[verb], label), verb)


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
    return prompts_for(backend, backend.parse(texts, objects, has_boxes), objects)


def prompts_for(backend: Backend, phrases: Sequence[Phrase], objects: tuple[str, ...]) -> Prompts:
    """Return the prompts of parsed phrases, whose labels index ``objects``."""
    own = backend.vocabulary
    actions = {action: phrase.text for phrase in phrases for action in phrase.actions}
    columns, queries = backend.columns(actions, objects)
    verbs = NameTable(own.verbs)
    asked = [(verbs[one.verb], action.label) for one in phrases for action in one.actions]
    vocabulary = Vocabulary(objects, tuple(verbs.names), own.subjects, tuple(dict.fromkeys(asked)))
    return Prompts(vocabulary, phrases, dict(zip(actions, columns, strict=True)), queries)


def _everything(backend: Backend, objects: tuple[str, ...]) -> Prompts:
    """Ask for the model's combinations, and for its commonest verbs with each new class."""
    own = backend.vocabulary
    if objects == own.objects or not backend.reads_text:
        return Prompts(replace(own, objects=objects))
    labels = range(len(own.objects), len(objects))
    actions = {Action(verb, label): verb for label in labels for verb in own.common_verbs()}
    columns, queries = backend.columns(actions, objects)
    assert queries is not None
    added = [(own.verbs.index(action.verb), action.label) for action in actions]
    vocabulary = Vocabulary(objects, own.verbs, own.subjects, (*own.combinations, *added))
    by_action = dict(zip(actions, columns, strict=True))
    return Prompts(vocabulary, (), by_action, queries._replace(keeps_own=True))
