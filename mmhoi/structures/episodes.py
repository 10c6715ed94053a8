"""Who did what in a video, from when to when."""

from dataclasses import dataclass
from typing import NamedTuple

from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

Track = tuple[int | None, str | None]  # A number and a class; two Nones stand for no object.


class TrackedAction(NamedTuple):
    """What one track does to another."""

    subject: Track
    verb: str
    object: Track
    phrase: str | None


@dataclass(frozen=True)
class Episode:
    """One row of ``episodes.csv``.

    Attributes:
        object_track: None, like ``object``, if the verb has no object.
        start: Seconds from the start of the video, like ``end``.
        score: The mean score of the frames that showed it.
        phrase: The typed phrase that it answers, if any.
        zone: The zone in which its subject spent most of it, if any.
        zone_seconds: Each zone that the subject was in, with the seconds spent there.
    """

    file_name: str
    subject_track: int
    subject: str
    verb: str
    object_track: int | None
    object: str | None
    start: float
    end: float
    score: float
    phrase: str | None = None
    zone: str | None = None
    zone_seconds: tuple[tuple[str, float], ...] = ()

    @property
    def action(self) -> TrackedAction:
        """What it is an episode of."""
        subject = (self.subject_track, self.subject)
        return TrackedAction(subject, self.verb, (self.object_track, self.object), self.phrase)


def tracks_of(found: ImagePrediction, vocabulary: Vocabulary) -> list[Track]:
    """Return each instance's track, and at the end that which ``NO_OBJECT`` indexes.

    The class is part of it, as a user's tracker may number each class on its own.
    """
    assert found.tracks is not None
    names = [vocabulary.objects[label] for label in found.labels.tolist()]
    return [*zip(found.tracks.tolist(), names, strict=True), (None, None)]
