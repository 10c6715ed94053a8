"""From each frame's interactions to who did what, from when to when."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.episodes import Episode, Track, TrackedAction, tracks_of
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.settings import VideoSettings

HYSTERESIS = 2 / 3  # An episode starts at the threshold, and ends under this share of it.
FLOOR = 1 / 3  # Scores under this share of the threshold count as 0, and need not be passed in.
# A second subject doing the same to an object must last this many times `min_duration`.
SECONDARY_DURATION_FACTOR = 4
ONGOING_GRACE = 0.5  # Seconds of a gap in which an episode's label stays on screen.
REPORT_MEMORY = 120.0  # Seconds for which an episode is remembered, so that none is added for it.


class EpisodeSegmenter:
    """Follows the interactions of one video. It keeps only what is going on, or has just been."""

    def __init__(self, file_name: str, vocabulary: Vocabulary, settings: VideoSettings) -> None:
        self.file_name = file_name
        self.vocabulary = vocabulary
        self.settings = settings
        self.states: dict[TrackedAction, EpisodeState] = {}
        self.reported: deque[Episode] = deque()
        self.time: float | None = None
        self.shot_start = 0.0

    def update(
        self, frame: VideoFrame, found: ImagePrediction, thresholds: np.ndarray
    ) -> list[Episode]:
        """Take a frame's tracked interactions and their (T,) thresholds; return what has ended."""
        time = frame.time
        shot_start = frame.shot_start
        ended = self.close(shot_start) if shot_start != self.shot_start else []
        step = math.inf if self.time is None else time - self.time
        self.time = time
        self.shot_start = shot_start
        weight = 1 - math.exp(-step / self.settings.smoothing) if self.settings.smoothing else 1.0

        tracks = tracks_of(found, self.vocabulary)
        actions = list(self._actions(found, tracks))
        scores = dict(zip(actions, found.scores.tolist(), strict=True))
        for action, threshold in zip(actions, thresholds.tolist(), strict=True):
            self.states.setdefault(action, EpisodeState(threshold))
        present = set(tracks)
        for action, state in self.states.items():
            seen = action.subject in present and action.object in present
            state.advance(time, scores.get(action, 0.0) if seen else None, weight)
        self._mark_secondary()
        expired = [a for a, c in self.states.items() if c.has_expired(time, self.settings)]
        return ended + self._ended(expired, time)

    def close(self, time: float) -> list[Episode]:
        """End everything, at a cut or at the end of the video."""
        self.time = None
        return self._ended(list(self.states), time)

    def is_missed(self, episode: Episode) -> bool:
        """Tell whether the scores have given nothing like an episode that motion has shown."""
        now = self.time or episode.end
        lasting = [
            self._episode(action, state, now)
            for action, state in self.states.items()
            if state.start is not None and state.length(now) >= self.settings.min_duration
        ]
        gap = self.settings.max_gap
        return not any(
            (other.verb, other.object, other.phrase)
            == (episode.verb, episode.object, episode.phrase)
            # Either of the two may have got a new number on the way.
            and (
                other.subject_track == episode.subject_track
                or other.object_track == episode.object_track
            )
            and other.start - gap < episode.end
            and episode.start < other.end + gap
            for other in (*self.reported, *lasting)
        )

    def ongoing(self) -> tuple[Episode, ...]:
        """Return the open episodes as they stand, best first, also those in a short gap."""
        now = self.time or 0.0
        episodes = [
            self._episode(action, state, now)
            for action, state in self.states.items()
            if state.start is not None
            and (state.is_on or state.end is None or now - state.end < ONGOING_GRACE)
            and not self._is_passer_by(state, now)
        ]
        return tuple(sorted(episodes, key=lambda episode: -episode.score))

    def _actions(self, found: ImagePrediction, tracks: list[Track]) -> Iterator[TrackedAction]:
        phrases = [None] * len(found.verbs) if found.phrases is None else found.phrases
        columns = (found.subjects.tolist(), found.verbs.tolist(), found.objects.tolist(), phrases)
        for subject, verb, obj, phrase in zip(*columns, strict=True):
            yield TrackedAction(tracks[subject], self.vocabulary.verbs[verb], tracks[obj], phrase)

    def _ended(self, actions: list[TrackedAction], time: float) -> list[Episode]:
        """Forget these actions, and return those that lasted long enough as episodes."""
        states = {action: self.states.pop(action) for action in actions}
        episodes = [
            self._episode(action, state, time)
            for action, state in states.items()
            if state.start is not None
            and state.length(time) >= self.settings.min_duration
            and not self._is_passer_by(state, time)
        ]
        self.reported += episodes
        while self.reported and time - self.reported[0].end > REPORT_MEMORY:
            self.reported.popleft()
        return episodes

    def _mark_secondary(self) -> None:
        """Note who does to an object what another subject does meanwhile, and for longer."""
        competitors: dict[tuple[object, ...], list[EpisodeState]] = {}
        for action, state in self.states.items():
            if state.start is not None and action.object[0] is not None:
                competitors.setdefault(action[1:], []).append(state)
        for group in competitors.values():
            longest = max(group, key=lambda state: state.seen)
            for state in group if len(group) > 1 else ():
                state.is_secondary = state.seen < longest.seen and state.overlaps(longest)

    def _is_passer_by(self, state: "EpisodeState", time: float) -> bool:
        """Whoever walks past a held cup seems to hold it too, but not for long."""
        return (
            state.is_secondary
            and state.length(time) < SECONDARY_DURATION_FACTOR * self.settings.min_duration
        )

    def _episode(self, action: TrackedAction, state: "EpisodeState", time: float) -> Episode:
        (number, subject), verb, obj, phrase = action
        assert state.start is not None and number is not None and subject is not None
        span = state.start, time if state.end is None else state.end
        return Episode(self.file_name, number, subject, verb, *obj, *span, state.score, phrase)


