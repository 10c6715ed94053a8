"""From each frame's interactions to who did what, from when to when."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.settings import VideoSettings

RELEASE = 2 / 3  # An episode starts at the threshold, and goes on down to this share of it.
FLOOR = 1 / 3  # Scores under this share of the threshold count as 0, and need not be passed in.
SECOND = 4  # How many times `min_duration` it takes to join in what another does to an object.
LULL = 0.5  # Seconds for which an episode still counts as ongoing, so that its label is steady.

Track = tuple[int | None, str | None]  # A number and a class; two Nones stand for no object.


class Action(NamedTuple):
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

    @property
    def action(self) -> Action:
        """What it is an episode of."""
        subject, thing = (self.subject_track, self.subject), (self.object_track, self.object)
        return Action(subject, self.verb, thing, self.phrase)


class EpisodeSegmenter:
    """Follows the interactions of one video. It keeps only what is going on, or has just been."""

    def __init__(self, file_name: str, vocabulary: Vocabulary, settings: VideoSettings) -> None:
        self.file_name = file_name
        self.vocabulary = vocabulary
        self.settings = settings
        self.courses: dict[Action, _Course] = {}
        self.time: float | None = None
        self.shot_start = 0.0

    def update(
        self, frame: VideoFrame, found: ImagePrediction, thresholds: np.ndarray
    ) -> list[Episode]:
        """Take a frame's tracked interactions and their (T,) thresholds; return what has ended."""
        time, shot_start = frame.time, frame.shot_start
        ended = self.close(shot_start) if shot_start != self.shot_start else []
        step = math.inf if self.time is None else time - self.time
        self.time, self.shot_start = time, shot_start
        weight = 1 - math.exp(-step / self.settings.smoothing) if self.settings.smoothing else 1.0

        tracks = tracks_of(found, self.vocabulary)
        actions = list(self._actions(found, tracks))
        scores = dict(zip(actions, found.scores.tolist(), strict=True))
        for action, threshold in zip(actions, thresholds.tolist(), strict=True):
            self.courses.setdefault(action, _Course(threshold))
        present = set(tracks)
        for action, course in self.courses.items():
            seen = action.subject in present and action.object in present
            course.advance(time, scores.get(action, 0.0) if seen else None, weight)
        self._mark_seconds()
        lapsed = [a for a, c in self.courses.items() if c.has_lapsed(time, self.settings)]
        return ended + self._ended(lapsed, time)

    def close(self, time: float) -> list[Episode]:
        """End everything, at a cut or at the end of the video."""
        self.time = None
        return self._ended(list(self.courses), time)

    def ongoing(self) -> tuple[Episode, ...]:
        """Return the open episodes as they stand, best first, those in a short lull included."""
        now = self.time or 0.0
        episodes = [
            self._episode(action, course, now)
            for action, course in self.courses.items()
            if course.start is not None
            and (course.is_on or course.end is None or now - course.end < LULL)
            and not self._is_passer_by(course, now)
        ]
        return tuple(sorted(episodes, key=lambda episode: -episode.score))

    def _actions(self, found: ImagePrediction, tracks: list[Track]) -> Iterator[Action]:
        phrases = [None] * len(found.verbs) if found.phrases is None else found.phrases
        columns = (found.subjects.tolist(), found.verbs.tolist(), found.objects.tolist(), phrases)
        for subject, verb, thing, phrase in zip(*columns, strict=True):
            yield Action(tracks[subject], self.vocabulary.verbs[verb], tracks[thing], phrase)

    def _ended(self, actions: list[Action], time: float) -> list[Episode]:
        """Forget these actions, and return those that lasted long enough as episodes."""
        courses = {action: self.courses.pop(action) for action in actions}
        return [
            self._episode(action, course, time)
            for action, course in courses.items()
            if course.start is not None
            and course.length(time) >= self.settings.min_duration
            and not self._is_passer_by(course, time)
        ]

    def _mark_seconds(self) -> None:
        """Note who does to an object what another subject does meanwhile, and for longer."""
        rivals: dict[tuple[object, ...], list[_Course]] = {}
        for action, course in self.courses.items():
            if course.start is not None and action.object[0] is not None:
                rivals.setdefault(action[1:], []).append(course)
        for group in rivals.values():
            longest = max(group, key=lambda course: course.seen)
            for course in group if len(group) > 1 else ():
                course.is_second = course.seen < longest.seen and course.overlaps(longest)

    def _is_passer_by(self, course: "_Course", time: float) -> bool:
        """Whoever walks past a held cup seems to hold it too, but not for long."""
        return course.is_second and course.length(time) < SECOND * self.settings.min_duration

    def _episode(self, action: Action, course: "_Course", time: float) -> Episode:
        (number, subject), verb, thing, phrase = action
        assert course.start is not None and number is not None and subject is not None
        span = course.start, time if course.end is None else course.end
        return Episode(self.file_name, number, subject, verb, *thing, *span, course.score, phrase)


