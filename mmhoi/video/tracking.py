"""Track numbers for boxes, from the ByteTrack of Roboflow's `trackers`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from supervision import Detections
from trackers import BaseIoU, ByteTrackTracker

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import NO_TRACK, ImagePrediction

STEPS_PER_SECOND = 15  # The Kalman filter's unit of time, which sets how fast speeds may change.
REACH = 0.1  # Of the image's long side; see `_Nearness`.
MIN_NEARNESS = 0.1
MIN_SCORE = 0.1  # The least score of a box that may carry a track on.
ON_TRACK = 0.3  # The IoU that a weak box needs with the place where a track is expected.
DUPLICATE = 0.7  # The IoU with a better box from which it is not even someone behind that one.
# A box may be a part of another if this much of it lies inside, at under this share of its score.
PART_OVERLAP = 0.5
PART_SCORE = 0.85
CLASS_SPACING = 10**6  # Pixels.


class _Nearness(BaseIoU):
    """The IoU of two boxes, plus that of both widened by ``margin`` pixels.

    A cup moves as fast as the hand that holds it, so it may well miss its own last box.
    """

    margin = 0.0

    def _compute(self, boxes_1: np.ndarray, boxes_2: np.ndarray) -> np.ndarray:
        wider = self.margin * np.array([-1, -1, 1, 1])
        return box_iou(boxes_1, boxes_2) + box_iou(boxes_1 + wider, boxes_2 + wider)


class Tracker:
    """Numbers the boxes of one video, from ``first`` up. No number is used twice.

    Args:
        max_gap: For how many seconds a track may go unseen.
        subjects: The classes that are numbered first.
    """

    def __init__(self, max_gap: float, subjects: Sequence[int], first: int = 1) -> None:
        self.max_gap = max_gap
        self.subjects = subjects
        self.next_number = first
        self.time = self.shot_start = 0.0
        self.nearness = _Nearness()
        self.byte_track = ByteTrackTracker(
            frame_rate=STEPS_PER_SECOND,
            minimum_consecutive_frames=1,
            minimum_iou_threshold=MIN_NEARNESS,
            iou=self.nearness,
        )

    def number_detected(
        self, frame: VideoFrame, selected: Instances, found: Instances
    ) -> Instances:
        """Return the ``selected`` boxes, and those weak ones of ``found`` that carry a track on.

        A selected box that looks like a part of a better one counts as weak.
        """
        weak = self._weak(selected, found)
        both = Instances(
            np.concatenate([selected.boxes, weak.boxes]),
            np.concatenate([selected.labels, weak.labels]),
            np.concatenate([selected.scores, weak.scores]),
        )
        strong = np.append(~_are_parts(selected), np.zeros(len(weak.boxes), bool))
        tracks = self._update(frame, both.boxes, both.labels, strong)
        return replace(both.take(np.flatnonzero(tracks >= 0)), tracks=tracks[tracks >= 0])

    def number_given(self, frame: VideoFrame, given: Instances) -> Instances:
        """Return all the boxes. Those that have a track keep it."""
        tracks = (
            np.full(len(given.boxes), NO_TRACK) if given.tracks is None else given.tracks.copy()
        )
        self._reserve(tracks[tracks >= 0])
        rows = np.flatnonzero(tracks < 0)
        tracks[rows] = self._update(frame, given.boxes[rows], given.labels[rows])
        return replace(given, tracks=tracks)

    def replay(self, frame: VideoFrame, earlier: ImagePrediction) -> None:
        """Follow a frame that an earlier run has numbered, so as to go on with its numbers."""
        assert earlier.tracks is not None
        next_number = self.next_number
        own = self._update(frame, earlier.boxes, earlier.labels).tolist()
        wanted = dict(zip(own, earlier.tracks.tolist(), strict=True))
        in_sight = [track for track in self.byte_track.tracks if track.tracker_id in wanted]
        self.byte_track.tracks = [
            track for track in self.byte_track.tracks if track not in in_sight
        ]
        self.next_number = next_number
        self._reserve(earlier.tracks)
        for track in in_sight:
            track.tracker_id = wanted[track.tracker_id]
        self.byte_track.tracks += in_sight

    def _weak(self, selected: Instances, found: Instances) -> Instances:
        """Return the weak boxes that lie where a track is, and where no better box lies."""
        rows = np.flatnonzero((found.scores >= MIN_SCORE) & (found.labels >= 0))
        weak = found.take(rows[np.argsort(-found.scores[rows], kind="stable")])
        boxes = _offset_by_class(weak.boxes, weak.labels)
        tracks = self.byte_track.tracks
        expected = np.reshape([track.get_state_bbox() for track in tracks], (-1, 4))
        wanted = (box_iou(boxes, expected) > ON_TRACK).any(axis=1)
        wanted &= ~(
            box_iou(boxes, _offset_by_class(selected.boxes, selected.labels)) > DUPLICATE
        ).any(axis=1)
        wanted &= ~np.tril(box_iou(boxes, boxes) > DUPLICATE, -1).any(axis=1)
        return weak.take(np.flatnonzero(wanted))

    def _reserve(self, numbers: np.ndarray) -> None:
        """Leave these numbers to others."""
        taken = set(numbers.tolist())
        self.byte_track.tracks = [t for t in self.byte_track.tracks if t.tracker_id not in taken]
        self.next_number = max(self.next_number, max(taken, default=0) + 1)

    def _update(
        self,
        frame: VideoFrame,
        boxes: np.ndarray,
        labels: np.ndarray,
        strong: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each box's track. One that is not ``strong`` starts none, and may get none."""
        strong = np.ones(len(boxes), bool) if strong is None else strong
        if frame.shot_start != self.shot_start:
            self.byte_track.reset()
        # However far apart the frames are, what was in the last one has not been absent.
        self.byte_track.maximum_time_without_update = self.max_gap + frame.time - self.time + 1e-6
        self.time = frame.time
        self.shot_start = frame.shot_start
        self.nearness.margin = REACH * max(frame.image.shape[:2])
        detections = Detections(
            _offset_by_class(boxes, labels),
            confidence=strong.astype(np.float64),
            class_id=np.arange(len(boxes)),  # It tells the rows, which come back in another order.
        )
        matched = self.byte_track.update(detections, timestamp=frame.time)
        tracks = np.full(len(boxes), NO_TRACK)
        if len(matched):
            tracks[matched.class_id] = matched.tracker_id
        # ByteTrack would number a track only at its second sight. New ones are in the boxes' order.
        started = [track for track in self.byte_track.tracks if track.tracker_id == NO_TRACK]
        new = zip(np.flatnonzero(strong & (tracks == NO_TRACK)), started, strict=True)
        for row, track in sorted(new, key=lambda both: labels[both[0]] not in self.subjects):
            tracks[row] = track.tracker_id = self.next_number
            self.next_number += 1
        return tracks


def _are_parts(found: Instances) -> np.ndarray:
    """Tell which boxes may show an arm or a half of another. Their tracks would steal from it."""
    boxes = _offset_by_class(found.boxes, found.labels)
    low, high = (
        np.maximum(boxes[:, None, :2], boxes[:, :2]),
        np.minimum(boxes[:, None, 2:], boxes[:, 2:]),
    )
    shared = (high - low).clip(0).prod(axis=2)
    within = shared > PART_OVERLAP * np.minimum(shared.diagonal()[:, None], shared.diagonal())
    return (within & (found.scores[:, None] < PART_SCORE * found.scores)).any(axis=1)


def _offset_by_class(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move each class to a place of its own, so that no track changes its class."""
    return boxes.astype(np.float64) + CLASS_SPACING * labels[:, None]
