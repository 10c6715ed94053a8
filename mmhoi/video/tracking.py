"""Track numbers for boxes, from the ByteTrack of Roboflow's `trackers`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from supervision import Detections
from trackers import BaseIoU, ByteTrackTracker
from trackers.core.bytetrack.tracklet import ByteTrackTracklet

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.boxes import box_iou, covered_share
from mmhoi.structures.instances import Instances, join_instances
from mmhoi.structures.predictions import NO_TRACK, ImagePrediction
from mmhoi.video.camera import View
from mmhoi.video.changes import Change

STEPS_PER_SECOND = 15  # The Kalman filter's unit of time, which sets how fast speeds may change.
REACH = 0.1  # Of the image's long side; see `_Nearness`.
MIN_NEARNESS = 0.1
MIN_SCORE = 0.1  # The least score of a box that may carry a track on.
ON_TRACK = 0.3  # The IoU that a weak box needs with the place where a track is expected.
DUPLICATE = 0.7  # The IoU with a better box from which it is not even someone behind that one.
# A box may be a part of another if this much of it lies inside, at under this share of its score.
PART_OVERLAP = 0.5
PART_SCORE = 0.85
# A box of which less than this share has changed continues only a track with this IoU.
MIN_CHANGED = 0.15
IN_PLACE = 0.2
CLASS_SPACING = 10**6  # Pixels.


class _Nearness(BaseIoU):
    """The IoU of two boxes, plus that of both widened by ``margin`` pixels.

    A cup moves as fast as the hand that holds it, so it may well miss its own last box.

    Attributes:
        unchanged: Boxes whose pixels are as they were. No track has just come to those from afar.
        known: Returns which box belongs to which track, where that is known already.
    """

    margin = 0.0
    unchanged = np.zeros((0, 4))
    known: Callable[[], np.ndarray] | None = None

    def _compute(self, boxes_1: np.ndarray, boxes_2: np.ndarray) -> np.ndarray:
        if self.known:
            return self.known()
        wider = self.margin * np.array([-1, -1, 1, 1])
        iou = box_iou(boxes_1, boxes_2)
        has_changed = ~(boxes_2[:, None] == self.unchanged).all(axis=2).any(axis=1)
        return (iou + box_iou(boxes_1 + wider, boxes_2 + wider)) * (has_changed | (iou > IN_PLACE))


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
        self.time = 0.0
        self.shot_start = 0.0
        self.origin = np.zeros(4)  # Where the camera's motion has taken a box at 0, 0.
        self.last = (
            np.zeros((0, 4)),
            np.zeros(0, int),
        )  # The last boxes that it matched, and tracks.
        self.nearness = _Nearness()
        self.byte_track = ByteTrackTracker(
            frame_rate=STEPS_PER_SECOND,
            minimum_consecutive_frames=1,
            minimum_iou_threshold=MIN_NEARNESS,
            iou=self.nearness,
        )

    def hold_until(self, time: float) -> None:
        """Note that nothing has moved from the last boxes until a time."""
        if time > self.time:
            self._follow_known(time, *self.last)

    def pan(self, frame: VideoFrame, step: View) -> None:
        """Note the camera's step to the next frame."""
        middle = np.tile(frame.image.shape[1::-1], 2) / 2
        self.origin = self.origin + step.map_boxes(middle) - middle

    def number_detected(
        self,
        frame: VideoFrame,
        found: Instances,
        select: Callable[[Instances], Instances],
        change: Change | None = None,
    ) -> Instances:
        """Return the boxes that ``select`` keeps, and those weak ones that carry a track on.

        A selected box that looks like a part of a better one counts as weak.
        """
        self._begin(frame)
        selected = select(found)
        both = join_instances([selected, self._weak(selected, found)])
        # A box that has a track is subject only to the limits on the number of boxes.
        both = select(replace(both, tracks=np.arange(len(both.boxes))))
        strong = np.isin(np.asarray(both.tracks), np.flatnonzero(~_are_parts(selected)))
        places = self._places(both)
        if change is not None:
            self.nearness.unchanged = places[change.shares(both.boxes) < MIN_CHANGED]
        tracks = self._update(frame.time, places, both.labels, strong)
        return replace(both.take(np.flatnonzero(tracks >= 0)), tracks=tracks[tracks >= 0])

    def number_given(self, frame: VideoFrame, given: Instances) -> Instances:
        """Return all the boxes. Those that have a track keep it."""
        self._begin(frame)
        tracks = (
            np.full(len(given.boxes), NO_TRACK) if given.tracks is None else given.tracks.copy()
        )
        self._reserve(tracks[tracks >= 0])
        rows = np.flatnonzero(tracks < 0)
        own = given.take(rows)
        tracks[rows] = self._update(frame.time, self._places(own), own.labels)
        return replace(given, tracks=tracks)

    def replay(self, frame: VideoFrame, earlier: ImagePrediction) -> Instances:
        """In place of `number_detected`, follow the boxes and numbers of an earlier run."""
        assert earlier.tracks is not None
        self._begin(frame)
        found = Instances.from_boxes(earlier.boxes, earlier.labels, earlier.box_scores)
        self._follow_known(frame.time, self._places(found), earlier.tracks)
        return replace(found, tracks=earlier.tracks)

    def skip_past(self, earlier: ImagePrediction) -> None:
        """Give no new track a number that an earlier run has used in a frame."""
        assert earlier.tracks is not None
        self.next_number = max(self.next_number, int(earlier.tracks.max(initial=0)) + 1)

    def _begin(self, frame: VideoFrame) -> None:
        if frame.shot_start != self.shot_start:
            self.byte_track.reset()
        self.shot_start = frame.shot_start
        self.nearness.unchanged = _Nearness.unchanged
        self.nearness.margin = REACH * max(frame.image.shape[:2])

    def _places(self, found: Instances) -> np.ndarray:
        """Take out the camera's motion, and give each class a place of its own."""
        return _offset_by_class(found.boxes, found.labels) - self.origin

    def _weak(self, selected: Instances, found: Instances) -> Instances:
        """Return the weak boxes that lie where a track is, and where no better box lies."""
        rows = np.flatnonzero((found.scores >= MIN_SCORE) & (found.labels >= 0))
        weak = found.take(rows[np.argsort(-found.scores[rows], kind="stable")])
        boxes = self._places(weak)
        tracks = self.byte_track.tracks
        expected = np.reshape([track.get_state_bbox() for track in tracks], (-1, 4))
        wanted = (box_iou(boxes, expected) > ON_TRACK).any(axis=1)
        wanted &= ~(box_iou(boxes, self._places(selected)) > DUPLICATE).any(axis=1)
        wanted &= ~np.tril(box_iou(boxes, boxes) > DUPLICATE, -1).any(axis=1)
        return weak.take(np.flatnonzero(wanted))

    def _reserve(self, numbers: np.ndarray) -> None:
        """Leave these numbers to others."""
        taken = set(numbers.tolist())
        self.byte_track.tracks = [t for t in self.byte_track.tracks if t.tracker_id not in taken]
        self.next_number = max(self.next_number, max(taken, default=0) + 1)

    def _update(
        self, time: float, places: np.ndarray, labels: np.ndarray, strong: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each box's track. One that is not ``strong`` starts none, and may get none."""
        strong = np.ones(len(places), bool) if strong is None else strong
        tracks, started = self._match(time, places, strong)
        for row in sorted(started, key=lambda row: labels[row] not in self.subjects):
            tracks[row] = started[row].tracker_id = self.next_number
            self.next_number += 1
        self.last = places[tracks >= 0], tracks[tracks >= 0]
        return tracks

    def _follow_known(self, time: float, places: np.ndarray, tracks: np.ndarray) -> None:
        """Update the tracks with boxes whose numbers are known."""

        def known() -> np.ndarray:
            numbers = [track.tracker_id for track in self.byte_track.tracks]
            return np.equal.outer(numbers, tracks).astype(float)

        self.nearness.known = known
        _, started = self._match(time, places, np.ones(len(places), bool))
        self.nearness.known = None
        for row, track in started.items():
            track.tracker_id = int(tracks[row])
        self.last = places, tracks

    def _match(
        self, time: float, places: np.ndarray, strong: np.ndarray
    ) -> tuple[np.ndarray, dict[int, ByteTrackTracklet]]:
        """Return each box's old track, and by their rows the new ones, which have no number yet."""
        # However far apart the frames are, what was in the last one has not been absent.
        self.byte_track.maximum_time_without_update = self.max_gap + time - self.time + 1e-6
        self.time = time
        detections = Detections(
            places,
            confidence=strong.astype(np.float64),
            class_id=np.arange(len(places)),  # It tells the rows, which come back in another order.
        )
        matched = self.byte_track.update(detections, timestamp=time)
        tracks = np.full(len(places), NO_TRACK)
        if len(matched):
            tracks[matched.class_id] = matched.tracker_id
        # ByteTrack would number a track only at its second sight. New ones are in the boxes' order.
        started = [track for track in self.byte_track.tracks if track.tracker_id == NO_TRACK]
        rows = np.flatnonzero(strong & (tracks == NO_TRACK)).tolist()
        return tracks, dict(zip(rows, started, strict=True))


def _are_parts(found: Instances) -> np.ndarray:
    """Tell which boxes may show an arm or a half of another. Their tracks would steal from it."""
    boxes = _offset_by_class(found.boxes, found.labels)
    within = covered_share(boxes[:, None], boxes) > PART_OVERLAP
    return ((within | within.T) & (found.scores[:, None] < PART_SCORE * found.scores)).any(axis=1)


def _offset_by_class(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move each class to a place of its own, so that no track changes its class."""
    return boxes.astype(np.float64) + CLASS_SPACING * labels[:, None]