def tracks_of(found: ImagePrediction, vocabulary: Vocabulary) -> list[Track]:
    """Return each instance's track, and at the end that which ``NO_OBJECT`` indexes.

    The class is part of it, as a user's tracker may number each class on its own.
    """
    assert found.tracks is not None
    names = [vocabulary.objects[label] for label in found.labels.tolist()]
    return [*zip(found.tracks.tolist(), names, strict=True), (None, None)]


@dataclass
class _Course:
    """One action's scores over time.

    The smoothed score decides whether there is an episode. It lags, so the raw scores set the
    times. A frame stands for the time until the next.

    Attributes:
        level: The smoothed score.
        is_second: Another subject does the same to the object meanwhile, and for longer.
        rise: When the raw score reached the threshold, while the smoothed one has yet to.
        start: When the episode started, if it has.
        end: When it was last going on; None while it is.
        seen: For how long frames have shown it, before the last frame.
        seen_at: The time of the last frame, if that showed it.
    """

    threshold: float
    level: float = 0.0
    is_on: bool = False
    is_second: bool = False
    rise: float | None = None
    start: float | None = None
    end: float | None = None
    seen: float = 0.0
    seen_at: float | None = None
    last_scored: float = 0.0
    total: float = 0.0
    frames: int = 0

    @property
    def score(self) -> float:
        return self.total / self.frames

    def overlaps(self, other: "_Course") -> bool:
        """Tell whether two episodes, which have both started, share some time."""
        ends = [math.inf if course.end is None else course.end for course in (self, other)]
        return max(self.start or 0, other.start or 0) < min(ends)

    def length(self, time: float) -> float:
        """Return for how long it has been seen, if the last frame stands until ``time``."""
        return round(self.seen + (0 if self.seen_at is None else time - self.seen_at), 6)

    def advance(self, time: float, score: float | None, weight: float) -> None:
        """Take a frame's score. It is None, and the level is held, if the pair is not in sight."""
        release = RELEASE * self.threshold
        self.seen = self.length(time) if self.start is not None or self.rise is not None else 0
        self.seen_at = time if score is not None and score >= release else None
        if score is not None:
            self.level += weight * (score - self.level)
            self.is_on = self.level >= (release if self.is_on else self.threshold)
            self.last_scored = time if score else self.last_scored
        if score is not None and self.is_on and score >= release:
            if self.start is None:
                self.start = time if self.rise is None else self.rise
            self.rise = self.end = None
            self.total, self.frames = self.total + score, self.frames + 1
            return
        if self.start is not None and self.end is None:
            self.end = time
        if score is not None and score >= self.threshold and self.rise is None:
            self.rise = time
        elif score is not None and max(score, self.level) < release:
            self.rise = None

    def has_lapsed(self, time: float, settings: VideoSettings) -> bool:
        """Tell whether the episode is over, or there is no sign of one."""
        max_gap = settings.max_gap
        if self.rise is not None and time - self.rise > max(max_gap, 4 * settings.smoothing):
            self.rise = None
        if self.start is None:
            return time - self.last_scored > max_gap
        # A rise within the gap is given the time to show in the smoothed score.
        return self.end is not None and self.rise is None and time - self.end >= max_gap
