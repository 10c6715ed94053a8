"""Turning a user's inputs into a list of named images and videos."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.io.address import Address, may_be_address
from mmhoi.io.images import IMAGE_SUFFIXES
from mmhoi.io.outputs import BOOKKEEPING, is_output
from mmhoi.io.remote import Remote
from mmhoi.io.video_reader import DEFAULT_FPS, VIDEO_SUFFIXES, holds_video
from mmhoi.notices import notify

MAX_CAMERAS = 16  # A longer list of URLs that end in .jpg is taken for images without asking.

# An array, a PIL image, or the bytes of an image file.
InMemoryImage = np.ndarray | Image.Image | bytes | bytearray | memoryview


@dataclass(frozen=True, eq=False)
class Video:
    """A video from your own code. An iterator of frames alone stands for ``Video(iterator)``.

    Attributes:
        frames: BGR arrays or PIL images, each alone or as ``(seconds, image)``.
        fps: The frame rate, used for frames that have no time.
        live: Frames arrive whether or not they are asked for, as a camera's do. They are then
            read in a thread, timed by the clock, and dropped while the model is busy.
    """

    frames: Iterable[InMemoryImage | tuple[float, InMemoryImage]]
    fps: float = DEFAULT_FPS
    live: bool = False
    name: str = "frames"

    def __post_init__(self) -> None:
        checked_fps(self.fps)


def checked_fps(fps: float) -> float:
    """Return a frame rate that the user gave."""
    if not 0 < fps < np.inf:
        raise InputError(f"fps must be above 0, not {fps}")
    return fps


Input = PathLike | InMemoryImage | BinaryIO | Video | int


@dataclass(frozen=True, eq=False)
class Source:
    """One image or video, and the name under which its results appear.

    Attributes:
        content: A file, an image, a camera's number, what a URL gives, or the caller's frames.
    """

    name: str
    content: Path | InMemoryImage | int | Remote | Video
    is_video: bool = False

    @property
    def is_endless(self) -> bool:
        """Whether it may go on until it is stopped."""
        return self.is_video and not isinstance(self.content, Path)

    @property
    def is_fleeting(self) -> bool:
        """Whether what it gives may never be had again, as with a camera, a URL or a generator."""
        if isinstance(self.content, Video):
            return not isinstance(self.content.frames, Sequence | np.ndarray)
        return isinstance(self.content, int | Remote)


def list_sources(inputs: Input | Iterable[Input], out_dir: Path | None = None) -> list[Source]:
    """Name the inputs and expand the folders among them, skipping mmhoi's own outputs.

    A file is named by its base name, and one in a folder by its path relative to that folder. If
    two names would clash, all files are named by their paths from their common parent folder.
    """
    items = [_with_address(item, number) for number, item in enumerate(_items(inputs), 1)]
    many_urls = sum(isinstance(item, Address) for item in items) > MAX_CAMERAS
    input_paths = {os.path.realpath(item) for item in items if isinstance(item, str | os.PathLike)}
    scanner = _FolderScanner(input_paths, out_dir)
    sources = []
    for number, item in enumerate(items):
        if isinstance(item, str | os.PathLike) and Path(item).is_dir():
            sources += scanner.sources(Path(item))
        elif isinstance(item, Address):
            remote = Remote(item, trust_suffix=many_urls)
            sources.append(Source(item.name, remote, remote.is_video))
        else:
            sources.append(_source(item, number))
    scanner.report_skipped()
    return _with_unique_names(sources)


def _items(inputs: object) -> Sequence[object]:
    if isinstance(inputs, np.ndarray):
        return list(inputs) if inputs.ndim == 4 else [inputs]
    is_single = isinstance(inputs, str | os.PathLike | InMemoryImage | io.IOBase)
    if is_single or not isinstance(inputs, Iterable):
        return [inputs]
    if not isinstance(inputs, Iterator):
        return list(inputs)
    first = list(islice(inputs, 1))
    if not first or isinstance(first[0], str | os.PathLike):
        return [*first, *inputs]  # Paths, as from a glob. Naming them needs the whole list.
    return [Video(chain(first, inputs))]


def _with_address(item: object, number: int) -> object:
    """Turn a URL into an `Address`. A mistyped one may hold a password, so it is not quoted."""
    if not (isinstance(item, str | os.PathLike) and may_be_address(os.fsdecode(item))):
        return item
    try:
        return Address(os.fsdecode(item))
    except InputError as error:
        raise InputError(f"input number {number}: no such file, and {error}") from None


def _source(item: object, number: int) -> Source:
    if isinstance(item, io.RawIOBase | io.BufferedIOBase):
        item = item.read()
    if isinstance(item, InMemoryImage):
        prefix = "array" if isinstance(item, np.ndarray) else "image"
        return Source(f"{prefix}_{number}", item)
    if isinstance(item, Iterator):
        item = Video(item)
    if isinstance(item, Video):
        return Source(item.name, item, is_video=True)
    if isinstance(item, int) and not isinstance(item, bool) and 0 <= item < 2**31:
        return Source(f"camera_{item}", item, is_video=True)
    if not isinstance(item, str | os.PathLike):
        raise InputError(
            "an input is a path, a URL, a picture, a camera's number or an iterator of frames, "
            f"not a {type(item).__name__}"
        )
    return _file_source(Path(item).name, Path(item))


def _file_source(name: str, path: Path) -> Source:
    return Source(name, path, _is_video(path))


def _is_video(path: Path) -> bool:
    """Go by the suffix, or where that does not tell by the content."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or (suffix in IMAGE_SUFFIXES and suffix != ".gif"):
        return suffix in VIDEO_SUFFIXES
    if not path.is_file():  # A pipe can be read only once.
        return False
    try:
        with Image.open(path) as image:
            return image.format == "GIF" and getattr(image, "is_animated", False)
    except (OSError, EOFError, IndexError, Image.DecompressionBombError):
        return holds_video(path)  # If not, reading it as an image will report the error.


