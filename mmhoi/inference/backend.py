"""What the `Predictor` needs from the runtime of a model's networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.perception import Perception
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

if TYPE_CHECKING:
    from mmhoi.structures.batch import Queries


class Backend(ABC):
    """Runs a model's networks: `TorchBackend` in PyTorch, `OnnxBackend` in ONNX Runtime.

    Attributes:
        reads_text: Whether `queries` can embed any phrase.
        has_fixed_captions: Whether its captions were embedded once and for all, at export.
        built_in_phrases: Those that it answers when none are typed.
    """

    vocabulary: Vocabulary
    reads_text = False
    has_fixed_captions = False
    built_in_phrases: Sequence[str] = ()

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
        """Return every allowed verb of each image's (P, 2) pairs of encoded instances."""

    @abstractmethod
    def allowed_verbs(self) -> np.ndarray:
        """Return (O + 2, V) booleans: for each object class, any other class, and no object."""

    @abstractmethod
    def why_unknown(self, phrase: str) -> str:
        """Return the message that refuses a phrase."""

    def queries(self, vocabulary: Vocabulary, typed: bool) -> "Queries":
        """Embed the captions of a vocabulary's combinations."""
        raise NotImplementedError
