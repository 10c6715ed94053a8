"""Writing H.264 in MP4, which browsers play, with a timestamp for each frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

TICK = Fraction(1, 90_000)
BT_601 = 6  # FFmpeg's number for the colour matrix by which it converts.
# A fragment for each second, which `close` joins into an ordinary MP4 file.
_FRAGMENTS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Convert PyAV's errors, such as a full disk, to `OSError`, which can carry a file name."""
    try:
        yield
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from None


class VideoWriter:
    """Encodes BGR images at the size of the first.

    Args:
        survives_kill: Keep the file playable while it grows. Otherwise only `close` makes it so.
    """

    def __init__(
        self, path: Path, first: np.ndarray, period: float, survives_kill: bool = False
    ) -> None:
        layout = _FRAGMENTS if survives_kill else {"movflags": "faststart"}
        self.container = av.open(str(path.absolute()), "w", "mp4", layout)
        # Without B-frames the last packet is the last frame, whose duration ends the video.
        options = {"preset": "veryfast", "bf": "0"}
        self.stream = self.container.add_stream("h264", max(round(1 / period), 1), options)
        # The codec takes only even sizes.
        self.size = tuple(side + side % 2 for side in first.shape[1::-1])
        self.stream.width, self.stream.height = self.size
        self.stream.pix_fmt = "yuv420p"
        self.stream.time_base = self.stream.codec_context.time_base = TICK
        self.stream.codec_context.colorspace = BT_601
        self.converter = VideoReformatter()
        self.last_tick = -1
        self.last_packet: av.Packet | None = None

    @_as_os_errors()
    def write(self, image: np.ndarray, time: float) -> None:
        """Add an image that is shown from ``time``, in seconds."""
        if image.shape[1::-1] != self.size:
            image = cv2.resize(image, self.size)
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        frame = self.converter.reformat(frame, format="yuv420p", threads=1)
        self.last_tick = max(round(time / TICK), self.last_tick + 1)
        frame.pts = self.last_tick
        frame.time_base = TICK
        self._mux(self.stream.encode(frame))

    @_as_os_errors()
    def close(self, end: float) -> None:
        """Finish the file. Its last image is shown until ``end``."""
        with self.container:
            self._mux(self.stream.encode(None))
            if self.last_packet is not None:
                self.last_packet.duration = max(round(end / TICK) - self.last_tick, 1)
                self.container.mux(self.last_packet)

    def _mux(self, packets: list[av.Packet]) -> None:
        """Write all packets but the last, whose duration `close` may have to set."""
        for packet in packets:
            if self.last_packet is not None:
                self.container.mux(self.last_packet)
            self.last_packet = packet
