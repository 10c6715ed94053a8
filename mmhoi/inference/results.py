"""What inference returns."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.predictions import prediction_line
from mmhoi.inference.pixels import ImageReference
from mmhoi.io.images import write_image
from mmhoi.notices import printable
from mmhoi.structures.episodes import Episode
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary
from mmhoi.structures.zones import Zones
from mmhoi.visualization.drawing import best_links, caption, draw_links

if TYPE_CHECKING:
    import supervision

SHOWN = 5  # Interactions in a result's repr.
Box = tuple[float, ...]


class Interaction(NamedTuple):
    """One answer. Boxes are x1, y1, x2, y2, and indices are those of the result's boxes.

    Attributes:
        phrase: The typed phrase that it answers, if any.
        zones: The names of the zones that its subject is in.
    """

    subject: str
    verb: str
    object: str | None
    score: float
    phrase: str | None
    subject_box: Box | None
    object_box: Box | None
    subject_index: int
    object_index: int | None
    zones: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable(
            f"{self.subject} {caption(self.verb, self.object, self.phrase)} {self.score:.2f}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class HOIResult:
    """The interactions of one image or video frame, best first.

    Attributes:
        prediction: The arrays; their labels and verbs index ``vocabulary``.
        size: The upright image's width and height.
        frame: The index in a video.
        time: The time in a video, in seconds.
        ongoing: The episodes that are open at this frame, best first.
        ended: The episodes that are now known to have ended, events among them.
        dropped: How many frames of a live source have been dropped so far.
        gap: The seconds that were lost just before this frame, while its source was broken off.
        zones: Those that were asked for.
        pixels: Where `plot` finds the image.
    """

    prediction: ImagePrediction
    vocabulary: Vocabulary
    size: tuple[int, ...]
    frame: int | None = None
    time: float | None = None
    ongoing: tuple[Episode, ...] = ()
    ended: tuple[Episode, ...] = ()
    dropped: int = 0
    gap: float = 0.0
    zones: Zones | None = None
    pixels: ImageReference = field(default_factory=ImageReference)

    def __repr__(self) -> str:
        place = "" if self.frame is None else f", frame {self.frame}"
        counts = f"{len(self.prediction.boxes)} boxes, {len(self.prediction.scores)} interactions"
        best = "".join(f"\n  {one}" for one in self.interactions[:SHOWN])
        more = "\n  ..." * (len(self.prediction.scores) > SHOWN)
        return f"<HOIResult of {self.prediction.file_name!r}{place}: {counts}{best}{more}>"

    @cached_property
    def interactions(self) -> list[Interaction]:
        """Each interaction with its names and its boxes."""
        found = self.prediction
        boxes = [*map(tuple, found.boxes.tolist()), None]  # NO_OBJECT indexes the last.
        phrases = [None] * len(found.scores) if found.phrases is None else found.phrases
        zones = self.zones.containing(found.boxes) if self.zones else [()] * len(found.boxes)
        rows = zip(
            self.triplets(), found.subjects.tolist(), found.objects.tolist(), phrases, strict=True
        )
        return [
            Interaction(
                *triplet,
                phrase,
                boxes[subject],
                boxes[obj],
                subject,
                None if obj == NO_OBJECT else obj,
                zones[subject],
            )
            for triplet, subject, obj, phrase in rows
        ]

    def plot(self, image: np.ndarray | None = None) -> np.ndarray:
        """Return the BGR drawing that `mmhoi detect` writes.

        Args:
            image: The (H, W, 3) BGR pixels. Only an older frame or download needs them.
        """
        image = self.pixels() if image is None else image
        if image is None or image.shape[1::-1] != tuple(self.size):
            raise InputError(
                f"{self.prediction.file_name}: its image is gone, or has another size. Plot each "
                "result as it comes from `stream`, or pass the image"
            )
        links = best_links(self.prediction, self.vocabulary.objects, self.vocabulary.verbs)
        return draw_links(image, self.prediction.boxes, links, zones=self.zones)

    def save(self, path: PathLike, image: np.ndarray | None = None) -> None:
        """Write `plot` in the format that the suffix names. It replaces only a drawing."""
        if Path(path).suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
            raise InputError(f"{path}: a drawing's name ends in .jpg, .png or .webp")
        write_image(self.plot(image), path)

    def _repr_jpeg_(self) -> bytes | None:
        """A notebook shows this."""
        image = self.pixels()
        return None if image is None else cv2.imencode(".jpg", self.plot(image))[1].tobytes()

    def to_supervision(self) -> "supervision.Detections":
        """Return all the boxes. ``data["interactions"]`` has the words for each one's own."""
        import supervision

        found = self.prediction
        own: list[list[str]] = [[] for _ in found.labels]
        for interaction in self.interactions:
            own[interaction.subject_index].append(str(interaction))
        return supervision.Detections(
            xyxy=found.boxes.astype(np.float32),
            confidence=found.box_scores.astype(np.float32),
            class_id=found.labels.astype(int),
            tracker_id=found.tracks,
            data={
                "class_name": np.array(self.vocabulary.objects)[found.labels],
                "interactions": np.array([", ".join(words) for words in own], str),
            },
        )

    def line(self, **extra: object) -> str:
        """Return the line of a predictions file."""
        extra = {"width": self.size[0], "height": self.size[1], **extra}
        if self.frame is not None:
            extra = {"frame": self.frame, "time": self.time, **extra}
        if self.gap:
            extra["gap"] = self.gap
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
        events: Those of the result's ``ended`` that are events.
        weak: Its interactions under the threshold, which only keep episodes going.
    """

    result: HOIResult
    events: list[Episode]
    weak: HOIResult
