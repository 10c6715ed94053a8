"""Detecting the cuts between the shots of a video."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame

SAMPLE_SIZE = (128, 72)  # Width and height to which a frame is subsampled.
GRID_SIZE = (32, 18)  # The cells over which those samples are averaged.
JOLT_SIZE = (384, 216)  # At which a shift of the camera is sought, by up to a sixth of the frame.
# At a cut, the median cell changes by more than this (of 255), which a passer-by does not cause.
MIN_CHANGE = 15
# It also changes this many times more than in the frames around it, unlike in a pan.
MIN_RATIO = 2.5
# A shot outlasts a flash or blank frames of so many seconds, or of so many frames.
MAX_INTERRUPTION = 0.5
MAX_INTERRUPTING_FRAMES = 2
BLANK_MARGIN = 24  # In a blank frame, all cells are this near to black, or all to white.


class CutDetector:
    """Gives each frame of one video its ``shot_start``."""

    def __init__(self) -> None:
        self.shot_start = 0.0
        self.image: np.ndarray | None = None  # The shot's last frame, with its ``cells``.
        self.cells = np.zeros(0)
        self.changes: deque[float] = deque(maxlen=3)
        self.interruption: list[float] = []  # The times of the frames since then.
        self.resumes_at = 0.0

    def mark(self, frame: VideoFrame, following: Iterable[VideoFrame] = ()) -> VideoFrame:
        """Return the next frame with its ``shot_start``.

        Args:
            following: The frames after it, which tell a flash or the start of a pan from a cut.
                They are read only where there seems to be a cut.
        """
        cells = _cells(frame)
        if self.image is not None and self.image.shape != frame.image.shape:
            self.shot_start = frame.time
        elif self.image is not None:
            change = _change(cells, self.cells)
            steps = len(self.interruption) + 1
            if change > max(MIN_CHANGE, MIN_RATIO * steps * max(self.changes, default=0)):
                later = self._within_reach(frame, following)
                if self._interrupts(frame, cells, later):
                    self.interruption.append(frame.time)
                    return replace(frame, shot_start=self.shot_start)
                is_alone = not later or change > MIN_RATIO * _change(later[0][1], cells)
                if is_alone and not _is_jolt(self.image, frame.image):
                    self.shot_start = frame.time
            self.changes.append(change / steps)
        self.image = frame.image
        self.cells = cells
        self.interruption = []
        return replace(frame, shot_start=self.shot_start)

    def _within_reach(
        self, frame: VideoFrame, following: Iterable[VideoFrame]
    ) -> list[tuple[float, np.ndarray]]:
        """Return the times and cells of the frames at which an interrupted shot could resume."""
        times = [*self.interruption, frame.time]
        later = []
        for other in following if frame.time >= self.resumes_at else ():
            cells = _cells(other)
            if not _is_blank(cells):
                later.append((other.time, cells))
            times.append(other.time)
            if not _is_brief(times):
                break
        return later

    def _interrupts(
        self, frame: VideoFrame, cells: np.ndarray, later: list[tuple[float, np.ndarray]]
    ) -> bool:
        """Tell whether a frame that is unlike the shot is blank, or the shot comes back."""
        returns = [time for time, other in later if _change(other, self.cells) <= MIN_CHANGE]
        self.resumes_at = min(returns, default=self.resumes_at)
        is_brief = _is_brief([*self.interruption, frame.time])
        return frame.time < self.resumes_at or (is_brief and _is_blank(cells))


def mark_cuts(frames: Iterable[VideoFrame], look_ahead: bool = True) -> Iterator[VideoFrame]:
    """Give each frame its ``shot_start``.

    Args:
        look_ahead: Where there seems to be a cut, read on to see whether it is one.
    """
    detector = CutDetector()
    source = iter(frames)
    ahead: deque[VideoFrame] = deque()
    errors: list[Exception] = []

    def following() -> Iterator[VideoFrame]:
        for place in count():
            try:
                if place == len(ahead):
                    ahead.append(next(source))
            except StopIteration:
                return
            except Exception as error:  # It is raised after the frames that came before it.
                errors.append(error)
                return
            yield ahead[place]

    while frame := ahead.popleft() if ahead else next(source, None):
        yield detector.mark(frame, following() if look_ahead else ())
    if errors:
        raise errors[0]


def _cells(frame: VideoFrame) -> np.ndarray:
    sample = cv2.resize(frame.image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sample, GRID_SIZE, interpolation=cv2.INTER_AREA)


def _change(cells: np.ndarray, other: np.ndarray) -> float:
    return float(np.median(cv2.absdiff(cells, other).max(axis=2)))


def _is_jolt(before: np.ndarray, after: np.ndarray) -> bool:
    """Tell whether one image is the other, shifted."""
    old, new = (cv2.resize(x, JOLT_SIZE, interpolation=cv2.INTER_AREA) for x in (before, after))
    width, height = JOLT_SIZE
    middle = new[height // 6 : -height // 6, width // 6 : -width // 6]
    _, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(old, middle, cv2.TM_SQDIFF))
    shifted = old[y : y + middle.shape[0], x : x + middle.shape[1]]
    cells = (cv2.resize(x, GRID_SIZE, interpolation=cv2.INTER_AREA) for x in (shifted, middle))
    return _change(*cells) <= MIN_CHANGE


def _is_blank(cells: np.ndarray) -> bool:
    return bool(cells.max() < BLANK_MARGIN or cells.min() > 255 - BLANK_MARGIN)


def _is_brief(times: list[float]) -> bool:
    return len(times) <= MAX_INTERRUPTING_FRAMES or times[-1] - times[0] < MAX_INTERRUPTION
