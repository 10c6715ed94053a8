"""The networks' part of a video: they run on keyframes, and the tracks carry the other frames."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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
        changes = [self._change(*each) for each in zip(frames, given, strict=True)]
        new = [n for n in range(len(earlier), len(frames)) if changes[n].is_keyframe]
        detections = _detect(perception, [(frames[n], changes[n], given[n]) for n in new])
        detected = dict(zip(new, detections, strict=True))
        observations = []
        for n, (frame, change, own) in enumerate(zip(frames, changes, given, strict=True)):
            stored = earlier[n] if n < len(earlier) else None
            is_current = change.is_keyframe or own is not None or not change.excess.any()
            if change.is_keyframe:
                found, skipped_tiles = detected.get(n, (None, []))
                instances = self._track(
                    perception, frame, change, own, stored, found, skipped_tiles
                )
                if query.needs_scores:
                    instances = self._encode(perception, frame, change, found)
            elif is_current:
                instances = self.last
                self.still_until = frame.time
            else:
                instances = self._extrapolated(frame, change)
            if stored is not None:
                self.tracker.skip_past(stored)
            place = self.view, self.scene_start
            flags = own is not None, stored is not None
            observations.append(Observation(instances, stored, change, is_current, *place, *flags))
        images = [frames[n].image for n in new]
        predictions = _score(query, images, [observations[n].instances for n in new])
        for n, prediction in zip(new, predictions, strict=True):
            observations[n] = observations[n]._replace(prediction=prediction)
        return observations

    def _change(self, frame: VideoFrame, given: Instances | None) -> Change:
        are_new = _as_lists(given) != _as_lists(self.given)
        self.given = given
        return self.changes.update(frame, force=are_new)

    def _track(
        self,
        perception: Perception,
        frame: VideoFrame,
        change: Change,
        given: Instances | None,
        stored: ImagePrediction | None,
        found: Detections | None,
        skipped_tiles: list[np.ndarray],
    ) -> Instances:
        """Follow the camera and the boxes to a keyframe."""
        if frame.shot_start != self.shot_start or not 1 / MAX_ZOOM < abs(self.view.turn) < MAX_ZOOM:
            self.shot_start = frame.shot_start
            self.scene_start = frame.time
            self.camera = CameraMotion(self.camera.subjects)
            self.view = View()
        step = self.camera.step_of_pixels(change.thumbnail, frame.image.shape)
        self.tracker.hold_until(self.still_until)
        self.tracker.pan(frame, step or View())
        if given is not None:
            tracked = self.tracker.number_given(frame, given)
        elif stored is not None:
            tracked = self.tracker.replay(frame, stored)
        else:
            assert found is not None
            tiles = np.reshape(skipped_tiles, (-1, 4))
            known = self.last.take(
                (covered_share(self.last.boxes[:, None], tiles) == 1).any(axis=1)
            )
            candidates = join_instances([found.instances, known])
            tracked = self.tracker.number_detected(frame, candidates, perception.select, change)
        self.view = self.view.then(step or self.camera.step_of_boxes(tracked))
        self.camera.remember(tracked, frame.image.shape)
        self.velocities = _velocities(self.last, tracked, frame.time - self.last_time)
        self.last = tracked
        self.last_time = frame.time
        return tracked

    def _encode(
        self, perception: Perception, frame: VideoFrame, change: Change, found: Detections | None
    ) -> Instances:
        """Return the last keyframe's boxes with features. A replayed one only notes its crops."""
        if found is not None:
            reuse = partial(self.crop_cache.embeddings, frame, change.thumbnail)
            return perception.encode(frame.image, replace(found, instances=self.last), reuse)
        if perception.crops is not None and perception.encoder is not None:
            regions, _ = perception.crops(self.last, frame.image.shape[:2])
            embed = partial(perception.encoder.embed_regions, frame.image)
            self.crop_cache.update(frame, change.thumbnail, self.last, regions, embed)
        return self.last

    def _extrapolated(self, frame: VideoFrame, change: Change) -> Instances:
        """Move the last keyframe's boxes on, where their pixels have changed strongly."""
        boxes = self.last.boxes
        moves = change.shares(boxes, STRONG_CHANGE) > 0
        moved = boxes + self.velocities * (frame.time - self.last_time)
        moved = moved.clip(0, change.shape[1::-1] * 2).astype(boxes.dtype)
        is_usable = moves & (moved[:, 2:] > moved[:, :2]).all(axis=1)
        return replace(self.last, boxes=np.where(is_usable[:, None], moved, boxes))


def _detect(
    perception: Perception, keyframes: Sequence[tuple[VideoFrame, Change, Instances | None]]
) -> list[tuple[Detections, list[np.ndarray]]]:
    """Return each keyframe's boxes, and the tiles of a crowd that were skipped as unchanged."""
    if not keyframes:
        return []
    skipped: list[list[np.ndarray]] = [[] for _ in keyframes]

    def skips(number: int, tile: np.ndarray) -> bool:
        _, change, _ = keyframes[number]
        if change.is_refresh or change.shares(tile[None]).any():
            return False
        skipped[number].append(tile)
        return True

    images = [frame.image for frame, _, _ in keyframes]
    given = [own for _, _, own in keyframes if own is not None] or None
    return list(zip(perception.detect(images, given, skips), skipped, strict=True))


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
