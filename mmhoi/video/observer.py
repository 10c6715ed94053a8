"""The networks' part of a video: they run on keyframes, and the tracks carry the other frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception import Detections, Perception
from mmhoi.structures.boxes import covered_share
from mmhoi.structures.instances import Instances, join_instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.video.camera import CameraMotion, View
from mmhoi.video.changes import FAST_STEP, STRONG_CHANGE, Change, ChangeDetector
from mmhoi.video.crop_cache import CropFeatureCache
from mmhoi.video.query import Query
from mmhoi.video.settings import VideoSettings
from mmhoi.video.tracking import Tracker

MAX_ZOOM = 1e3  # Past this, as from a car, the scene's coordinates start anew.


class Observation(NamedTuple):
    """What is known of one frame.

    Attributes:
        instances: Its tracked boxes; on a keyframe with the encoder's features.
        prediction: The model's scores for a keyframe, or an earlier run's result for any frame.
        is_current: Its boxes were seen in it, or in a frame like it, and are not extrapolated.
        view: Where the camera points. A new `scene_start` begins new coordinates.
        were_given: The boxes are the user's.
    """

    instances: Instances
    prediction: ImagePrediction | None
    change: Change
    is_current: bool
    view: View
    scene_start: float
    were_given: bool
    is_replayed: bool


@dataclass
class _Job:
    """A frame on its way through the networks.

    Attributes:
        stored: An earlier run's result, which stands for the networks'.
        skipped_tiles: Those of a crowd that were not searched, as they had not changed.
    """

    frame: VideoFrame
    change: Change
    given: Instances | None
    stored: ImagePrediction | None
    detections: Detections | None = None
    skipped_tiles: list[np.ndarray] = field(default_factory=list)

    def skips(self, tile: np.ndarray) -> bool:
        is_unchanged = not self.change.is_refresh and not self.change.shares(tile[None]).any()
        if is_unchanged:
            self.skipped_tiles.append(tile)
        return is_unchanged


class Observer:
    """Detects, tracks, encodes and scores the frames of one video, as far as they have changed.

    All that it decides follows from the pixels and the tracked boxes. So replaying the results of
    a stopped run brings it to the very state that it was in.
    """

    def __init__(
        self, subjects: tuple[int, ...], settings: VideoSettings, first_track: int
    ) -> None:
        self.changes = ChangeDetector(settings.refresh)
        self.tracker = Tracker(settings.max_gap, subjects, first_track)
        self.crop_cache = CropFeatureCache(settings.refresh)
        self.camera = CameraMotion(subjects)
        self.view = View()
        self.shot_start: float | None = None
        self.scene_start = 0.0
        self.given: Instances | None = None  # Those of the last frame.
        self.last = Instances.from_boxes(np.zeros((0, 4)), np.zeros(0))  # Of the last keyframe.
        self.last_time = 0.0
        self.velocities = np.zeros((0, 4))  # Of those boxes, in pixels a second.
        self.still_until = 0.0

    def observe(
        self,
        query: Query,
        frames: Sequence[VideoFrame],
        given: Sequence[Instances | None],
        earlier: Sequence[ImagePrediction] = (),
    ) -> list[Observation]:
        """Take the next frames, all with given boxes or all without.

        Args:
            earlier: A stopped run's results for the first of them.
        """
        perception = query.predictor.perception(query.prompts)
        jobs = [
            _Job(frame, self._change(frame, own), own, stored)
            for frame, own, stored in zip_longest(frames, given, earlier)
        ]
        new = [n for n, job in enumerate(jobs) if job.change.is_keyframe and job.stored is None]
        _detect(perception, [jobs[n] for n in new])
        observations = [self._follow(perception, job, query.needs_scores) for job in jobs]
        images = [frames[n].image for n in new]
        predictions = _score(query, images, [observations[n].instances for n in new])
        for n, prediction in zip(new, predictions, strict=True):
            observations[n] = observations[n]._replace(prediction=prediction)
        return observations

    def _change(self, frame: VideoFrame, given: Instances | None) -> Change:
        are_new = _as_lists(given) != _as_lists(self.given)
        self.given = given
        return self.changes.update(frame, force=are_new)

    def _follow(self, perception: Perception, job: _Job, encodes: bool) -> Observation:
        """Return all that is known of a frame but for the model's scores."""
        change = job.change
        is_current = change.is_keyframe or job.given is not None or not change.excess.any()
        if change.is_keyframe:
            self._track(perception, job)
            instances = self._encode(perception, job) if encodes else self.last
        elif is_current:
            instances = self.last
            self.still_until = job.frame.time
        else:
            instances = self._extrapolated(job.frame, change)
        if job.stored is not None:
            self.tracker.skip_past(job.stored)
        return Observation(
            instances=instances,
            prediction=job.stored,
            change=change,
            is_current=is_current,
            view=self.view,
            scene_start=self.scene_start,
            were_given=job.given is not None,
            is_replayed=job.stored is not None,
        )

    def _track(self, perception: Perception, job: _Job) -> None:
        """Follow the camera and the boxes to a keyframe."""
        frame = job.frame
        if frame.shot_start != self.shot_start or not 1 / MAX_ZOOM < abs(self.view.turn) < MAX_ZOOM:
            self.shot_start = frame.shot_start
            self.scene_start = frame.time
            self.camera = CameraMotion(self.camera.subjects)
            self.view = View()
        step = self.camera.step_of_pixels(job.change.thumbnail, frame.image.shape)
        self.tracker.hold_until(self.still_until)
        if step is not None:
            self.tracker.pan(frame, step)
        tracked = self._numbered(perception, job)
        self.view = self.view.then(self.camera.step_of_boxes(tracked) if step is None else step)
        self.camera.remember(tracked, frame.image.shape)
        self.velocities = _velocities(self.last, tracked, frame.time - self.last_time)
        self.last = tracked
        self.last_time = frame.time

    def _numbered(self, perception: Perception, job: _Job) -> Instances:
        if job.given is not None:
            return self.tracker.number_given(job.frame, job.given)
        if job.stored is not None:
            return self.tracker.replay(job.frame, job.stored)
        assert job.detections is not None
        in_tiles = covered_share(self.last.boxes[:, None], np.reshape(job.skipped_tiles, (-1, 4)))
        known = self.last.take(np.flatnonzero(np.isclose(in_tiles, 1).any(axis=1)))
        found = join_instances([job.detections.instances, known])
        return self.tracker.number_detected(job.frame, found, perception.select, job.change)

    def _encode(self, perception: Perception, job: _Job) -> Instances:
        """Return a keyframe's tracked boxes with features. A replayed one only notes its crops."""
        image = job.frame.image
        note_crops = partial(self.crop_cache.update, job.frame, job.change.thumbnail)
        if job.detections is not None:
            tracked = replace(job.detections, instances=self.last)
            return perception.encode(image, tracked, lambda *crops: note_crops(*crops)())
        if perception.crops is not None and perception.encoder is not None:
            regions, _ = perception.crops(self.last, image.shape[:2])
            note_crops(self.last, regions, partial(perception.encoder.embed_regions, image))
        return self.last

    def _extrapolated(self, frame: VideoFrame, change: Change) -> Instances:
        """Move the last keyframe's boxes on, where their pixels have changed strongly."""
        boxes = self.last.boxes
        moves = change.shares(boxes, STRONG_CHANGE) > 0
        moved = boxes + self.velocities * (frame.time - self.last_time)
        moved = moved.clip(0, change.shape[1::-1] * 2).astype(boxes.dtype)
        is_usable = moves & (moved[:, 2:] > moved[:, :2]).all(axis=1)
        return replace(self.last, boxes=np.where(is_usable[:, None], moved, boxes))


