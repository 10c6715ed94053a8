"""Sparing the encoder a second look at a pair that has not moved."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.predictions import NO_TRACK

IN_PLACE = 0.7  # The IoU of each box with its place at the last look.


class _Look(NamedTuple):
    time: float
    boxes: np.ndarray
    feature: np.ndarray


class LookMemory:
    """The encoder's features of one video's tracked pairs, for at most ``refresh`` seconds."""

    def __init__(self, refresh: float) -> None:
        self.refresh = refresh
        self.looks: dict[tuple[int, ...], _Look] = {}

    def recall(
        self,
        frame: VideoFrame,
        keys: np.ndarray,
        boxes: np.ndarray,
        look: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Return the (K, D) features of a frame's crops.

        Args:
            keys: (K, 2) tracks of each crop's subject and object.
            boxes: (K, 2, 4) their boxes.
            look: Encodes the crops of some rows.
        """
        self.looks = {
            key: last
            for key, last in self.looks.items()
            if last.time >= frame.shot_start and frame.time - last.time < self.refresh
        }
        pairs = [tuple(key) for key in keys.tolist()]
        features = {
            row: self.looks[pair].feature
            for row, pair in enumerate(pairs)
            if pair in self.looks
            and NO_TRACK not in pair
            and aligned_iou(self.looks[pair].boxes, boxes[row]).min() >= IN_PLACE
        }
        moved = np.array([row for row in range(len(pairs)) if row not in features], np.int64)
        if not pairs:
            return look(moved)
        for row, feature in zip(moved.tolist(), look(moved) if len(moved) else (), strict=True):
            features[row] = feature
            self.looks[pairs[row]] = _Look(frame.time, boxes[row], feature)
        return np.stack([features[row] for row in range(len(pairs))])
