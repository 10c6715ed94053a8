"""Files, folders, arrays and videos, as one stream of frames."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.structures.images import check_pixels, read_image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
DEFAULT_FPS = 25.0

Input = PathLike | np.ndarray


@dataclass(frozen=True, eq=False)
class Source:
    """One picture or video, and the unique name under which its results appear."""

    name: str
    content: Path | np.ndarray

    @property
    def is_video(self) -> bool:
        return isinstance(self.content, Path) and self.content.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True, eq=False)
class Frame:
    """A BGR picture. That of a video has its index, its time in seconds and the frame rate."""

    source: Source
    image: np.ndarray
    index: int | None = None
    time: float | None = None
    fps: float = DEFAULT_FPS


def list_sources(inputs: Input | Iterable[Input], skip: Path | None = None) -> list[Source]:
    """Name the inputs, and list the folders among them, less the subfolder ``skip``.

    A file goes by its own name, and one in a folder by its path from there. Where two would
    clash, all go by their paths from the folder that they share.
    """
    single = isinstance(inputs, str | os.PathLike) or getattr(inputs, "ndim", 4) < 4
    sources = []
    for number, item in enumerate([inputs] if single else inputs):  # type: ignore[arg-type]
        if isinstance(item, np.ndarray):
            sources.append(Source(f"array_{number}", item))
        elif not isinstance(item, str | os.PathLike):
            raise InputError(f"an input is a path or an array, not a {type(item).__name__}")
        elif Path(item).is_dir():
            sources += _folder_sources(Path(item), skip)
        else:
            sources.append(Source(Path(item).name, Path(item)))
    if len({source.name for source in sources}) == len(sources):
        return sources
    paths = {os.path.abspath(s.content): None for s in sources if isinstance(s.content, Path)}  # noqa: PTH100
    shared = os.path.commonpath([Path(path).parent for path in paths])
    files = [Source(Path(path).relative_to(shared).as_posix(), Path(path)) for path in paths]
    return files + [source for source in sources if isinstance(source.content, np.ndarray)]


def read_frames(
    sources: Iterable[Source], every: int = 1, on_error: Callable[[InputError], None] | None = None
) -> Iterator[Frame]:
    """Yield each picture, and every ``every``-th frame of each video.

    Args:
        on_error: Called for a source that cannot be read; without it the error is raised.
    """
    for source in sources:
        try:
            if isinstance(source.content, np.ndarray):
                yield Frame(source, _checked(source.content, source.name))
            elif source.is_video:
                yield from _video_frames(source, every)
            else:
                yield Frame(source, read_image(source.content))
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)


def frame_count(source: Source, every: int) -> int:
    """Return how many frames a source should give, for a progress bar."""
    if not source.is_video:
        return 1
    return max(-(-int(_capture(source).get(cv2.CAP_PROP_FRAME_COUNT)) // every), 1)


def _folder_sources(folder: Path, skip: Path | None) -> list[Source]:
    inner = skip is not None and folder.resolve() in skip.resolve().parents
    sources = [
        Source(path.relative_to(folder).as_posix(), path)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not (inner and skip is not None and path.resolve().is_relative_to(skip.resolve()))
    ]
    if not sources:
        raise InputError(f"{folder}: holds no pictures or videos")
    return sources


def _checked(image: np.ndarray, name: str) -> np.ndarray:
    channels = image.shape[2:] or (1,)
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or not image.size
        or channels not in ((1,), (3,), (4,))
    ):
        raise InputError(f"{name}: {image.dtype} {image.shape} is no uint8 (H, W, 3) BGR picture")
    check_pixels(image.shape[1], image.shape[0], name)
    return np.ascontiguousarray(
        np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3))
    )


def _capture(source: Source) -> cv2.VideoCapture:
    # An absolute path cannot be mistaken for one of FFmpeg's protocols.
    return cv2.VideoCapture(str(Path(str(source.content)).absolute()))


def _video_frames(source: Source, every: int) -> Iterator[Frame]:
    video = _capture(source)
    try:
        size = (int(video.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        check_pixels(*size, source.content)  # type: ignore[call-arg]
        fps = video.get(cv2.CAP_PROP_FPS)
        fps = fps if fps > 0 else DEFAULT_FPS
        for index in count():
            if not video.grab():
                break
            if index % every == 0:
                decoded, image = video.retrieve()
                if not decoded:
                    raise InputError(f"{source.content}: frame {index} cannot be decoded")
                time = video.get(cv2.CAP_PROP_POS_MSEC) / 1000 or index / fps
                yield Frame(source, image, index, round(time, 6), fps / every)
        if index == 0:
            raise InputError(f"{source.content}: missing, or not a readable video")
    finally:
        video.release()
