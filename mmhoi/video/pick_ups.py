"""Picking up and putting down: the end and the start of an object's rest.

One function judges both, looking forward from the end or back from the start. So in a video that
is played backwards, each becomes the other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from mmhoi.structures.boxes import box_centres, boxes_touch, covered_share
from mmhoi.structures.episodes import Track
from mmhoi.structures.events import EventKind
from mmhoi.video.rests import MIN_REST, Rest, match_rests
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

FORWARD, BACKWARD = 1, -1
KINDS = {FORWARD: EventKind.PICK_UP, BACKWARD: EventKind.PUT_DOWN}
# Seconds.
EVIDENCE = 1.2  # For how long the moved object, or its empty place, is watched.
JUDGING_STEP = 0.25  # Between two looks at the rests that have ended.
GRIP = 0.4  # How near to the rest's end or start a subject's touch counts.
SETTLING = 2.0  # How long an object must lie beside someone who stays, to have been put down.
MIN_TOUCHING = 0.4  # The share of the object's way on which its carrier, where seen, touches it.
MAX_MISSED = 0.3  # An object that the detector misses more often is not gone when it is missed.


class _Sighting(NamedTuple):
    snapshot: Snapshot
    row: int
    rest: Rest


class _Claim(NamedTuple):
    """An event, if the object did not rest in its subject's hand.

    Attributes:
        is_lift: The object went up from, or down to, a place where no hand would hold it.
    """

    event: Event
    is_lift: bool = False


class PickUpFinder:
    """Follows the objects of some classes in one shot."""

    def __init__(self, classes: Collection[str], history: History) -> None:
        self.classes = classes
        self.history = history
        self.rests: list[Rest] = []
        self.judged_at = -np.inf
        self.paths: dict[Track, list[_Sighting]] = {}
        self.arrivals: dict[Rest, _Claim] = {}  # Each waits for its subject to leave.

    def update(self, is_last: bool = False) -> list[Event]:
        """Take the history's newest snapshot, or with ``is_last`` none; return what is now sure."""
        now = self.history[-1]
        if not is_last:
            self._follow(now)
        events: list[Event] = []
        if is_last or now.time - self.judged_at >= JUDGING_STEP:
            self.judged_at = now.time
            events += self._departures(now, waits=not is_last)
        self.rests = [
            rest
            for rest in self.rests
            if now.time - rest.end < (HISTORY - GRIP if rest.is_confirmed else MIN_REST)
        ]
        return [*events, *self._arrivals()]

    def _departures(self, now: Snapshot, waits: bool) -> Iterator[Event]:
        latest = now.time - EVIDENCE * waits
        for rest in [rest for rest in self.rests if rest.end < latest and rest.is_confirmed]:
            if claim := self._claim(rest, FORWARD, waits):
                self.rests.remove(rest)
                if claim.is_lift or not rest.may_be_held_by(claim.event.subject):
                    yield claim.event

    def _arrivals(self) -> Iterator[Event]:
        for rest, (event, is_lift) in list(self.arrivals.items()):
            has_settled = is_lift and rest.end - rest.start >= SETTLING
            is_put_down = has_settled or not rest.may_be_held_by(event.subject)
            if is_put_down or rest not in self.rests:
                del self.arrivals[rest]
            if is_put_down:
                yield event._replace(time=self._settled_at(rest))

    def _follow(self, now: Snapshot) -> None:
        """Extend or begin a rest with each box, and judge the start of each that is confirmed."""
        rows = np.array([row for row in now.objects if now.tracks[row][1] in self.classes], int)
        for row, matched in zip(rows.tolist(), match_rests(self.rests, now, rows), strict=True):
            rest = matched or Rest(now, row)
            self.paths.setdefault(now.tracks[row], []).append(_Sighting(now, row, rest))
            if matched is None:
                self.rests.append(rest)
            elif rest.end == now.time:  # A second box of the same object.
                continue
            was_confirmed = rest.is_confirmed
            rest.extend(now, row, self.history.step)
            if rest.is_confirmed and not was_confirmed and (claim := self._claim(rest, BACKWARD)):
                self.arrivals[rest] = claim
        for rest in self.rests:
            rest.new_misses += rest.end < now.time and now.shows(rest.box)
        oldest = self.history[0].time
        self.paths = {
            track: [one for one in path if one.snapshot.time >= oldest]
            for track, path in self.paths.items()
            if path[-1].snapshot.time >= oldest
        }

    def _claim(self, rest: Rest, direction: int, waits: bool = False) -> _Claim | None:
        """Judge what came after a rest, or before it.

        Args:
            waits: Give no claim while more evidence is to come.
        """
        edge = rest.end if direction == FORWARD else rest.start
        track = rest.last_track if direction == FORWARD else rest.first_track
        path = list(self._path(rest, track, edge, direction))
        edges = np.reshape([one.snapshot.edges[one.row] for one in path], (-1, 4))
        way = list(compress(path, distance(rest.edges, edges) > MOVED * rest.size))
        way = [one for one in way if abs(one.snapshot.time - way[0].snapshot.time) <= EVIDENCE]
        carrier = self._carrier(rest, edge, way)
        if carrier is None:
            return None
        in_sight = [one for one in self.history.beyond(edge, direction) if one.shows(rest.box)]
        if not (way or _is_gone(rest, path, in_sight)):
            return None
        since = way[0].snapshot.time if way else in_sight[0].time
        if waits and self.history[-1].time - since < EVIDENCE:
            return None
        in_sight = [one for one in in_sight if (one.time - since) * direction <= EVIDENCE]
        if self._is_illusion(rest, edge, way, in_sight):
            return None
        subject, score = carrier
        on_its_way = [one.snapshot.scores[one.row] for one in way] or [rest.score]
        score *= rest.score * float(max(on_its_way))
        shows_grip = any(subject in _touching(one, rest.box) for one in self._around(edge))
        event = Event(KINDS[direction], subject, track, edge, score, shows_grip)
        return _Claim(event, _is_lift(rest, subject, way))

    def _around(self, time: float) -> list[Snapshot]:
        return [one for one in self.history if abs(one.time - time) <= GRIP]

    def _is_illusion(
        self, rest: Rest, edge: float, way: list[_Sighting], in_sight: list[Snapshot]
    ) -> bool:
        """A detector may lose an object that has not moved, and a track may jump to a neighbour.

        Then the place looks as it did, or the track goes where something was already.
        """
        if (
            rest.clear
            and in_sight
            and all(x.looks_like(rest.clear, rest.box) for x in in_sight[-3:])
        ):
            return True
        at_edge = min(self.history, key=lambda one: abs(one.time - edge))
        were_there = [at_edge.looks_like(x.snapshot, x.snapshot.boxes[x.row]) for x in way[::3]]
        return sum(were_there) > len(were_there) / 2

    def _settled_at(self, rest: Rest) -> float:
        """Return when the object last came to where it is. It may have been lowered slowly."""
        path = self.paths.get(rest.first_track, [])
        times = np.array([one.snapshot.time for one in path])
        if not len(path) or times[0] >= rest.start:
            return rest.start
        edges = np.array([one.snapshot.edges[one.row] for one in path])
        distances = distance(edges[-1], edges) / rest.size
        came_at = times[(distances > MOVED) & (times < rest.start)].max(initial=-np.inf)
        is_there = (distances < RESTING) & (times > came_at)
        return float(times[is_there][0]) if came_at > -np.inf else rest.start

    def _path(self, rest: Rest, track: Track, edge: float, direction: int) -> Iterator[_Sighting]:
        """Yield a track's sightings beyond a rest, until it is on an object that lies elsewhere."""
        for sighting in self.paths.get(track, [])[::direction]:
            other = sighting.rest
            if (sighting.snapshot.time - edge) * direction <= 0:
                continue
            is_neighbour = other.start < rest.end and rest.start < other.end
            is_neighbour &= distance(rest.edges, other.edges) > MOVED * rest.size
            if other is not rest and other.is_confirmed and (is_neighbour or not other.companions):
                return
            yield sighting

    def _carrier(self, rest: Rest, edge: float, way: list[_Sighting]) -> tuple[Track, float] | None:
        """Return the subject that touched the object longest and most steadily, with its score."""
        offsets = defaultdict[Track, list[np.ndarray]](list)
        scores = defaultdict[Track, list[float]](list)
        places = [(one, rest.box) for one in self._around(edge)]
        places += [(one.snapshot, one.snapshot.boxes[one.row]) for one in way]
        for snapshot, box in places:
            for subject in _touching(snapshot, box):
                row = snapshot.rows[subject]
                offset = box_centres(box) - box_centres(snapshot.boxes[row])
                offsets[subject].append(offset / snapshot.sizes[row])
                scores[subject].append(float(snapshot.scores[row]))
        steadiness = {
            subject: sum(scores[subject]) / (0.2 + np.linalg.norm(np.std(own, axis=0)))
            for subject, own in offsets.items()
            if _goes_along(subject, way)
        }
        best = max(steadiness, key=steadiness.__getitem__, default=None)
        return None if best is None else (best, max(scores[best]))


