"""Deciding from the pixels alone which frames are worth the networks' time."""

from typing import NamedTuple

import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame

THUMBNAIL_SIDE = 400  # Frames are compared at no more than this size, and slightly blurred.
# A pixel has changed if it differs by so many times the median, which is noise; within limits.
NOISE_FACTOR = 4
THRESHOLD_RANGE = (10, 30)  # Of 255.
STRONG_CHANGE = 20  # Above that threshold.
# The least seconds between two keyframes: after a strong change, and after any other.
FAST_STEP = 0.06
SLOW_STEP = 0.25


class Change(NamedTuple):
    """How a frame differs from what the networks last saw.

    Attributes:
        shape: The frame's own.
        excess: (h, w) by how much each pixel of the thumbnail exceeds the threshold.
        is_keyframe: The networks are to run on it.
        is_refresh: They are to run on all of it, even where it has not changed.
    """

    thumbnail: np.ndarray
    shape: tuple[int, ...]
    excess: np.ndarray
    is_keyframe: bool = False
    is_refresh: bool = False

    def shares(self, boxes: np.ndarray, above: int = 0) -> np.ndarray:
        """Return the share of each of (N, 4) boxes that has changed, by more than ``above``."""
        parts = [part_of(self.excess, box, self.shape) for box in boxes]
        return np.array([np.count_nonzero(part > above) / max(part.size, 1) for part in parts])


class ChangeDetector:
    """Picks one video's keyframes. No pixel goes unseen for much more than ``refresh`` seconds."""

    def __init__(self, refresh: float) -> None:
        self.refresh = refresh
        self.reference = np.zeros(0)  # Each pixel as it was when it last changed in a keyframe.
        self.shot_start: float | None = None
        self.keyframe_time = 0.0
        self.refresh_time = 0.0
        self.is_settled = True

    def update(self, frame: VideoFrame, force: bool = False) -> Change:
        """Judge the next frame. With ``force`` it is a keyframe."""
        small = thumbnail(frame.image)
        is_new = frame.shot_start != self.shot_start or small.shape != self.reference.shape
        excess = (
            np.full_like(small[..., 0], 255) if is_new else excess_change(small, self.reference)
        )
        change = Change(small, frame.image.shape, excess)
        strength = excess.max()
        # One more keyframe follows the last change, and corrects what was blurred or stale.
        is_quiet = self.is_settled and not strength
        step = FAST_STEP if strength > STRONG_CHANGE else self.refresh if is_quiet else SLOW_STEP
        is_due = round(frame.time - self.keyframe_time, 6) >= min(step, self.refresh)
        if not (is_due or is_new or force):
            return change
        self.is_settled = is_new or not strength
        self.shot_start = frame.shot_start
        self.keyframe_time = frame.time
        is_refresh = is_new or round(frame.time - self.refresh_time, 6) >= self.refresh
        if is_refresh:
            self.refresh_time = frame.time
            self.reference = small.copy()
        else:  # Elsewhere a slow change must go on adding up.
            cv2.copyTo(small, cv2.dilate(excess, np.ones((9, 9), np.uint8)), self.reference)
        return change._replace(is_keyframe=True, is_refresh=is_refresh)


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Return the small copy of a BGR image in which changes are sought."""
    height, width = image.shape[:2]
    factor = -(-max(height, width) // THUMBNAIL_SIDE)
    size = max(width // factor, 1), max(height // factor, 1)
    return cv2.blur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), (3, 3))


def excess_change(small: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return (h, w): by how much more than noise each pixel of two thumbnails differs."""
    blue, green, red = cv2.split(cv2.absdiff(small, other))
    difference = np.maximum(np.maximum(blue, green), red)
    threshold = np.uint8(np.clip(NOISE_FACTOR * np.median(difference[::4, ::4]), *THRESHOLD_RANGE))
    return np.maximum(difference, threshold) - threshold


def part_of(small: np.ndarray, box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the part of a thumbnail or its map that shows a box of an image of ``shape``."""
    scale = np.divide(small.shape[1::-1], shape[1::-1])
    left, top = np.floor(box[:2] * scale).clip(0).astype(int)
    right, bottom = np.ceil(box[2:] * scale).clip(0).astype(int)
    return small[top:bottom, left:right]
