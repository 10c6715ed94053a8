"""Finding the cuts between shots."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame

GRID, SAMPLES = (32, 18), (128, 72)
LEAST_CHANGE = 15  # Of 255, in half of the grid's cells: more than a passer-by changes.
LEAST_RATIO = 2.5  # To the changes around it, which in a pan or a flash are as large.


def mark_cuts(frames: Iterable[VideoFrame], look_ahead: bool = True) -> Iterator[VideoFrame]:
    """Give each frame its ``shot_start``.

    Args:
        look_ahead: Read one frame ahead, which tells a flash or a blank frame from a cut.
    """
    changes = _changes(frames)
    rows = _with_next(changes) if look_ahead else ((*row, 0.0) for row in changes)
    recent: deque[float] = deque(maxlen=3)
    shot_start, shape = 0.0, None
    for frame, change, coming in rows:
        resized = shape not in (None, frame.image.shape)
        if resized or change > max(LEAST_CHANGE, LEAST_RATIO * max([coming, *recent])):
            shot_start = frame.time
        recent.append(change)
        shape = frame.image.shape
        yield replace(frame, shot_start=shot_start)


def _changes(frames: Iterable[VideoFrame]) -> Iterator[tuple[VideoFrame, float]]:
    """Pair each frame with the median change of its cells since the frame before."""
    before = None
    for frame in frames:
        sample = cv2.resize(frame.image, SAMPLES, interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(sample, GRID, interpolation=cv2.INTER_AREA)
        change = 0 if before is None else np.median(cv2.absdiff(cells, before).max(axis=2))
        before = cells
        yield frame, float(change)


def _with_next(
    changes: Iterator[tuple[VideoFrame, float]],
) -> Iterator[tuple[VideoFrame, float, float]]:
    held = next(changes, None)
    while held is not None:
        try:
            coming = next(changes, None)
        except Exception:  # The frame before the damage is a good one.
            yield *held, 0.0
            raise
        yield *held, 0.0 if coming is None else coming[1]
        held = coming