def _with_unique_names(sources: list[Source]) -> list[Source]:
    """Give different inputs different names. A file that was given twice keeps one name."""
    paths = {s: os.path.abspath(s.content) for s in sources if isinstance(s.content, Path)}  # noqa: PTH100
    distinct_names = {source.name for source in paths}
    distinct_files = {(source.name, path) for source, path in paths.items()}
    if len(distinct_names) < len(distinct_files):
        shared = os.path.commonpath([Path(path).parent for path in paths.values()])
        names = {s: Path(path).relative_to(shared).as_posix() for s, path in paths.items()}
        sources = [replace(s, name=names.get(s, s.name)) for s in sources]
    seen = Counter[str]()
    for number, source in enumerate(sources):
        seen[source.name] += 1
        if not isinstance(source.content, Path) and seen[source.name] > 1:
            sources[number] = replace(source, name=f"{source.name}_{seen[source.name]}")
    return sources


class _FolderScanner:
    """Lists folders recursively, following links, and counts what it skips.

    Args:
        input_paths: The real paths of the inputs, which are not taken a second time from a folder.
    """

    def __init__(self, input_paths: set[str], out_dir: Path | None) -> None:
        self.input_paths = input_paths
        self.out_dir = None if out_dir is None else os.path.realpath(out_dir)
        self.searched: set[str] = set()
        self.skipped = Counter[str]()

    def sources(self, folder: Path) -> list[Source]:
        paths = list(self._search(folder))
        if not paths and not self.skipped["repeated"]:
            self.report_skipped()
            raise InputError(f"{folder}: holds no pictures or videos")
        return [_file_source(path.relative_to(folder).as_posix(), path) for path in paths]

    def report_skipped(self) -> None:
        if self.skipped:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in self.skipped.most_common())
            notify(f"Skipped {self.skipped.total():,} in the input folders: {counts}")

    def _search(self, folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in self.searched:  # Links may form a cycle.
            self.skipped["repeated"] += 1
            return
        self.searched.add(real)
        try:
            entries = sorted(path for path in folder.iterdir() if path.name not in BOOKKEEPING)
        except PermissionError:
            self.skipped["folders that may not be read"] += 1
            return
        for path in entries:
            if reason := self._reason_to_skip(path):
                self.skipped[reason] += 1
            elif path.is_dir():
                yield from self._search(path)
            else:
                yield path

    def _reason_to_skip(self, path: Path) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if path.is_dir():
            return "output folder" if os.path.realpath(path) == self.out_dir else None
        if path.suffix.lower() not in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
            return path.suffix.lower() or "without a suffix"
        if path.exists() and not path.is_file():
            return "pipes or devices"
        if is_output(path):
            return "drawings of an earlier run"
        return "repeated" if os.path.realpath(path) in self.input_paths else None
