"""The drawings of a run: one for each image, and a video and a timeline for each video."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

import numpy as np

from mmhoi.inference.results import FrameUpdate, HOIResult
from mmhoi.io.images import IMAGE_SUFFIXES, write_image
from mmhoi.io.outputs import check_outputs, move_output, output_path, record_output, remove_output
from mmhoi.io.sources import Source
from mmhoi.io.video_reader import VideoFrame
from mmhoi.io.video_writer import VideoWriter
from mmhoi.sinks.growing_file import partial_path
from mmhoi.structures.episodes import Episode
from mmhoi.visualization.tracks import TrackDrawer

# A live source's drawing is cut into files of this length, as a file's index grows in memory.
PART_SECONDS = 3600


class Drawings:
    """Draws results as they come. It refuses at once a name that another file has."""

    def __init__(self, folder: Path, sources: Sequence[Source], inputs: Sequence[Path]) -> None:
        self.paths = {source: folder / name for source, name in _drawing_names(sources).items()}
        videos = [path for source, path in self.paths.items() if source.is_video]
        stills = [path for source, path in self.paths.items() if not source.is_video]
        check_outputs([*stills, *map(_timeline_path, videos)], "drawing", inputs)
        check_outputs([*videos, *map(partial_path, videos)], "video", inputs)
        self.videos: dict[Source, _VideoDrawing] = {}

    def files_of(self, video: Source) -> list[Path]:
        """Return where a video's drawing and timeline go."""
        return [self.paths[video], _timeline_path(self.paths[video])]

    def add_image(self, source: Source, image: np.ndarray, result: HOIResult) -> None:
        """Draw an image."""
        write_image(result.plot(image), self.paths[source], source.is_fleeting)

    def add_frame(self, source: Source, frame: VideoFrame, update: FrameUpdate) -> None:
        """Draw the next frame of a video."""
        path = self.paths[source]
        video = self.videos.get(source)
        if video is None:
            drawer = TrackDrawer(update.result.vocabulary, update.result.zones)
            self.videos[source] = _VideoDrawing(path, source, drawer)
        elif frame.is_live and frame.time - video.start >= PART_SECONDS:
            self.end_video(source, video.end)
            part = video.part + 1
            path = path.with_suffix(f".{part}{path.suffix}")
            self.videos[source] = _VideoDrawing(path, source, video.drawer, part)
        self.videos[source].add(frame, update)

    def add_episode(self, source: Source, episode: Episode) -> None:
        """Put an episode on its video's timeline."""
        if source in self.videos:
            self.videos[source].timeline.add(episode)

    def end_video(self, source: Source, time: float) -> None:
        """Finish a video's drawing, if it has one."""
        if source in self.videos:
            self.videos.pop(source).close(time, is_whole=True)

    def abandon(self) -> None:
        """Leave the videos that are being drawn under their partial names."""
        while self.videos:
            _, video = self.videos.popitem()
            with suppress(OSError):  # As on a full disk.
                video.close(video.end, is_whole=False)


class _VideoDrawing:
    def __init__(self, path: Path, source: Source, drawer: TrackDrawer, part: int = 1) -> None:
        self.irreplaceable = source.is_fleeting
        self.path = path
        self.drawer = drawer
        self.part = part
        from mmhoi.visualization.timeline import Timeline  # Its plots are slow to import.

        self.timeline = Timeline(source.name)
        self.stack = ExitStack()
        self.writer: VideoWriter | None = None
        self.start = 0.0
        self.end = 0.0

    def add(self, frame: VideoFrame, update: FrameUpdate) -> None:
        result = update.result
        self.drawer.vocabulary = result.vocabulary  # Given boxes may have brought new classes.
        for event in update.events:
            self.drawer.add_event(frame.time, event)
        drawn = self.drawer.draw(frame, result.prediction, [one.action for one in result.ongoing])
        if self.writer is None:
            self.writer = VideoWriter(self._new_file(), drawn, frame.duration, self.irreplaceable)
            self.start = frame.time  # The caller's own times need not start at 0.
        self.writer.write(drawn, frame.time - self.start)
        self.end = frame.end

    def _new_file(self) -> Path:
        """What cannot be drawn again grows under its partial name, where a kill leaves it."""
        partial = partial_path(self.path)
        if not self.irreplaceable:
            return self.stack.enter_context(output_path(partial, "video"))
        remove_output(partial, "video")
        record_output(partial, "video", irreplaceable=True, grows=True)
        return partial

    def close(self, time: float, is_whole: bool) -> None:
        with self.stack:
            if self.writer is None:
                return
            self.writer.close(time - self.start)
        if is_whole:
            move_output(partial_path(self.path), self.path, "video", self.irreplaceable)
            timeline = _timeline_path(self.path)
            with output_path(timeline, "drawing", irreplaceable=self.irreplaceable) as scratch:
                self.timeline.save(scratch, self.start, time)


def _timeline_path(video: Path) -> Path:
    return video.with_suffix(".timeline.png")


def _drawing_names(sources: Sequence[Source]) -> dict[Source, str]:
    """Name a drawing after its source: with the old suffix, then a number, where two clash."""
    stems = {source: _stem(source) for source in sources}
    # A video's partial name must be free too.
    kinds = {
        (s.name, s.is_video, stem.casefold().removesuffix(".partial")) for s, stem in stems.items()
    }
    if len({kind[1:] for kind in kinds}) < len(kinds):
        stems = {s: stem if s.is_endless else s.name for s, stem in stems.items()}
    names = {}
    taken = Counter[str]()
    for source, stem in stems.items():
        suffix = ".mp4" if source.is_video else ".jpg"
        name = stem + suffix
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{stem} ({taken[(stem + suffix).casefold()]}){suffix}"
        taken[name.casefold()] += 1
        names[source] = name
    return names


def _stem(source: Source) -> str:
    if source.is_endless:
        return source.name.replace("/", "_")
    name = PurePosixPath(source.name)
    # What follows the last dot of a host's name is no suffix.
    is_file_name = isinstance(source.content, Path) or name.suffix.lower() in IMAGE_SUFFIXES
    return str(name.with_suffix("") if is_file_name else name)
