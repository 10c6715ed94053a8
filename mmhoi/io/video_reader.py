"""Decoding a video file or stream into upright frames with their timestamps."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from mmhoi.compat.pyav import ANY_TAGS
from mmhoi.errors import InputError
from mmhoi.io.address import Address
from mmhoi.io.images import check_pixels, flatten_alpha

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mxf", ".vob", ".h264", ".h265", ".mjpeg", ".y4m"),
)
DEFAULT_FPS = 25.0
NO_TIMESTAMPS = av.format.Flags.no_timestamps
TIMEOUT = 10.0  # Seconds of silence after which a stream counts as broken off.
# By default FFmpeg analyses a stream for five seconds before it gives the first frame.
STREAM_OPTIONS = {"analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}


@dataclass(frozen=True, eq=False)
class VideoFrame:
    """One BGR frame of a video. Times are in seconds from the video's start.

    Attributes:
        index: Its position among all of the video's frames, the skipped ones included.
        duration: How long it is shown.
        shot_start: The time of the last cut.
        dropped: How many frames of a live source have been dropped so far.
    """

    image: np.ndarray
    index: int
    time: float
    duration: float
    shot_start: float = 0.0
    dropped: int = 0

    @property
    def end(self) -> float:
        return round(self.time + self.duration, 6)


class VideoReader:
    """Yields every frame that decodes, and only then raises an error about any damage.

    Args:
        video: A file, or a stream that `open_container` has opened.
        name: What errors call it.
    """

    def __init__(self, video: Path | InputContainer, name: str) -> None:
        self.name = name
        self.container = open_container(video, name) if isinstance(video, Path) else video
        self.stream = self.container.streams.video[0]
        self.is_live = not isinstance(video, Path) and not self.container.duration
        self.period = 1 / float(self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS)
        self.decoded = 0
        self.is_damaged = False
        self.read_until = 0.0  # The time up to which any stream, sound included, has been read.
        self.failure: str | None = None

    def __iter__(self) -> Iterator[VideoFrame]:
        converter = VideoReformatter()
        timeline = _Timeline(self.period)
        opened = time.monotonic()
        # FFmpeg invents timestamps for such a stream (MJPEG, for one), so use the clock instead.
        untimed = self.is_live and NO_TIMESTAMPS in av.format.Flags(self.container.format.flags)
        with self.container:
            for index, frame in self._decode():
                check_pixels(frame.width, frame.height, self.name)
                decoded = _as_bgr(frame, converter)
                image = np.ascontiguousarray(np.rot90(decoded, round(frame.rotation / 90)))
                duration = float((frame.duration or 0) * (frame.time_base or 0)) or self.period
                timestamp = time.monotonic() - opened if untimed else frame.time
                yield VideoFrame(image, index, timeline.next_time(timestamp, duration), duration)
            if problem := self._problem(timeline.longest_step):
                raise InputError(f"{self.name}: {problem}")

    def _decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        lost = 0
        for packet in self._packets():
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                # A stream is joined in its middle, so its first packets may lack their key frame.
                if self.decoded or not self.is_live:
                    lost += 1
                    self.is_damaged = True
                continue
            self.is_damaged |= packet is not None and packet.is_corrupt
            for frame in frames:
                self.is_damaged |= frame.is_corrupt and not self.is_live
                yield self.decoded + lost, frame
                self.decoded += 1

    def _packets(self) -> Iterator[av.Packet | None]:
        """Yield the video's packets, and then the None that drains the decoder."""
        try:
            for packet in self.container.demux():
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None and packet.time_base:
                    end = float((timestamp + (packet.duration or 0)) * packet.time_base)
                    self.read_until = max(self.read_until, end)
                if packet.stream is self.stream and packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.failure = "no data came in time" if _timed_out(error) else error.strerror
        yield None

    def _problem(self, longest_step: float) -> str | None:
        if self.is_live and (self.failure or (self.container.size or 0) <= 0):
            cause = self.failure or "the sender closed it"
            return f"the stream broke off after {self.decoded} frames ({cause})"
        if not self.decoded:
            return "not a readable video: no frame decodes"
        stated = self._stated_length()
        if self.failure or self.read_until < stated - 2 * longest_step - 0.1:
            where = f"at {self.read_until:.1f} of {stated:.1f} s" if stated else f"({self.failure})"
            return f"broke off {where}; its first {self.decoded} frames were read"
        if self.is_damaged:
            return f"is damaged in places; the {self.decoded} frames that decode were read"
        return None

    def _stated_length(self) -> float:
        if self.container.format.name == "avi":  # FFmpeg shortens its duration with the file.
            return float(self.stream.frames * (self.stream.time_base or 0))
        return (self.container.duration or 0) / av.time_base


class _Timeline:
    """Turns timestamps into seconds from the first frame.

    Where timestamps are missing or jump back, it continues by the last frame's duration.
    """

    def __init__(self, period: float) -> None:
        self.period = period
        self.longest_step = period
        self.offset: float | None = None
        self.last = -period

    def next_time(self, timestamp: float | None, duration: float) -> float:
        now = self.last + self.period
        self.period = duration
        if timestamp is not None and (self.offset is None or timestamp + self.offset <= self.last):
            self.offset = now - timestamp
        elif timestamp is not None and self.offset is not None:
            now = timestamp + self.offset
        self.longest_step = max(self.longest_step, now - self.last)
        self.last = now
        return round(now, 6)


def open_container(location: Path | Address, name: str, as_bytes: bool = False) -> InputContainer:
    """Open a video, or with ``as_bytes`` any file as undecoded packets."""
    container = None
    try:
        if isinstance(location, Path):
            # An absolute path cannot be mistaken for one of FFmpeg's protocols.
            container = av.open(str(location.absolute()), **ANY_TAGS)
        else:
            container = av.open(
                location.reveal(),
                "r",
                format="data" if as_bytes else None,
                container_options=STREAM_OPTIONS,
                timeout=TIMEOUT,
                **ANY_TAGS,
            )
    except av.FFmpegError as error:
        cause = "no answer came in time" if _timed_out(error) else error.strerror
    if (
        container is None
    ):  # Raised here, since FFmpeg's error holds the URL and must not be chained.
        kind = "picture" if as_bytes else "video"
        raise InputError(f"{name}: missing, or not a readable {kind} ({cause})")
    videos = container.streams.video
    if not as_bytes and (not videos or videos[0].codec_context is None):
        container.close()
        raise InputError(f"{name}: holds no video that can be decoded")
    return container


def _as_bgr(frame: av.VideoFrame, converter: VideoReformatter) -> np.ndarray:
    if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
        return flatten_alpha(converter.reformat(frame, format="bgra", threads=1).to_ndarray())
    return converter.reformat(frame, format="bgr24", threads=1).to_ndarray()


def _timed_out(error: av.FFmpegError) -> bool:
    return isinstance(error, av.ExitError)
