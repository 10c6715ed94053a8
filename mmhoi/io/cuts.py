"""Detecting the cuts between the shots of a video."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame

SAMPLE_SIZE = (128, 72)  # Width and height to which a frame is subsampled.
GRID_SIZE = (32, 18)  # The cells over which those samples are averaged.
# At a cut, the median cell changes by more than this (of 255), which a passer-by does not cause.
MIN_CHANGE = 15
# It also changes this many times more than in the frames around it, unlike in a pan or a flash.
MIN_RATIO = 2.5


def mark_cuts(frames: Iterable[VideoFrame], look_ahead: bool = True) -> Iterator[VideoFrame]:
    """Give each frame its ``shot_start``.

    Args:
        look_ahead: Read one frame ahead, which tells a flash or a blank frame from a cut.
    """
    changes = _changes(frames)
    rows = _with_next(changes) if look_ahead else ((*row, 0.0) for row in changes)
    recent: deque[float] = deque(maxlen=3)
    shot_start = 0.0
    shape = None
    for frame, change, next_change in rows:
        resized = shape not in (None, frame.image.shape)
        threshold = max(MIN_CHANGE, MIN_RATIO * max([next_change, *recent]))
        if resized or change > threshold:
            shot_start = frame.time
        recent.append(change)
        shape = frame.image.shape
        yield replace(frame, shot_start=shot_start)


def _changes(frames: Iterable[VideoFrame]) -> Iterator[tuple[VideoFrame, float]]:
    """Pair each frame with the median change of its cells since the frame before."""
    previous = None
    for frame in frames:
        sample = cv2.resize(frame.image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(sample, GRID_SIZE, interpolation=cv2.INTER_AREA)
        change = 0 if previous is None else np.median(cv2.absdiff(cells, previous).max(axis=2))
        previous = cells
        yield frame, float(change)


def _with_next(
    changes: Iterator[tuple[VideoFrame, float]],
) -> Iterator[tuple[VideoFrame, float, float]]:
    """Add the next frame's change to each frame and its own change."""
    current = next(changes, None)
    while current is not None:
        try:
            following = next(changes, None)
        except Exception:  # Still yield the last good frame before the error.
            yield *current, 0.0
            raise
        yield *current, 0.0 if following is None else following[1]
        current = following
