"""Correcting a frame's scores by what a single frame cannot show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmhoi.inference.prompts import Prompts
from mmhoi.structures.boxes import box_centres, box_sizes, covered_share
from mmhoi.structures.episodes import Track
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary
from mmhoi.video.scene import MOVED, RESTING, Snapshot, displacement, distance

# Also as V-COCO spells them.
CARRYING = ("carry", "carry_obj")
HOLDING = ("hold", "hold_obj")
SITTING = ("sit_on", "sit_in", "sit_instr")
MEMORY = 2.0  # Seconds for which a pair may be apart or out of sight.
RECENT = 0.7  # Seconds for which a move tells of the present.
GROWTH = 0.2  # By how much two boxes must grow or shrink together, on a way towards the camera.
BEHIND = 0.6  # The share of a seat's box within a sitter's, where it shows only at one side.
SEAT_LOYALTY = 1.5  # How much higher another seat must score than the one that a subject is on.


@dataclass
class _Steps:
    """When a track last moved by a fifth of its size: ``since`` one time, until ``moved_at``."""

    edges: np.ndarray
    since: float
    moved_at: float
    seen_at: float

    def follow(self, now: Snapshot, row: int) -> None:
        self.seen_at = now.time
        if distance(self.edges, now.edges[row]) > RESTING * now.sizes[row]:
            self.edges = now.edges[row]
            self.since = self.moved_at
            self.moved_at = now.time


@dataclass
class _Bond:
    """A subject and an object that touch.

    Attributes:
        edges: (2, 4) their boxes when the object last moved, with the ``sizes`` of those.
    """

    edges: np.ndarray
    sizes: np.ndarray
    seen_at: float
    moved_together: bool = False

    def follow(self, now: Snapshot, rows: list[int]) -> None:
        self.seen_at = now.time
        if self.moved_together:
            return
        sizes = box_sizes(now.boxes[rows])
        own, other = displacement(self.edges, now.edges[rows])
        growth = np.log(sizes / self.sizes)
        grow_together = np.abs(growth).min() > GROWTH and np.ptp(growth) < GROWTH / 2
        moved = np.hypot(*other)
        if grow_together or moved > MOVED * now.sizes[rows].min():
            self.moved_together = bool(grow_together or np.hypot(*own - other) < moved / 2)
            self.edges = now.edges[rows]
            self.sizes = sizes


class StateCorrector:
    """Applies three rules to the interactions of one shot.

    - What has never moved with a subject is not carried by them.
    - What stays behind while a subject moves on is not held by them.
    - A subject sits on one seat, which is under them.
    """

    def __init__(self) -> None:
        self.steps: dict[Track, _Steps] = {}
        self.bonds: dict[tuple[Track, Track], _Bond] = {}
        self.seats: set[tuple[Track, Track]] = set()

    def follow(self, now: Snapshot) -> None:
        """Take the next snapshot."""
        for obj, track in enumerate(now.tracks):
            first = _Steps(now.edges[obj], -np.inf, now.time, now.time)
            self.steps.setdefault(track, first).follow(now, obj)
            for subject in now.touching(obj):
                rows = [subject, obj]
                pair = now.tracks[subject], track
                if pair in self.bonds:
                    self.bonds[pair].follow(now, rows)
                elif subject != obj:
                    self.bonds[pair] = _Bond(now.edges[rows], box_sizes(now.boxes[rows]), now.time)
        self.steps = {
            key: one for key, one in self.steps.items() if now.time - one.seen_at < MEMORY
        }
        self.bonds = {
            key: one for key, one in self.bonds.items() if now.time - one.seen_at < MEMORY
        }

    def correct(self, found: ImagePrediction, now: Snapshot, prompts: Prompts) -> ImagePrediction:
        """Return a snapshot's interactions, with a score of 0 where a rule denies them."""
        together = np.zeros((len(now.tracks), len(now.tracks)), bool)
        for (subject, obj), bond in self.bonds.items():
            if subject in now.rows and obj in now.rows:
                together[now.rows[subject], now.rows[obj]] = bond.moved_together
        steps = [self.steps[track] for track in now.tracks]
        since, moved_at = np.reshape([(one.since, one.moved_at) for one in steps], (-1, 2)).T
        # The subject is taking steps, and the object has not moved since before the last of those.
        passing = (now.time - moved_at < RECENT)[:, None] & (moved_at <= since[:, None])
        vocabulary = prompts.vocabulary
        pairs = found.subjects, found.objects
        scores = found.scores.copy()
        scores[_is_of(CARRYING, found, vocabulary) & ~together[pairs]] = 0
        scores[_is_of(CARRYING + HOLDING, found, vocabulary) & passing[pairs]] = 0
        sitting = _is_of(SITTING, found, vocabulary)
        scores[sitting] *= self._is_own_seat(found.take(sitting), now)
        for phrase in prompts.phrases:  # Who cannot be carrying something is "not carrying" it.
            denied = None if phrase.affirmed or phrase.choices else phrase.denied
            if denied and denied.verb in CARRYING and denied.label != NO_OBJECT:
                carriers, _ = np.nonzero(together[:, found.labels == denied.label])
                scores[(found.phrases == phrase.text) & ~np.isin(found.subjects, carriers)] = 1
        return replace(found, scores=scores)

    def note_seats(self, kept: ImagePrediction, now: Snapshot, vocabulary: Vocabulary) -> None:
        """Remember who sits where, from a keyframe's final interactions."""
        sits = _is_of(SITTING, kept, vocabulary)
        pairs = zip(kept.subjects[sits], kept.objects[sits], strict=True)
        self.seats = {(now.tracks[subject], now.tracks[obj]) for subject, obj in pairs}

    def _is_own_seat(self, sitting: ImagePrediction, now: Snapshot) -> np.ndarray:
        """Tell which of some claims to sit name their subject's one seat."""
        sitters, seats = now.boxes[sitting.subjects], now.boxes[sitting.objects]
        across, down = box_centres(sitters).T
        is_under = (seats[:, 0] < across) & (across < seats[:, 2])
        is_under |= covered_share(seats, sitters) > BEHIND
        # It reaches into the sitter's third quarter from the top, where the hips are.
        is_under &= (seats[:, 3] > down) & (seats[:, 1] < (down + sitters[:, 3]) / 2)
        pairs = list(zip(sitting.subjects.tolist(), sitting.objects.tolist(), strict=True))
        stays = [(now.tracks[subject], now.tracks[obj]) in self.seats for subject, obj in pairs]
        merit = sitting.scores * is_under * np.where(stays, SEAT_LOYALTY, 1)
        seat_of = dict(pairs[row] for row in np.argsort(merit, kind="stable"))
        return is_under & np.array([seat_of[subject] == obj for subject, obj in pairs], bool)


def _is_of(verbs: Sequence[str], found: ImagePrediction, vocabulary: Vocabulary) -> np.ndarray:
    """Tell which interactions have one of some verbs, and an object."""
    wanted = [index for index, verb in enumerate(vocabulary.verbs) if verb in verbs]
    return np.isin(found.verbs, wanted) & (found.objects != NO_OBJECT)
