"""What inference returns."""

import json
from dataclasses import dataclass, field
from typing import Any

from mmhoi.formats.predictions import prediction_line
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.episodes import Episode


@dataclass(frozen=True, eq=False)
class HOIResult:
    """The interactions of one picture or video frame, best first.

    Attributes:
        prediction: The arrays; their labels and verbs index ``vocabulary``.
        size: The upright picture's width and height.
        frame: The index in a video.
        time: The time in a video, in seconds.
        ongoing: The episodes that are open at this frame, best first.
        dropped: How many frames of a live source have been dropped so far.
    """

    prediction: ImagePrediction
    vocabulary: Vocabulary = field(repr=False)
    size: tuple[int, ...]
    frame: int | None = None
    time: float | None = None
    ongoing: tuple[Episode, ...] = ()
    dropped: int = 0

    def line(self, **extra: Any) -> str:
        """Return the line of a predictions file."""
        extra = {"width": self.size[0], "height": self.size[1], **extra}
        if self.frame is not None:
            extra = {"frame": self.frame, "time": self.time, **extra}
        names = self.vocabulary.objects, self.vocabulary.verbs
        return prediction_line(self.prediction, *names, **extra)

    def to_dict(self) -> dict[str, Any]:
        """Return that line as plain data: ``file_name``, ``instances`` and ``interactions``."""
        return json.loads(self.line())

    def triplets(self) -> list[tuple[str, str, str | None, float]]:
        """Return the subject's class, the verb, the object's class and the score of each."""
        found = self.prediction
        # The None at the end is what NO_OBJECT indexes.
        names: list[Any] = [*(self.vocabulary.objects[label] for label in found.labels), None]
        rows = zip(found.subjects, found.verbs, found.objects, found.scores.tolist(), strict=True)
        return [(names[s], self.vocabulary.verbs[v], names[o], score) for s, v, o, score in rows]
