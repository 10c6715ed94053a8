"""From a source to its pixels: one image, or the frames of a video."""

import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from itertools import count
from numbers import Real
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.io.cuts import mark_cuts
from mmhoi.io.images import check_pixels, flatten_alpha, from_pil, read_first_page
from mmhoi.io.remote import Remote
from mmhoi.io.sources import Source, Video, checked_fps
from mmhoi.io.video_reader import DEFAULT_FPS, VideoFrame, VideoReader

MAX_ASPECT = 100  # Of the long side to the short one, which a detector would shrink to nothing.
MAX_DURATION = 1.0  # Seconds that one of the caller's frames is taken to last.


def read_still(source: Source, apply_profile: bool = True) -> np.ndarray:
    """Return the (H, W, 3) BGR pixels of a source that is no video."""
    content = source.content
    if isinstance(content, Remote):
        content = content.read_image(source.name)
    return _as_bgr(content, content if isinstance(content, Path) else source.name, apply_profile)


def frame_count(sources: Iterable[Source], every: int) -> int | None:
    """Return how many frames the sources should give, if all of them tell."""
    total = 0
    for source in sources:
        if source.is_endless:
            return None
        if not (source.is_video and isinstance(source.content, Path)):
            total += 1
            continue
        try:
            reader = VideoReader(source.content, source.name)
        except InputError:
            continue  # It is named when its turn comes.
        with reader.container:
            if not reader.stream.frames:
                return None
            total += -(-reader.stream.frames // every)
    return total


class Playback:
    """Yields every ``every``-th frame of a video. Cuts are sought in the skipped frames too.

    Iterating once more connects anew, and goes on with the indices and, by the clock, the times.

    Attributes:
        length: How many seconds have been read, and ``count`` how many frames.
        error: Set at the end, if the video could not be read in full.
        is_live: Its frames come without being asked for. A stream's is known once it is open.
    """

    def __init__(self, source: Source, every: int) -> None:
        self.source = source
        self.every = every
        self.length = 0.0
        self.count = 0
        self.error: InputError | None = None
        content = source.content
        self.is_live = content.live if isinstance(content, Video) else not isinstance(content, Path)
        self._opened: Iterable[VideoFrame] | None = None
        self._read_at = 0.0  # The clock's time at the last frame.

    @property
    def can_reconnect(self) -> bool:
        """Whether it is a camera or a stream that has given frames."""
        return self.is_live and self.count > 0 and not isinstance(self.source.content, Video)

    def open_web_address(self) -> None:
        """Find out now whether a web address is live, since most are recordings."""
        if isinstance(self.source.content, Remote) and self.source.content.is_web:
            try:
                self._opened = self._open()
            except InputError as error:
                self.error = error
                self.is_live = False

    def __iter__(self) -> Generator[VideoFrame, None, None]:
        if self.error and not self.count:
            return
        self.error = None
        try:
            frames = self._opened or self._open()
            self._opened = None
            # The caller's iterator is never read ahead: one frame in, one result out.
            look_ahead = self.is_live or not isinstance(self.source.content, Video)
            yield from self._taken(mark_cuts(frames, look_ahead))
        except InputError as error:
            self.error = error

    def _open(self) -> Iterable[VideoFrame]:
        content = self.source.content
        if isinstance(content, Video):
            return _own_frames(content)
        if isinstance(content, int):
            return _camera_frames(content)
        if isinstance(content, Path):
            return VideoReader(content, str(content))
        assert isinstance(content, Remote)
        reader = VideoReader(content.open_video(self.source.name), self.source.name)
        self.is_live = reader.is_live or self.count > 0
        return reader

    def _taken(self, frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
        first_index = self.count
        start = None
        for frame in frames:
            _check_aspect(frame.image, self.source.name)
            if start is None:
                start = self.length + time.monotonic() - self._read_at if first_index else 0
            frame = replace(
                frame,
                index=first_index + frame.index,
                time=round(start + frame.time, 6),
                shot_start=round(start + frame.shot_start, 6),
            )
            self.length = frame.end
            self.count = frame.index + 1
            self._read_at = time.monotonic()
            if frame.index % self.every == 0:
                yield frame


class OwnFrames:
    """Checks and numbers the frames that come from the caller's code.

    Attributes:
        last: The last one that was accepted, which the caller sets.
    """

    def __init__(self, name: str, fps: float) -> None:
        self.name = name
        self.period = 1 / checked_fps(fps)
        self.last: VideoFrame | None = None

    def make(self, image: object, seconds: object = None) -> VideoFrame:
        """Return the frame after ``last``. It is taken to last as long as that one did."""
        last = self.last
        index = 0 if last is None else last.index + 1
        place = f"{self.name}: frame {index}"
        if seconds is None:
            seconds = index * self.period
        now = round(float(seconds), 6) if isinstance(seconds, Real) else np.nan
        if not (0 <= now < np.inf and (last is None or last.time < now)):
            raise InputError(f"{place}: its time, {seconds!r}, is not seconds after the one before")
        duration = self.period if last is None else min(now - last.time, MAX_DURATION)
        # A copy, as the caller may fill the same array again.
        return VideoFrame(_as_bgr(image, place).copy(), index, now, duration)


def _own_frames(video: Video) -> Iterator[VideoFrame]:
    frames = OwnFrames(video.name, video.fps)
    first = None
    for item in video.frames:
        first = first or time.monotonic()
        clock = time.monotonic() - first if video.live else None
        seconds, image = item if isinstance(item, tuple) and len(item) == 2 else (clock, item)
        frames.last = frames.make(image, seconds)
        yield replace(frames.last, duration=frames.period)


def _camera_frames(number: int) -> Iterator[VideoFrame]:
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


def _as_bgr(image: object, name: object, apply_profile: bool = True) -> np.ndarray:
    """Return an image of any kind as (H, W, 3) BGR."""
    if isinstance(image, Path | bytes | bytearray | memoryview):
        file = image if isinstance(image, Path) else BytesIO(image)
        image = read_first_page(file, name, apply_profile)
    if isinstance(image, Image.Image):
        image = from_pil(image, name, apply_profile=apply_profile)
    if not isinstance(image, np.ndarray):
        raise InputError(f"{name}: a {type(image).__name__} is neither an array nor a PIL image")
    channels = image.shape[2:] or (1,)
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or not image.size
        or channels not in ((1,), (3,), (4,))
    ):
        raise InputError(f"{name}: {image.dtype} {image.shape} is no uint8 (H, W, 3) BGR picture")
    check_pixels(image.shape[1], image.shape[0], name)
    _check_aspect(image, name)
    # Screen grabbers fill a fourth channel with zeros, as padding.
    if channels == (4,) and image[..., 3].any():
        image = flatten_alpha(image)
    elif channels != (3,):
        image = np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3))
    return np.ascontiguousarray(image)


def _check_aspect(image: np.ndarray, name: object) -> None:
    height, width = image.shape[:2]
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise InputError(f"{name}: {width}x{height} is too thin; the limit is {MAX_ASPECT} to 1")
