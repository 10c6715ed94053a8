"""From a source to its pixels: one image, or the frames of a video."""

import time
from collections.abc import Generator, Iterable, Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.io.cuts import mark_cuts
from mmhoi.io.images import check_pixels, flatten_alpha, from_pil, read_first_page
from mmhoi.io.live import camera_frames, newest
from mmhoi.io.remote import Remote
from mmhoi.io.sources import Source, Video
from mmhoi.io.video_reader import VideoFrame, VideoReader

MAX_ASPECT = 100  # Of the long side to the short one, which a detector would shrink to nothing.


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

    Attributes:
        length: How many seconds have been read.
        error: Set at the end, if the video could not be read in full.
    """

    def __init__(self, source: Source, every: int) -> None:
        self.source = source
        self.every = every
        self.length = 0.0
        self.error: InputError | None = None

    def __iter__(self) -> Generator[VideoFrame, None, None]:
        try:
            frames, is_live = self._open()
            # The caller's iterator is never read ahead: one frame in, one result out.
            look_ahead = is_live or not isinstance(self.source.content, Video)
            taken = self._taken(mark_cuts(frames, look_ahead))
            yield from newest(taken) if is_live else taken
        except InputError as error:
            self.error = error

    def _open(self) -> tuple[Iterable[VideoFrame], bool]:
        """Return all the frames, and whether they come without being asked for."""
        content = self.source.content
        if isinstance(content, Video):
            return _own_frames(content), content.live
        if isinstance(content, int):
            return camera_frames(content), True
        if isinstance(content, Remote):
            reader = VideoReader(content.open_video(self.source.name), self.source.name)
        else:
            assert isinstance(content, Path)
            reader = VideoReader(content, str(content))
        return reader, reader.is_live

    def _taken(self, frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
        for frame in frames:
            self.length = frame.end
            if frame.index % self.every == 0:
                _check_aspect(frame.image, self.source.name)
                yield frame


def _own_frames(video: Video) -> Iterator[VideoFrame]:
    first = None
    last = -np.inf
    for index, item in enumerate(video.frames):
        first = first or time.monotonic()
        now = time.monotonic() - first if video.live else index / video.fps
        now, image = item if isinstance(item, tuple) and len(item) == 2 else (now, item)
        place = f"{video.name}: frame {index}"
        if not (isinstance(now, int | float | np.number) and last < now < np.inf and now >= 0):
            raise InputError(f"{place}: its time, {now!r}, is not seconds after the one before")
        last = now
        # A copy, as the caller may fill the same array again.
        yield VideoFrame(_as_bgr(image, place).copy(), index, round(float(now), 6), 1 / video.fps)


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
