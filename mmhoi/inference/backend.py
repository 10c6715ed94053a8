"""What the `Predictor` needs from the runtime of a model's networks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.errors import InputError
from mmhoi.notices import notify
from mmhoi.perception import Perception
from mmhoi.structures.actions import Action
from mmhoi.structures.captions import subject_name
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.names import join_names
from mmhoi.structures.phrases import Phrase, parse_phrases
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

if TYPE_CHECKING:
    from mmhoi.structures.batch import Queries


class Backend(ABC):
    """Runs a model's networks: `TorchBackend` in PyTorch, `OnnxBackend` in ONNX Runtime.

    Attributes:
        reads_text: Whether it can score any action.
        divides_threads: Whether `use_threads` works. If not, images would fight for the cores.
        built_in_phrases: Those that it answers when none are typed.
        lessons: What it was taught.
    """

    vocabulary: Vocabulary
    reads_text = False
    divides_threads = False
    built_in_phrases: Sequence[str] = ()
    lessons: Sequence[Lesson] = ()

    @property
    @abstractmethod
    def perception(self) -> Perception:
        """The detector and the encoder."""

    @abstractmethod
    def score(
        self,
        images: Sequence[np.ndarray],
        instances: Sequence[Instances],
        pairs: Sequence[np.ndarray],
        queries: "Queries | None",
    ) -> list[ImagePrediction]:
        """Return every allowed verb of each image's (P, 2) pairs of encoded instances.

        Their ``verbs`` are `columns`: the model's own verbs, and then one for each query.
        """

    @abstractmethod
    def allowed_verbs(self) -> np.ndarray:
        """Return (O + 2, V) booleans: for each object class, any other class, and no object."""

    @abstractmethod
    def why_unknown(self, phrase: str) -> str:
        """Return the message that refuses a phrase."""

    def use_threads(self, count: int) -> None:
        """Make the calling thread's networks compute on so many, where the runtime allows."""
        return

    def unload_text(self) -> None:
        """Free what only new phrases need, where no more will come."""
        return

    def parse(
        self, texts: Sequence[str], classes: tuple[str, ...], has_boxes: np.ndarray
    ) -> list[Phrase]:
        """Parse phrases in the way that this model can answer them.

        Args:
            has_boxes: For each class, whether there may be boxes of it.
        """
        phrases = parse_phrases(texts, classes, classes, subject_name(self.vocabulary))
        lacking = [classes[a.label] for one in phrases for a in one.actions if _lacks(a, has_boxes)]
        if lacking:
            notify(f"No box of {', '.join(dict.fromkeys(lacking))} was given, so none is found")
        return phrases

    def parse_for_text(
        self, texts: Sequence[str], classes: tuple[str, ...], has_boxes: np.ndarray
    ) -> list[Phrase]:
        """Parse phrases for a model that can judge any of them on the subject.

        It does so for a class without boxes, and for choices, whose scores must be alike in kind.
        """
        # No phrase ends in an empty name, and the other classes keep their labels.
        with_boxes = [name if has else "" for name, has in zip(classes, has_boxes, strict=False)]
        return parse_phrases(texts, with_boxes, (), subject_name(self.vocabulary))

    def columns(
        self, actions: Mapping[Action, str], classes: tuple[str, ...]
    ) -> tuple[list[int], "Queries | None"]:
        """Return each action's column among the scores of a pair, and the queries that add those.

        Args:
            actions: Each with the text of its phrase. Their labels index ``classes``.
        """
        allowed = self.allowed_verbs()
        any_other_class = len(allowed) - 2
        verbs = join_names([action.verb for action in actions], self.vocabulary.verbs).tolist()
        for (action, text), verb in zip(actions.items(), verbs, strict=True):
            is_known = verb >= 0 and allowed[min(action.label, any_other_class), verb]
            if not is_known or action != action.general:
                raise InputError(self.why_unknown(text))
        return verbs, None


def _lacks(action: Action, has_boxes: np.ndarray) -> bool:
    return action.label != NO_OBJECT and not has_boxes[action.label]
