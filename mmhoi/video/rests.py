"""`Rest`: a stretch of time in which an object stays in one place."""

from dataclasses import dataclass, field

import numpy as np

from mmhoi.structures.boxes import aligned_iou, covered_share
from mmhoi.structures.episodes import Track
from mmhoi.video.scene import RESTING, Snapshot, distance

MIN_REST = 0.4  # Seconds. A shorter stay is no rest.
MIN_ABSENCE = 0.3  # Seconds after which a subject has left, and was not only missed.
ADAPTATION = 3.0  # Seconds over which a rest's place is averaged.
SAME_PLACE = 0.5  # The share of the smaller of two boxes that the other must cover.


@dataclass(eq=False)
class _Companion:
    """A subject that has stood by an object ever since it came to rest, and so may hold it.

    It is known by its place, so that a new track number does not count as leaving.
    """

    box: np.ndarray
    edges: np.ndarray
    tolerance: float
    tracks: set[Track] = field(default_factory=set)
    absence: float = 0.0


class Rest:
    """It belongs to a place and a class, so that it outlasts a change of the object's track.

    Attributes:
        start: When the object was first seen there, with ``first_track``.
        end: When it was last seen there, with ``last_track``.
        misses: How often the place was in sight and no box was found, before ``end``.
        clear: The last snapshot in which no subject was near it, or else one that showed it.
    """

    def __init__(self, snapshot: Snapshot, row: int) -> None:
        self.label = snapshot.labels[row]
        self.box = snapshot.boxes[row]
        self.edges = snapshot.edges[row]
        self.size = snapshot.sizes[row]
        self.start = self.end = snapshot.time
        self.first_track = self.last_track = snapshot.tracks[row]
        self.sightings = 0
        self.misses = 0
        self.new_misses = 0
        self.score = 0.0
        self.clear: Snapshot | None = None
        self.companions: list[_Companion] = []

    @property
    def is_confirmed(self) -> bool:
        """Whether it has lasted long enough to be a rest."""
        return round(self.end - self.start, 6) >= MIN_REST

    def may_be_held_by(self, subject: Track) -> bool:
        """Tell whether a subject has been by the object all the time, without moving."""
        return any(subject in companion.tracks for companion in self.companions)

    def extend(self, snapshot: Snapshot, row: int, step: float) -> None:
        """Take a sighting, ``step`` seconds after the last snapshot."""
        self.sightings += 1
        weight = max(1 / self.sightings, min(step / ADAPTATION, 1))
        self.box = self.box + weight * (snapshot.boxes[row] - self.box)
        self.size += weight * (snapshot.sizes[row] - self.size)
        self.score += weight * (float(snapshot.scores[row]) - self.score)
        edges = self.edges + weight * (snapshot.edges[row] - self.edges)
        self.edges = np.where(np.isnan(edges), np.fmax(self.edges, snapshot.edges[row]), edges)
        self.misses += self.new_misses
        self.new_misses = 0
        touching = snapshot.touching(row)
        if not touching or (self.clear is None and snapshot.shows(self.box)):
            self.clear = snapshot
        self._follow_companions(snapshot, touching, step)
        self.end = snapshot.time
        self.last_track = snapshot.tracks[row]

    def _follow_companions(self, snapshot: Snapshot, touching: list[int], step: float) -> None:
        for companion in self.companions:
            companion.absence += min(step, MIN_ABSENCE / 2)
        for row in touching:
            box, edges = snapshot.boxes[row], snapshot.edges[row]
            own = [
                one
                for one in self.companions
                if aligned_iou(one.box, box) > 0.3 and distance(one.edges, edges) < one.tolerance
            ]
            if not own and not self.is_confirmed:
                # Whoever carries an object slowly moves as far as it does, and must still count.
                tolerance = max(RESTING * snapshot.sizes[row], 3 * RESTING * self.size)
                own = [_Companion(box, edges, tolerance)]
                self.companions += own
            for companion in own:
                companion.absence = 0
                companion.tracks.add(snapshot.tracks[row])
        self.companions = [one for one in self.companions if one.absence <= MIN_ABSENCE]


def match_rests(rests: list[Rest], snapshot: Snapshot, rows: np.ndarray) -> list[Rest | None]:
    """Return the rest that each of some boxes continues, if any."""
    if not rests or not len(rows):
        return [None] * len(rows)
    places = np.array([rest.box for rest in rests])
    boxes = snapshot.boxes[rows, None]
    moved = distance(np.array([rest.edges for rest in rests]), snapshot.edges[rows, None])
    fits = moved < RESTING * np.array([rest.size for rest in rests])
    fits &= snapshot.labels[rows, None] == [rest.label for rest in rests]
    fits &= np.maximum(covered_share(places, boxes), covered_share(boxes, places)) > SAME_PLACE
    # A lasting rest goes before one that a stray box has just begun.
    priority = fits * (aligned_iou(places, boxes) + [rest.is_confirmed for rest in rests])
    return [rests[own.argmax()] if own.any() else None for own in priority]
