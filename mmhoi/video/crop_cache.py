"""Reusing the embedding of a pair that has not changed since an earlier frame."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception.crops import Regions
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import NO_TRACK
from mmhoi.video.changes import SLOW_STEP, excess_change, part_of

MIN_IOU = 0.7  # Of each box of a pair with its place when the pair was embedded.
# Shares of a crop's pixels.
SMALL_CHANGE = 0.005
LARGE_CHANGE = 0.05

Embed = Callable[[np.ndarray], np.ndarray]  # From (K, 4) regions of a frame to K embeddings.


class _Entry(NamedTuple):
    """A pair's embedding is ``batch()[row]``, which is computed when it is first needed."""

    time: float
    boxes: np.ndarray
    region: np.ndarray
    thumbnail: np.ndarray
    batch: Callable[[], np.ndarray]
    row: int


class CropFeatureCache:
    """The embeddings of one video's tracked pairs, each for at most ``max_age`` seconds.

    A pair is embedded again at once after a move or a `LARGE_CHANGE`, and within `SLOW_STEP`
    after a `SMALL_CHANGE`.
    """

    def __init__(self, max_age: float) -> None:
        self.max_age = max_age
        self.entries: dict[tuple[int, ...], _Entry] = {}

    def update(
        self,
        frame: VideoFrame,
        thumbnail: np.ndarray,
        instances: Instances,
        regions: Regions,
        embed: Embed,
    ) -> Callable[[], np.ndarray]:
        """Note a frame's K regions, and return a function that gives their embeddings.

        ``embed`` gets the new ones, and only then: a resumed run needs just the last few.
        """
        assert instances.tracks is not None
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if entry.time >= frame.shot_start and round(frame.time - entry.time, 6) < self.max_age
        }
        # A user's tracker may number each class on its own.
        identities = np.hstack([instances.tracks[regions.pairs], instances.labels[regions.pairs]])
        keys = [tuple(key) for key in identities.tolist()]
        boxes = instances.boxes[regions.pairs]
        changes = {
            entry.time: cache(partial(excess_change, thumbnail, entry.thumbnail))
            for entry in self.entries.values()
        }

        def is_fresh(row: int) -> bool:
            entry = self.entries.get(keys[row])
            if entry is None or NO_TRACK in keys[row]:
                return False
            changed = part_of(changes[entry.time](), entry.region, frame.image.shape)
            limit = SMALL_CHANGE if frame.time - entry.time >= SLOW_STEP else LARGE_CHANGE
            is_in_place = aligned_iou(entry.boxes, boxes[row]).min() >= MIN_IOU
            return bool(is_in_place and np.count_nonzero(changed) <= limit * changed.size)

        own = {row: self.entries[key] for row, key in enumerate(keys) if is_fresh(row)}
        new = [row for row in range(len(keys)) if row not in own]
        batch = cache(partial(embed, regions.boxes[new]))
        for place, row in enumerate(new):
            own[row] = _Entry(frame.time, boxes[row], regions.boxes[row], thumbnail, batch, place)
            self.entries[keys[row]] = own[row]
        entries = [own[row] for row in range(len(keys))]
        return lambda: np.array([one.batch()[one.row] for one in entries]) if entries else batch()
