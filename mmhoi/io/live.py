"""Cameras and live streams, whose frames are dropped while the model is busy."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from threading import Condition, Thread

import cv2

from mmhoi.errors import InputError
from mmhoi.io.video_reader import DEFAULT_FPS, VideoFrame

CATCH_UP_SPEED = 2  # A backlog is played this much faster than it was recorded.


def camera_frames(number: int) -> Iterator[VideoFrame]:
    """Yield a camera's frames, timed by the clock. OpenCV numbers cameras on every system."""
    camera = cv2.VideoCapture(number)
    try:
        if not camera.isOpened():
            raise InputError(f"camera {number}: there is none, or it cannot be opened")
        fps = camera.get(cv2.CAP_PROP_FPS)
        start = None
        for index in count():
            delivered, image = camera.read()
            if not delivered:
                raise InputError(f"camera {number}: broke off after {index} frames")
            now = time.monotonic()
            start = start or now
            period = 1 / (fps if fps > 0 else DEFAULT_FPS)
            yield VideoFrame(image, index, round(now - start, 6), period)
    finally:
        camera.release()


def newest(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
    """Keep reading in a thread, and yield the newest frame whenever one is asked for."""
    buffer = _FrameBuffer()
    reader = Thread(target=buffer.fill, args=(frames,), name="mmhoi live source", daemon=True)
    reader.start()
    try:
        while (frame := buffer.take()) is not None:
            yield frame
    finally:
        buffer.close()
        reader.join(timeout=1)  # A silent source must not hold up Ctrl-C.
    if buffer.error is not None:
        raise buffer.error


class _FrameBuffer:
    """Holds one frame, which the next one replaces only once that one is due.

    So frames that arrive in a burst, as a stream's segments do, are not dropped on arrival.
    """

    def __init__(self) -> None:
        self.changed = Condition()
        self.frame: VideoFrame | None = None
        self.dropped = 0
        self.closed = False
        self.error: Exception | None = None
        self.last_take_clock = time.monotonic()
        self.last_take_video_time = 0.0

    def fill(self, frames: Iterable[VideoFrame]) -> None:
        try:
            for frame in frames:
                self._put(frame)
                if self.closed:
                    break
        except Exception as error:
            self.error = error
        finally:
            self.close()

    def take(self) -> VideoFrame | None:
        with self.changed:
            self.changed.wait_for(lambda: self.frame is not None or self.closed)
            frame = self.frame
            self.frame = None
            if frame is None:
                return None
            self.last_take_clock = time.monotonic()
            self.last_take_video_time = frame.time
            self.changed.notify_all()
            return replace(frame, dropped=self.dropped)

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()

    def _put(self, frame: VideoFrame) -> None:
        with self.changed:
            ahead = frame.time - self.last_take_video_time
            due = self.last_take_clock + ahead / CATCH_UP_SPEED
            self.changed.wait_for(lambda: self.frame is None or self.closed, due - time.monotonic())
            self.dropped += self.frame is not None
            self.frame = frame
            self.changed.notify_all()
