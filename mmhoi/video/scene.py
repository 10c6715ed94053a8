"""Where the tracks are and were, with the camera's motion taken out."""

from collections import deque
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.boxes import box_sizes, boxes_touch, covered_share
from mmhoi.structures.episodes import Episode, Track, tracks_of
from mmhoi.structures.events import EventKind, EventPhrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.camera import View

HISTORY = 6.0  # Seconds for which snapshots are kept.
EVENT_MARGIN = 0.3  # An event's episode starts so many seconds before it, and ends as many after.
BORDER = 0.01  # Of the frame's size. A box's edge this near to the frame's is cut off by it.
MIN_SIZE = 0.025  # Of the frame's size. A smaller box is not located any better.
# Distances in units of a box's size.
RESTING = 0.2  # Within this, a box has stayed in place.
MOVED = 0.5  # Past this, it has moved.
COVERED = 0.3  # The share of a place that a subject's box must cover to hide it.
# A place looks different once this share of it has changed by so many levels of 255.
CHANGED_SHARE = 0.1
CHANGED_LEVELS = 16
PATCH_SIDE = 20
PATCH_SLACK = 2  # Pixels of a patch by which the camera's motion may be wrong.


class Event(NamedTuple):
    """Something that has happened at one time.

    Attributes:
        shows_grip: The subject touched the object at that time, and not only later or earlier.
    """

    kind: EventKind
    subject: Track
    object: Track
    time: float
    score: float
    shows_grip: bool = False

    def answers(self, phrase: EventPhrase) -> bool:
        """Tell whether it is what a phrase asks for."""
        return phrase.kind is self.kind and self.object[1] in (phrase.classes or ())

    def as_episode(self, file_name: str, phrase: EventPhrase) -> Episode:
        """Return the short episode around it, under a phrase's verb."""
        number, subject = self.subject
        assert number is not None and subject is not None
        span = round(max(self.time - EVENT_MARGIN, 0), 6), round(self.time + EVENT_MARGIN, 6)
        answer = self.score, phrase.text or None
        return Episode(file_name, number, subject, phrase.verb, *self.object, *span, *answer)


