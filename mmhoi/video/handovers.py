"""Handing over: an object goes from one subject to another, without lying anywhere between."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mmhoi.structures.boxes import aligned_iou, box_centres
from mmhoi.structures.episodes import Track
from mmhoi.structures.events import EventKind
from mmhoi.video.scene import HISTORY, MOVED, Event, History, Snapshot, distance

# Seconds.
MIN_HOLD = 0.4  # For how long a subject must have an object to itself.
MAX_LOOSE = 0.6  # For how long an object may be in nobody's reach.
MAX_PAUSE = 3.0  # For how long it may stay in one place between two holders.
MAX_OVERLAP = 0.35  # Subjects whose boxes had a higher IoU may only have swapped track numbers.


@dataclass
class _Possession:
    """Who has one object.

    Attributes:
        anchor: The snapshot of ``moved_at``, when the object had last moved, or else the first.
        score: The object's recent detection score.
        nearest_at: When the holder was last the subject nearest to it.
        rival: The only subject that has touched it since ``rival_since``.
        loose: For how long nobody has touched it, while the holder was in sight.
    """

    anchor: Snapshot
    score: float
    seen_at: float
    moved_at: float = -np.inf
    holder: Track | None = None
    nearest_at: float = 0.0
    rival: Track | None = None
    rival_since: float = 0.0
    loose: float = 0.0


class HandoverFinder:
    """Follows the objects of some classes in one shot."""

    def __init__(self, classes: Collection[str], history: History) -> None:
        self.classes = classes
        self.history = history
        self.possessions: dict[Track, _Possession] = {}

    def update(self) -> list[Event]:
        """Take the history's newest snapshot, and return what is now sure."""
        now = self.history[-1]
        events = []
        for row in now.objects.tolist():
            if now.tracks[row][1] in self.classes:
                new = _Possession(now, float(now.scores[row]), now.time)
                events += self._follow(self.possessions.setdefault(now.tracks[row], new), now, row)
        self.possessions = {
            track: one
            for track, one in self.possessions.items()
            if now.time - one.seen_at < HISTORY
        }
        return events

    def _follow(self, state: _Possession, now: Snapshot, row: int) -> list[Event]:
        state.seen_at = now.time
        state.score += min(self.history.step / MAX_PAUSE, 1) * (now.scores[row] - state.score)
        anchor = state.anchor
        old = anchor.rows[now.tracks[row]]
        if distance(anchor.edges[old], now.edges[row]) > MOVED * now.sizes[row]:
            state.anchor = now
            if any(now.looks_like(anchor, box) for box in (anchor.boxes[old], now.boxes[row])):
                state.holder = None  # Its track has only jumped to another object.
            else:
                state.moved_at = now.time
        touching = [now.tracks[one] for one in _nearest_first(now, row)]
        state.loose = (
            0 if touching else state.loose + self.history.step * (state.holder in now.rows)
        )
        if state.loose > MAX_LOOSE or (len(touching) > 1 and now.time - state.moved_at > MAX_PAUSE):
            state.holder = None
        if touching[:1] == [state.holder]:
            state.nearest_at = now.time
        if state.holder in touching or len(touching) > 1:
            state.rival = None
        elif touching and touching != [state.rival]:
            state.rival = touching[0]
            state.rival_since = now.time
        # What only lies beside a subject is not theirs.
        has_moved = state.moved_at > state.rival_since - MIN_HOLD
        if touching != [state.rival] or now.time - state.rival_since < MIN_HOLD or not has_moved:
            return []
        giver, receiver, time = state.holder, touching[0], state.nearest_at
        if giver not in now.rows and giver is not None and now.time - time < MAX_PAUSE:
            return []  # The holder may only be hidden behind the other.
        state.holder = receiver
        state.nearest_at = now.time
        if giver is None or giver not in now.rows or not self._met(giver, receiver, time):
            return []
        score = float(state.score**2 * now.scores[[now.rows[giver], now.rows[receiver]]].max())
        return [
            Event(EventKind.HAND_OVER, giver, now.tracks[row], time, score),
            Event(EventKind.RECEIVE, receiver, now.tracks[row], time, score),
        ]

    def _met(self, giver: Track, receiver: Track, time: float) -> bool:
        """Tell whether two subjects were seen side by side at a time, and stayed apart since."""
        both = [
            one
            for one in self.history.beyond(time - MAX_LOOSE, 1)
            if giver in one.rows and receiver in one.rows
        ]
        overlaps = [aligned_iou(*one.boxes[[one.rows[giver], one.rows[receiver]]]) for one in both]
        return bool(both[0].time <= time + MAX_LOOSE and np.max(overlaps) < MAX_OVERLAP)


def _nearest_first(now: Snapshot, row: int) -> list[int]:
    """Return the subjects that touch an object."""
    centres = box_centres(now.boxes)
    return sorted(now.touching(row), key=lambda one: float(np.hypot(*centres[one] - centres[row])))
