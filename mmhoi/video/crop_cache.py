"""Reusing the embedding of a pair that has not moved since an earlier frame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception.crops import Regions
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import NO_TRACK

MIN_IOU = 0.7  # Of each box of a pair with its place when the pair was embedded.


class _Entry(NamedTuple):
    time: float
    boxes: np.ndarray
    embedding: np.ndarray


class CropFeatureCache:
    """The embeddings of one video's tracked pairs, each for at most ``max_age`` seconds."""

    def __init__(self, max_age: float) -> None:
        self.max_age = max_age
        self.entries: dict[tuple[int, ...], _Entry] = {}

    def embeddings(
        self,
        frame: VideoFrame,
        instances: Instances,
        regions: Regions,
        embed: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Return the embeddings of a frame's K regions. ``embed`` gets those that are new."""
        assert instances.tracks is not None
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if entry.time >= frame.shot_start and frame.time - entry.time < self.max_age
        }
        if not len(regions.boxes):
            return embed(regions.boxes)
        # A user's tracker may number each class on its own.
        identities = np.hstack([instances.tracks[regions.pairs], instances.labels[regions.pairs]])
        keys = [tuple(key) for key in identities.tolist()]
        boxes = instances.boxes[regions.pairs]
        rows = [self._look_up(key, own) for key, own in zip(keys, boxes, strict=True)]
        if new := [row for row, embedding in enumerate(rows) if embedding is None]:
            for row, embedding in zip(new, embed(regions.boxes[new]), strict=True):
                rows[row] = embedding
                self.entries[keys[row]] = _Entry(frame.time, boxes[row], embedding)
        return np.array(rows)

    def _look_up(self, key: tuple[int, ...], boxes: np.ndarray) -> np.ndarray | None:
        entry = self.entries.get(key)
        if entry is None or NO_TRACK in key or aligned_iou(entry.boxes, boxes).min() < MIN_IOU:
            return None
        return entry.embedding