def _touching(snapshot: Snapshot, place: np.ndarray) -> list[Track]:
    (touches,) = boxes_touch(place[None], snapshot.boxes[snapshot.subjects])
    return [snapshot.tracks[row] for row in snapshot.subjects[touches]]


def _is_gone(rest: Rest, path: list[_Sighting], in_sight: list[Snapshot]) -> bool:
    """Tell whether an object that was steadily found is missing from a place that is in sight."""
    is_steady = rest.misses <= MAX_MISSED * (rest.misses + rest.sightings)
    lingers = len(path) > 1 and abs(path[-1].snapshot.time - path[0].snapshot.time) >= MIN_REST
    is_long = len(in_sight) > 1 and abs(in_sight[-1].time - in_sight[0].time) >= EVIDENCE
    return is_steady and is_long and not lingers


def _goes_along(subject: Track, way: list[_Sighting]) -> bool:
    """Tell whether a subject stays with a moving object, unlike one that it rolls away from."""
    touches = [
        snapshot.rows[subject] in snapshot.touching(row)
        for snapshot, row, _ in way
        if subject in snapshot.rows
    ]
    return sum(touches) >= MIN_TOUCHING * len(touches)


def _is_lift(rest: Rest, subject: Track, way: list[_Sighting]) -> bool:
    """Tell whether the object is raised from beside or below a subject that stays in place.

    Whoever sits at a desk never leaves the cup on it, so this must tell the desk from the hand.
    """
    seen = [(one.snapshot, one.row) for one in way if subject in one.snapshot.rows]
    if not seen:
        return False
    snapshot, row = seen[len(seen) // 2]
    own = snapshot.rows[subject]
    places = [one for one in rest.companions if subject in one.tracks]
    if not places or distance(places[0].edges, snapshot.edges[own]) > places[0].tolerance:
        return False
    _, top, _, bottom = places[0].box
    is_low = rest.box[3] > bottom - 0.15 * (bottom - top)
    is_beside = covered_share(rest.box, places[0].box) < 0.5 and rest.box[3] > (top + bottom) / 2
    rise = -displacement(rest.edges, snapshot.edges[row])[1]
    return bool(
        (is_low or is_beside) and rise > MOVED * rest.size and rest.size < snapshot.sizes[own] / 2
    )
