"""What a model is asked for: typed phrases, or everything that it knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.errors import InputError
from mmhoi.inference.backend import Backend
from mmhoi.structures.names import NameTable
from mmhoi.structures.phrases import Phrase, parse_phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

if TYPE_CHECKING:
    from mmhoi.structures.batch import Queries

COMMON_VERBS = 16  # So many of the commonest verbs are tried on a class that the model lacks.


@dataclass(frozen=True, eq=False)
class Prompts:
    """Parsed phrases and their vectors. They do not depend on the image, and never change.

    Attributes:
        vocabulary: What the labels and verbs of the answers index.
        phrases: Empty if nothing was typed.
        asked: The verb and the object class of each phrase.
        queries: The embedded captions, if the head is to score other combinations than its own.
    """

    vocabulary: Vocabulary
    phrases: Sequence[Phrase] = ()
    asked: Sequence[tuple[int, int]] = ()
    queries: "Queries | None" = None

    def answers(self, found: ImagePrediction) -> ImagePrediction:
        """Keep the interactions that answer a phrase, once for each phrase that they answer."""
        if not self.phrases:
            return found
        verbs, labels = np.array(self.asked).T
        object_labels = np.append(found.labels, NO_OBJECT)[found.objects]
        matches = (found.verbs[:, None] == verbs) & (object_labels[:, None] == labels)
        rows, phrases = np.nonzero(matches)
        texts = np.array([phrase.text for phrase in self.phrases], dtype=object)
        return replace(found.take(rows), phrases=texts[phrases])


def make_prompts(backend: Backend, texts: Sequence[str] | None, classes: Sequence[str]) -> Prompts:
    """Parse and embed typed phrases. A model that reads no text can only filter by them.

    Args:
        texts: None asks for all that the model knows, or for the phrases built into an export.
        classes: The classes of the boxes that will be given, which the model need not know.
    """
    own = backend.vocabulary
    objects = tuple(NameTable([*own.objects, *classes]).names)
    if texts is None and not backend.built_in_phrases:
        return _everything(backend, objects)
    texts = backend.built_in_phrases if texts is None else texts
    if not texts:
        raise InputError("name at least one phrase to find, such as 'ride bicycle'")
    # An export embedded one reading of each phrase, which given classes cannot change.
    known_classes = own.objects if backend.has_fixed_captions else objects
    phrases = [parse_phrase(text, known_classes) for text in dict.fromkeys(texts)]
    verbs = NameTable(own.verbs)
    asked = [(verbs[phrase.verb], phrase.label) for phrase in phrases]
    if not backend.reads_text:
        _refuse_unknown(backend, phrases, asked)
        return Prompts(replace(own, objects=objects), phrases, asked)
    vocabulary = Vocabulary(objects, tuple(verbs.names), own.subjects, tuple(dict.fromkeys(asked)))
    return Prompts(vocabulary, phrases, asked, backend.queries(vocabulary, typed=True))


def _everything(backend: Backend, objects: tuple[str, ...]) -> Prompts:
    """Ask for the model's combinations, and for its commonest verbs with each new class."""
    own = backend.vocabulary
    if objects == own.objects or not backend.reads_text:
        return Prompts(replace(own, objects=objects))
    common = np.argsort(-own.count_table().sum(axis=1), kind="stable")[:COMMON_VERBS].tolist()
    added = [(verb, obj) for obj in range(len(own.objects), len(objects)) for verb in common]
    vocabulary = Vocabulary(objects, own.verbs, own.subjects, (*own.combinations, *added))
    return Prompts(vocabulary, queries=backend.queries(vocabulary, typed=False))


def _refuse_unknown(
    backend: Backend, phrases: Sequence[Phrase], asked: Sequence[tuple[int, int]]
) -> None:
    allowed = backend.allowed_verbs()
    any_other_class = len(allowed) - 2
    for phrase, (verb, label) in zip(phrases, asked, strict=True):
        if verb >= allowed.shape[1] or not allowed[min(label, any_other_class), verb]:
            raise InputError(backend.why_unknown(phrase.text))