def _detect(perception: Perception, jobs: Sequence[_Job]) -> None:
    """Give some keyframes their ``detections``, in one batch."""
    if not jobs:
        return
    images = [job.frame.image for job in jobs]
    given = [job.given for job in jobs if job.given is not None] or None
    found = perception.detect(images, given, lambda number, tile: jobs[number].skips(tile))
    for job, detections in zip(jobs, found, strict=True):
        job.detections = detections


def _score(
    query: Query, images: Sequence[np.ndarray], instances: Sequence[Instances]
) -> list[ImagePrediction]:
    if images and query.needs_scores:
        return query.predictor.score(images, instances, query.prompts)
    nothing = np.zeros((0, 2), int), np.zeros((0, 0), np.float32), np.zeros((0, 0), bool)
    return [found.interacting(*nothing) for found in instances]


def _velocities(before: Instances, after: Instances, seconds: float) -> np.ndarray:
    """Return (N, 4) for the boxes ``after``; 0 unless the two keyframes are close in time."""
    velocities = np.zeros(after.boxes.shape)
    if before.tracks is not None and 0 < seconds <= 2 * FAST_STEP:
        old, new = np.nonzero(before.tracks[:, None] == after.tracks)
        velocities[new] = (after.boxes[new] - before.boxes[old]) / seconds
    return velocities


def _as_lists(given: Instances | None) -> list[object]:
    arrays = () if given is None else (given.boxes, given.labels, given.scores, given.tracks)
    return [array.tolist() for array in arrays if array is not None]