@dataclass
class EpisodeState:
    """One action's scores over time.

    The smoothed score decides whether there is an episode. It lags, so the raw scores set the
    times. A frame stands for the time until the next.

    Attributes:
        smoothed: The score's moving average.
        is_secondary: Another subject does the same to the object meanwhile, and for longer.
        rose_at: When the raw score reached the threshold, while the smoothed one has yet to.
        start: When the episode started, if it has.
        end: When it was last going on; None while it is.
        seen: For how long frames have shown it, before the last frame.
        seen_at: The time of the last frame, if that showed it.
    """

    threshold: float
    smoothed: float = 0.0
    is_on: bool = False
    is_secondary: bool = False
    rose_at: float | None = None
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

    def overlaps(self, other: "EpisodeState") -> bool:
        """Tell whether two episodes, which have both started, share some time."""
        ends = [math.inf if state.end is None else state.end for state in (self, other)]
        return max(self.start or 0, other.start or 0) < min(ends)

    def length(self, time: float) -> float:
        """Return for how long it has been seen, if the last frame stands until ``time``."""
        return round(self.seen + (0 if self.seen_at is None else time - self.seen_at), 6)

    def advance(self, time: float, score: float | None, weight: float) -> None:
        """Take a frame's score. None, for a pair out of sight, keeps the smoothed one."""
        end_threshold = HYSTERESIS * self.threshold
        self.seen = self.length(time) if self.start is not None or self.rose_at is not None else 0
        self.seen_at = time if score is not None and score >= end_threshold else None
        if score is not None:
            self.smoothed += weight * (score - self.smoothed)
            self.is_on = self.smoothed >= (end_threshold if self.is_on else self.threshold)
            self.last_scored = time if score else self.last_scored
        if score is not None and self.is_on and score >= end_threshold:
            if self.start is None:
                self.start = time if self.rose_at is None else self.rose_at
            self.rose_at = self.end = None
            self.total += score
            self.frames += 1
            return
        if self.start is not None and self.end is None:
            self.end = time
        if score is not None and score >= self.threshold and self.rose_at is None:
            self.rose_at = time
        elif score is not None and max(score, self.smoothed) < end_threshold:
            self.rose_at = None

    def has_expired(self, time: float, settings: VideoSettings) -> bool:
        """Tell whether the episode is over, or there is no sign of one."""
        max_gap = settings.max_gap
        if self.rose_at is not None and time - self.rose_at > max(max_gap, 4 * settings.smoothing):
            self.rose_at = None
        if self.start is None:
            return time - self.last_scored > max_gap
        # A rise within the gap is given the time to show in the smoothed score.
        return self.end is not None and self.rose_at is None and time - self.end >= max_gap
