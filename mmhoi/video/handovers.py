"""Handing over: an object goes from one subject to another, without lying anywhere between."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mmhoi.structures.boxes import aligned_iou, box_centres, covered_share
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
        nearest_at: When the holder was last the subject nearest to it; ``alone_at``, the only one.
        rival: The only subject that has touched it since ``rival_since``.
        loose: For how long nobody has touched it. If it never ``was_loose``, it may have
            come into sight in someone's hand.
    """

    anchor: Snapshot
    score: float
    seen_at: float
    moved_at: float = -np.inf
    holder: Track | None = None
    nearest_at: float = 0.0
    alone_at: float = 0.0
    rival: Track | None = None
    rival_since: float = 0.0
    loose: float = 0.0
    was_loose: bool = False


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
        self._follow_object(state, now, row)
        near = [now.tracks[one] for one in _reaching(now, row)]
        state.loose = 0 if near else state.loose + self.history.step
        state.was_loose |= state.loose > MAX_LOOSE
        is_let_go = state.loose > MAX_LOOSE and state.holder in now.rows
        if near == [state.holder]:
            state.alone_at = now.time
        if is_let_go or now.time - max(state.alone_at, state.moved_at) > MAX_PAUSE:
            state.holder = None
        if near[:1] == [state.holder]:
            state.nearest_at = now.time
        if len(near) != 1 or near == [state.holder]:
            state.rival = None if near else state.rival
            return []
        if near != [state.rival]:
            state.rival = near[0]
            state.rival_since = now.time
        # What only lies beside a subject is not theirs.
        has_moved = state.moved_at > state.rival_since - MIN_HOLD
        has_it = has_moved or not (state.was_loose or state.holder or _is_low(now, row, near[0]))
        if now.time - state.rival_since < MIN_HOLD or not has_it:
            return []
        return self._change_holder(state, now, row, near[0])

    def _follow_object(self, state: _Possession, now: Snapshot, row: int) -> None:
        state.seen_at = now.time
        state.score += min(self.history.step / MAX_PAUSE, 1) * (now.scores[row] - state.score)
        anchor = state.anchor
        old = anchor.rows[now.tracks[row]]
        if distance(anchor.edges[old], now.edges[row]) > MOVED * now.sizes[row]:
            state.anchor = now
            if any(now.looks_like(anchor, box) for box in (anchor.boxes[old], now.boxes[row])):
                state.holder = None  # Its track has only jumped to another object.
                state.was_loose = True
            else:
                state.moved_at = now.time

    def _change_holder(
        self, state: _Possession, now: Snapshot, row: int, receiver: Track
    ) -> list[Event]:
        giver = state.holder
        time = state.nearest_at
        if giver is not None and giver not in now.rows and now.time - time < MAX_PAUSE:
            return []  # The holder may only be hidden behind the other.
        state.holder = receiver
        state.nearest_at = state.alone_at = now.time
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


def _reaching(now: Snapshot, row: int) -> list[int]:
    """Return the subjects in whose boxes an object lies, or else that touch it; nearest first."""
    touching = now.touching(row)
    around = [one for one in touching if covered_share(now.boxes[row], now.boxes[one]) > 0.5]
    offsets = box_centres(now.boxes) - box_centres(now.boxes[row])
    return sorted(around or touching, key=lambda one: float(np.hypot(*offsets[one])))


def _is_low(now: Snapshot, row: int, subject: Track) -> bool:
    """Tell whether an object is in a subject's lowest quarter, as one on their desk is."""
    _, top, _, bottom = now.boxes[now.rows[subject]]
    return bool(now.boxes[row, 3] > bottom - (bottom - top) / 4)
