"""Getting on and off: a change in how a subject's box lies on a seat, a mount or a vehicle.

One function judges both, with the subject on the object after a moment or before it. So in a video
that is played backwards, each becomes the other.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mmhoi.structures.boxes import box_centres, box_sizes, covered_share
from mmhoi.structures.episodes import Track
from mmhoi.structures.events import ENCLOSED_VEHICLES, SEATS, EventKind
from mmhoi.structures.names import name_key
from mmhoi.video.scene import (
    HISTORY,
    MOVED,
    RESTING,
    Event,
    History,
    Snapshot,
    displacement,
    distance,
)

KINDS = {1: EventKind.GET_ON, -1: EventKind.GET_OFF}  # By the side in time on which they are on it.
# Seconds from the moment that is judged.
NEAR = (0.35, 1.35)  # Where the posture before and after it is taken.
FAR = (0, HISTORY / 2 - 0.2)  # Where a ride, or an absence, is looked for.
MOMENT_STEP = 0.19
# Shares of the standing subject's height.
SEATED = 0.15  # By how much the head sinks on sitting down.
RAISED = 0.08  # By how much the feet rise on mounting.
OFF_THE_GROUND = 0.08  # Of a mount's height: how far above its lower edge a rider's feet are.
INSIDE = 0.8  # The share of a subject's box that lies within a vehicle's when they go in.

Pair = tuple[Track, Track]


class _Sign(NamedTuple):
    """A moment that looks like an event. Those around a real one do too."""

    time: float
    strength: float
    score: float


class MountingFinder:
    """Follows the objects of some classes in one shot."""

    def __init__(self, classes: Collection[str], history: History) -> None:
        self.classes = classes
        self.history = history
        self.judged_until = -np.inf
        self.signs: dict[tuple[EventKind, Pair], list[_Sign]] = {}

    def update(self, is_last: bool = False) -> list[Event]:
        """Judge the moments whose future is known, or with ``is_last`` all that are left."""
        until = np.inf if is_last else self.history[-1].time - FAR[1]
        for moment in self.history.beyond(self.judged_until, 1) if self.classes else ():
            if self.judged_until + MOMENT_STEP <= moment.time <= until:
                self.judged_until = moment.time
                self._judge(moment)
        events = []
        for (kind, pair), signs in list(self.signs.items()):
            if is_last or self.judged_until - signs[-1].time > NEAR[1]:
                times, strengths, scores = np.transpose(self.signs.pop((kind, pair)))
                time = float(np.average(times, weights=strengths))
                events.append(Event(kind, *pair, time, float(scores.max())))
        return events

    def _judge(self, moment: Snapshot) -> None:
        for obj in moment.objects.tolist():
            for subject in moment.touching(obj) if moment.tracks[obj][1] in self.classes else ():
                pair = moment.tracks[subject], moment.tracks[obj]
                score = float(moment.scores[subject] * moment.scores[obj])
                for side, kind in KINDS.items():
                    if strength := self._strength(pair, moment, side):
                        sign = _Sign(moment.time, strength, score)
                        self.signs.setdefault((kind, pair), []).append(sign)

    def _strength(self, pair: Pair, moment: Snapshot, side: int) -> float:
        """Return how clearly the subject is on the object on one side of a moment only, or 0."""
        name = name_key(pair[1][1] or "")
        if name in ENCLOSED_VEHICLES:
            return float(self._goes_inside(pair, moment, side))
        on, off = (self._boxes(pair, moment, way, NEAR) for way in (side, -side))
        if not len(on) or not len(off):
            return 0
        # Relative to the object, which may be moving.
        on, off = (boxes - np.tile(boxes[:, 1:, 2:], 2) for boxes in (on, off))
        (sitter, seat), (stander, _) = np.median(on, axis=0), np.median(off, axis=0)
        halves = [np.median(half[:, 0], axis=0) for half in np.array_split(on, min(len(on), 2))]
        stays = distance(halves[0], halves[-1]) < RESTING * box_sizes(sitter)
        if not stays or not _is_on(sitter, seat, name):
            return 0
        _, sunk, _, lowered = (sitter - stander) / (stander[3] - stander[1])
        if name in SEATS:
            strength = min(sunk, sunk - lowered) / SEATED
            return strength if strength > 1 else 0
        if -lowered > RAISED:
            return -lowered / RAISED
        # A rider whose feet hardly rise is told from a passer-by by riding away.
        return 0.1 * (not _is_on(stander, seat, name) and self._rides(pair, moment, side))

    def _rides(self, pair: Pair, moment: Snapshot, side: int) -> bool:
        boxes = self._boxes(pair, moment, side, (NEAR[0], FAR[1]))
        own, mounts = displacement(boxes[0], boxes[-1])
        travelled = np.hypot(*mounts)
        is_far = travelled > MOVED * box_sizes(boxes[0]).min()
        return bool(is_far and np.hypot(*own - mounts) < travelled / 2)

    def _goes_inside(self, pair: Pair, moment: Snapshot, side: int) -> bool:
        """Tell whether a subject walks up to a standing vehicle, and is then out of sight."""
        subject, vehicle = pair
        inside = [
            one for one in self._window(moment, side, (NEAR[0], FAR[1])) if vehicle in one.rows
        ]
        outside = self._boxes(pair, moment, -side, FAR)
        if not (inside and len(outside)) or any(subject in one.rows for one in inside):
            return False
        door = moment.boxes[[moment.rows[subject], moment.rows[vehicle]]]
        walked, driven = distance(door, outside[-1]) / box_sizes(door[0])
        is_at_door = covered_share(*door) > INSIDE and walked > MOVED and driven < RESTING
        is_whole = not np.isnan(moment.edges[moment.rows[subject], ::2]).any()
        is_long = abs(inside[-1].time - moment.time) > NEAR[1]
        return bool(is_at_door and is_whole and is_long and inside[len(inside) // 2].shows(door[0]))

    def _window(self, moment: Snapshot, side: int, span: tuple[float, float]) -> list[Snapshot]:
        beyond = self.history.beyond(moment.time, side)
        return [one for one in beyond if span[0] <= abs(one.time - moment.time) <= span[1]]

    def _boxes(
        self, pair: Pair, moment: Snapshot, side: int, span: tuple[float, float]
    ) -> np.ndarray:
        """Return (T, 2, 4): a pair's boxes on one side of a moment, the nearest first."""
        subject, obj = pair
        boxes = [
            one.boxes[[one.rows[subject], one.rows[obj]]]
            for one in self._window(moment, side, span)
            if subject in one.rows and obj in one.rows
        ]
        return np.reshape(boxes, (-1, 2, 4))


def _is_on(subject: np.ndarray, obj: np.ndarray, name: str) -> bool:
    """Tell whether two boxes lie as those of a sitter and a seat, or a rider and a mount, would."""
    if not obj[0] < box_centres(subject)[0] < obj[2] or subject[3] < obj[1]:
        return False
    ground = obj[3] - OFF_THE_GROUND * (obj[3] - obj[1])
    return name in SEATS or bool(subject[1] < obj[1] and subject[3] < ground)
