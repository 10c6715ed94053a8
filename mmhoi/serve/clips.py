"""A few seconds of any video, in a format that browsers play."""

from pathlib import Path
from tempfile import TemporaryDirectory

import av

from mmhoi.errors import InputError
from mmhoi.io.video_reader import VideoReader
from mmhoi.io.video_writer import VideoWriter
from mmhoi.visualization.pages import shrunk

SECONDS_BEFORE = 3
SECONDS_AFTER = 5
MAX_SIDE = 960


def clip_around(video: Path, name: str, time: float) -> tuple[bytes, float]:
    """Return an MP4 file of the seconds around a moment, and that moment's time in it."""
    start = max(time - SECONDS_BEFORE, 0)
    reader, offset = _reader_before(video, name, start)
    writer = None
    with TemporaryDirectory() as folder:
        file = Path(folder, "clip.mp4")
        try:
            for frame in reader:
                if offset + frame.time > time + SECONDS_AFTER:
                    break
                if offset + frame.end > start:
                    image = shrunk(frame.image, MAX_SIDE)
                    writer = writer or VideoWriter(file, image, frame.duration)
                    writer.write(image, offset + frame.time - start)
                    end = offset + frame.end - start
        except InputError:  # It tells of damage only after the last frame that it can read.
            pass
        if writer is None:
            raise InputError(f"{name}: has no readable frame at {time:.1f} s")
        writer.close(end)
        return file.read_bytes(), time - start


def _reader_before(video: Path, name: str, time: float) -> tuple[VideoReader, float]:
    """Return a reader that starts at a key frame before ``time``, and that frame's time."""
    # In a file with no index of key frames, a seek lands on the next one, which may be too late.
    for target in (time, time - 15):
        reader = VideoReader(video, name)
        if target > 0 and (offset := _seek(reader, target)) is not None and offset <= time:
            return reader, offset
        reader.container.close()
    return VideoReader(video, name), 0.0


def _seek(reader: VideoReader, time: float) -> float | None:
    stream = reader.stream
    if stream.start_time is None or stream.time_base is None:
        return None
    position = stream.start_time + int(time / stream.time_base)
    try:
        reader.container.seek(position, stream=stream)
        first = next(reader.container.decode(stream), None)
        reader.container.seek(position, stream=stream)
    except av.FFmpegError:
        return None
    if first is None or first.pts is None:
        return None
    return float((first.pts - stream.start_time) * stream.time_base)
