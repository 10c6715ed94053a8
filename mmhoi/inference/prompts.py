"""A model that answers only the phrases which a user typed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from mmhoi.errors import InputError
from mmhoi.perception import Perception
from mmhoi.structures.names import NameTable
from mmhoi.structures.phrases import parse_phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

if TYPE_CHECKING:
    from mmhoi.inference.onnx_backend import ExportedModel
    from mmhoi.models.hoi_detector import HOIDetector

Model = TypeVar("Model", bound="HOIDetector | ExportedModel")

COMMON_VERBS = 16  # Those that are tried on a class that the model lacks.
MIN_CROPS = 8  # Whoever types a phrase wants every likely answer looked at.


class Search(Generic[Model]):
    """`HOIDetector.asking`: its `detect` gives labels and verbs that index ``vocabulary``.

    A head that reads text is built anew for just the phrases, with the weights that it has for
    their verbs and classes. Any other head's results are filtered.
    """

    def __init__(
        self,
        model: Model,
        phrases: Sequence[str] | None,
        classes: Sequence[str] = (),
    ) -> None:
        own = model.vocabulary
        objects = tuple(NameTable([*own.objects, *classes]).names)
        self.phrases = [parse_phrase(text, objects) for text in dict.fromkeys(phrases or ())]
        if phrases is not None and not self.phrases:
            raise InputError("name at least one phrase to find, such as 'ride bicycle'")
        verbs = NameTable(own.verbs)
        self.asked = [(verbs[phrase.verb], phrase.label) for phrase in self.phrases]
        self.model, self.vocabulary = model, replace(own, objects=objects)
        if not model.reads_text:
            self._refuse_unknown()
        elif self.phrases:
            asked = tuple(dict.fromkeys(self.asked))
            self.vocabulary = Vocabulary(objects, tuple(verbs.names), own.subjects, asked)
            self.model = self._rebuilt(typed=True)
        elif objects != own.objects:
            self.vocabulary = _with_common_verbs(own, objects)
            self.model = self._rebuilt(typed=False)

    @property
    def perception(self) -> Perception:
        """The stage that makes instances of pictures."""
        return self.model.perception

    def detect(self, pictures: Sequence[np.ndarray], **options: Any) -> list[ImagePrediction]:
        """Return the answers in BGR pictures. The options are `HOIDetector.detect`'s."""
        return [self.answers(found) for found in self.model.detect(pictures, **options)]

    def answers(self, found: ImagePrediction) -> ImagePrediction:
        """Return an interaction for each phrase that a prediction of ``model`` answers."""
        if not self.phrases:
            return found
        verbs, labels = np.array(self.asked).T
        objects = np.append(found.labels, NO_OBJECT)[found.objects]
        rows, asked = np.nonzero((found.verbs[:, None] == verbs) & (objects[:, None] == labels))
        texts = np.array([phrase.text for phrase in self.phrases], dtype=object)
        return replace(found.take(rows), phrases=texts[asked])

    def _rebuilt(self, typed: bool) -> Model:
        """Only a model in PyTorch reads text."""
        return cast(Model, cast("HOIDetector", self.model).for_classes(self.vocabulary, typed))

    def _refuse_unknown(self) -> None:
        allowed = self.model.allowed
        for phrase, (verb, label) in zip(self.phrases, self.asked, strict=True):
            if verb >= allowed.shape[1] or not allowed[min(label, len(allowed) - 2), verb]:
                raise InputError(self.model.cannot_find(phrase.text))


def _with_common_verbs(own: Vocabulary, objects: tuple[str, ...]) -> Vocabulary:
    """Give each new class the verbs that had the most training pairs."""
    common = np.argsort(-own.count_table().sum(axis=1), kind="stable")[:COMMON_VERBS].tolist()
    added = [(verb, thing) for thing in range(len(own.objects), len(objects)) for verb in common]
    return Vocabulary(objects, own.verbs, own.subjects, (*own.combinations, *added))
