"""Decoding a video file or stream into the frames that a player shows, with their timestamps."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from mmhoi.compat.pyav import ANY_TAGS
from mmhoi.errors import InputError
from mmhoi.io.address import Address
from mmhoi.io.images import check_pixels, flatten_alpha

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mxf", ".vob", ".mjpeg", ".mjpg", ".y4m", ".ivf"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".m2v", ".m2t", ".3g2", ".f4v", ".dav"),
)
# FFmpeg's names of the formats that are known by their content, under any other suffix.
VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,mxf,h264,hevc,vvc,obu,dv,nut,rm"
DEFAULT_FPS = 25.0
NO_TIMESTAMPS = av.format.Flags.no_timestamps
CLOCK_JUMPS = av.format.Flags.ts_discont
TIMEOUT = 10.0  # Seconds of silence after which a stream counts as broken off.
# By default FFmpeg analyses a stream for five seconds before it gives the first frame.
STREAM_OPTIONS = {"analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}
# In a format whose clock may jump, a longer step is a jump, as it is to FFmpeg's player.
MAX_STEP = 10.0
HDR_TRANSFERS = (16, 18)  # FFmpeg's numbers for PQ and HLG.


@dataclass(frozen=True, eq=False)
class VideoFrame:
    """One BGR frame of a video. Times are in seconds from the video's start.

    Attributes:
        index: Its position among all of the video's frames, the skipped ones included.
        duration: How long it is shown.
        shot_start: The time of the last cut.
        dropped: How many frames of a live source have been dropped so far.
        gap: The seconds that were lost just before it, while a live source was broken off.
        is_live: It comes from a camera or a stream.
    """

    image: np.ndarray
    index: int
    time: float
    duration: float
    shot_start: float = 0.0
    dropped: int = 0
    gap: float = 0.0
    is_live: bool = False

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
        stream = _video_stream(self.container)
        assert stream is not None
        self.stream = stream
        self.is_live = not isinstance(video, Path) and not self.container.duration
        self.period = 1 / float(self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS)
        self.decoded = 0
        self.is_damaged = False
        self.read_until = 0.0  # The time up to which any stream, sound included, has been read.
        self.failure: str | None = None

    def __iter__(self) -> Iterator[VideoFrame]:
        converter = _Converter()
        flags = av.format.Flags(self.container.format.flags)
        timeline = _Timeline(self.period, MAX_STEP if CLOCK_JUMPS in flags else math.inf)
        pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        opened = time.monotonic()
        # FFmpeg invents timestamps for such a stream (MJPEG, for one), so use the clock instead.
        untimed = self.is_live and NO_TIMESTAMPS in flags
        with self.container:
            for index, frame in self._decode():
                width = max(round(frame.width * pixel_aspect), 1)
                check_pixels(max(width, frame.width), frame.height, self.name)
                image = _upright(converter.as_bgr(frame, width), frame)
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
        # FFmpeg gives negative times to what comes before a wrap of the clock.
        start = min(self.container.start_time or 0, 0) / av.time_base
        try:
            for packet in self.container.demux():
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None and packet.time_base:
                    end = float((timestamp + (packet.duration or 0)) * packet.time_base)
                    self.read_until = max(self.read_until, end - start)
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

    Where timestamps are missing, jump back, or jump ahead by more than ``max_step``, it continues
    by the last frame's duration.
    """

    def __init__(self, period: float, max_step: float) -> None:
        self.max_step = max_step
        self.period = period
        self.longest_step = period
        self.offset: float | None = None
        self.last = -period

    def next_time(self, timestamp: float | None, duration: float) -> float:
        now = self.last + self.period
        self.period = duration
        if timestamp is not None:
            if self.offset is None or not 0 < timestamp + self.offset - self.last <= self.max_step:
                self.offset = now - timestamp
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
    # Raised here, since FFmpeg's error holds the URL and must not be chained.
    if container is None:
        kind = "picture" if as_bytes else "video"
        raise InputError(f"{name}: missing, or not a readable {kind} ({cause})")
    if not as_bytes and _video_stream(container) is None:
        container.close()
        raise InputError(f"{name}: holds no video that can be decoded")
    return container


def holds_video(path: Path) -> bool:
    """Tell by its content whether a file is a video."""
    options = {"format_whitelist": VIDEO_FORMATS}
    try:
        with av.open(str(path.absolute()), container_options=options, **ANY_TAGS) as container:
            return _video_stream(container) is not None
    except av.FFmpegError:
        return False


def _video_stream(container: InputContainer) -> VideoStream | None:
    """Return the stream that FFmpeg's player would choose. Cover art is no video."""
    videos = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
    ]
    best = container.streams.best("video")
    return next((stream for stream in videos if stream is best), videos[0] if videos else None)


class _Converter:
    """Converts one video's frames to sRGB."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()
        self.tone_mapper: Graph | None = None

    def as_bgr(self, frame: av.VideoFrame, width: int) -> np.ndarray:
        if frame.color_trc in HDR_TRANSFERS:
            frame = self._tone_mapped(frame)
        has_alpha = frame.format.has_palette or any(one.is_alpha for one in frame.format.components)
        layout = "bgra" if has_alpha else "bgr24"
        image = self.reformatter.reformat(frame, width, format=layout, threads=1).to_ndarray()
        return flatten_alpha(image) if has_alpha else image

    def _tone_mapped(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self.tone_mapper is None:  # It is kept, since its table takes seconds to compute.
            self.tone_mapper = graph = Graph()
            graph.link_nodes(
                graph.add(
                    "buffer",
                    f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
                    f"colorspace={frame.colorspace}:range={frame.color_range}:time_base=1",
                ),
                graph.add("scale", "out_transfer=iec61966-2-1:out_primaries=bt709"),
                graph.add("format", "bgr24"),
                graph.add("buffersink"),
            ).configure()
        self.tone_mapper.vpush(frame)
        return self.tone_mapper.vpull()


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Turn and mirror an image as its frame's display matrix says."""
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # A point (x, y) is shown at (x, y) @ turn.
        turn = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        if abs(turn[0, 1]) > abs(turn[0, 0]):
            image = image.swapaxes(0, 1)
            turn = turn[::-1]
        step_x, step_y = np.where(turn.diagonal() < 0, -1, 1)
        image = image[::step_y, ::step_x]
    return np.ascontiguousarray(image)


def _timed_out(error: av.FFmpegError) -> bool:
    return isinstance(error, av.ExitError)