class Snapshot:
    """The N tracked boxes of one frame, in the scene's coordinates.

    Attributes:
        rows: Each track's row in the arrays.
        edges: (N, 4) the boxes, with NaN for each edge that the frame cuts off.
        sizes: (N,) the square roots of the boxes' areas, but no less than `MIN_SIZE`.
        thumbnail: The frame's pixels, by which a detector's boxes can be checked. None if the
            boxes are the user's, which are trusted: their ``scores`` are all 1.
    """

    def __init__(
        self,
        frame: VideoFrame,
        found: ImagePrediction,
        vocabulary: Vocabulary,
        view: View,
        thumbnail: np.ndarray | None,
    ) -> None:
        self.time = frame.time
        self.shape = frame.image.shape
        self.view = view
        self.thumbnail = thumbnail
        self.tracks = tracks_of(found, vocabulary)[:-1]
        self.rows = {track: row for row, track in enumerate(self.tracks)}
        self.labels = found.labels
        self.scores = np.ones(len(found.labels)) if thumbnail is None else found.box_scores
        is_subject = np.isin(found.labels, vocabulary.subjects)
        self.subjects = np.flatnonzero(is_subject)
        self.objects = np.flatnonzero(~is_subject)
        self.whole = np.array([0, 0, *self.shape[1::-1]], float)
        frame_size = box_sizes(self.whole)
        self.boxes = view.inverse().map_boxes(found.boxes.astype(float))
        is_cut = np.abs(found.boxes - self.whole) <= BORDER * frame_size
        self.edges = np.where(is_cut, np.nan, self.boxes)
        self.sizes = box_sizes(self.boxes).clip(MIN_SIZE * frame_size / abs(view.turn))

    @cached_property
    def _touches(self) -> np.ndarray:
        return boxes_touch(self.boxes, self.boxes[self.subjects])

    def touching(self, row: int) -> list[int]:
        """Return the rows of the subjects that touch a box."""
        return self.subjects[self._touches[row]].tolist()

    def shows(self, place: np.ndarray) -> bool:
        """Tell whether a box of the scene is in the frame, with no subject in front of it."""
        in_frame = covered_share(self.view.map_boxes(place), self.whole) > 1 - COVERED
        return bool(in_frame and (covered_share(place, self.boxes[self.subjects]) < COVERED).all())

    def looks_like(self, other: "Snapshot", place: np.ndarray) -> bool:
        """Tell whether the pixels at a box of the scene are known to be as in another snapshot."""
        if self.thumbnail is None or other.thumbnail is None:
            return False
        wider = self._patch(self.thumbnail, place, PATCH_SLACK)
        patch = other._patch(other.thumbnail, place, 0)
        _, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(wider, patch, cv2.TM_SQDIFF))
        difference = wider[y : y + PATCH_SIDE, x : x + PATCH_SIDE].astype(float) - patch
        difference -= np.median(difference)  # The exposure may have changed.
        changed = np.abs(difference).max(axis=2) > CHANGED_LEVELS
        points = _grid(place, 0)[:, :, None]
        subjects = np.vstack([one.boxes[one.subjects] for one in (self, other)])
        is_inside = (subjects[:, :2] < points) & (points < subjects[:, 2:])
        is_hidden = (is_inside[..., 0] & is_inside[..., 1]).any(axis=2)
        is_same_where_seen = is_hidden.mean() < 0.5 and changed[~is_hidden].mean() < CHANGED_SHARE
        return bool(changed.mean() < CHANGED_SHARE or is_same_where_seen)

    def _patch(self, thumbnail: np.ndarray, place: np.ndarray, margin: int) -> np.ndarray:
        """Return a box of the scene as `PATCH_SIDE` pixels each way, and a margin around those."""
        points = self.view.turn * (_grid(place, margin) @ (1, 1j)) + self.view.shift
        points = (points * thumbnail.shape[1] / self.shape[1] - (0.5 + 0.5j)).astype(np.complex64)
        return cv2.remap(thumbnail, points.real, points.imag, cv2.INTER_LINEAR)


def _grid(place: np.ndarray, margin: int) -> np.ndarray:
    """Return the (H, W, 2) points of a box's patch."""
    steps = (np.arange(-margin, PATCH_SIDE + margin) + 0.5) / PATCH_SIDE
    return place[:2] + np.stack(np.meshgrid(steps, steps), axis=2) * (place[2:] - place[:2])


class History(deque[Snapshot]):
    """The snapshots of the last `HISTORY` seconds, oldest first."""

    def add(self, snapshot: Snapshot) -> None:
        """Take the next snapshot."""
        while len(self) > 1 and snapshot.time - self[0].time > HISTORY:
            self.popleft()
        self.append(snapshot)

    @property
    def step(self) -> float:
        """The seconds between the last two snapshots."""
        return self[-1].time - self[-2].time if len(self) > 1 else 0.0

    def beyond(self, time: float, direction: int) -> list[Snapshot]:
        """Return those after a time, or with a ``direction`` of -1 before it; the nearest first."""
        return [one for one in self if (one.time - time) * direction > 0][::direction]


def displacement(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return (..., 2): how far (..., 4) boxes have moved, as far as both of two edges agree.

    So a box that shrinks behind an occluder, or grows by an arm, has not moved. NaN is no edge.
    """
    moves = end - start
    least, most = np.fmin(moves[..., :2], moves[..., 2:]), np.fmax(moves[..., :2], moves[..., 2:])
    return np.nan_to_num(np.clip(0, least, most))


def distance(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the length of the `displacement`."""
    return np.linalg.norm(displacement(start, end), axis=-1)
