"""What inference returns."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mmhoi.formats.predictions import prediction_line
from mmhoi.structures.episodes import Episode
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


@dataclass(frozen=True, eq=False)
class HOIResult:
    """The interactions of one image or video frame, best first.

    Attributes:
        prediction: The arrays; their labels and verbs index ``vocabulary``.
        size: The upright image's width and height.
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

    def line(self, **extra: object) -> str:
        """Return the line of a predictions file."""
        extra = {"width": self.size[0], "height": self.size[1], **extra}
        if self.frame is not None:
            extra = {"frame": self.frame, "time": self.time, **extra}
        vocabulary = self.vocabulary
        return prediction_line(self.prediction, vocabulary.objects, vocabulary.verbs, **extra)

    def to_dict(self) -> dict[str, Any]:
        """Return that line as plain data: ``file_name``, ``instances`` and ``interactions``."""
        return json.loads(self.line())

    def triplets(self) -> list[tuple[str, str, str | None, float]]:
        """Return the subject's class, the verb, the object's class and the score of each."""
        found = self.prediction
        names = [self.vocabulary.objects[label] for label in found.labels]
        verbs = self.vocabulary.verbs
        rows = zip(found.subjects, found.verbs, found.objects, found.scores.tolist(), strict=True)
        return [
            (names[subject], verbs[verb], None if obj == NO_OBJECT else names[obj], score)
            for subject, verb, obj, score in rows
        ]


class FrameUpdate(NamedTuple):
    """What one frame adds to a video.

    Attributes:
        ended: The episodes that have ended before it.
        weak: Its interactions under the threshold, which only keep episodes going.
    """

    result: HOIResult
    ended: list[Episode]
    weak: HOIResult
