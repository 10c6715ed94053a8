"""`Remote`: the image or the video at an address."""

import time
from contextlib import suppress
from itertools import islice

import av
from av.container import InputContainer

from mmhoi.errors import InputError
from mmhoi.io.address import Address
from mmhoi.io.images import IMAGE_SUFFIXES
from mmhoi.io.video_reader import TIMEOUT, VIDEO_SUFFIXES, open_container
from mmhoi.limits import MAX_DOWNLOAD_BYTES

# Cameras also serve endless MJPEG under a name like `stream.jpg`, and a GIF may be animated.
_AMBIGUOUS_SUFFIXES = (".jpg", ".jpeg", ".gif")
_IMAGE_BRANDS = ("avif", "heic", "heix", "mif1")  # FFmpeg opens these as MP4 files.
_MAX_JPEG_PARTS = 3  # A phone's JPEG may be followed by a depth map and a gain map.


class Remote:
    """Finds out whether an address gives an image or a video, and then opens it.

    Where the suffix does not tell, the server is asked. That connection is then used for reading,
    since some cameras allow only one.

    Args:
        trust_suffix: Do not ask about any address with an image's suffix.
    """

    def __init__(self, address: Address, trust_suffix: bool = False) -> None:
        self.address = address
        self._container: InputContainer | None = None
        self._opened_at = 0.0
        self._image = b""
        self._error: InputError | None = None
        self.is_web = address.scheme in ("http", "https")
        self.is_video = not (self.is_web and address.suffix in IMAGE_SUFFIXES)
        is_ambiguous = address.suffix in _AMBIGUOUS_SUFFIXES and not trust_suffix
        if self.is_web and (is_ambiguous or address.suffix not in IMAGE_SUFFIXES + VIDEO_SUFFIXES):
            self._ask_server()

    def __repr__(self) -> str:
        return f"Remote({self.address!r})"

    def open_video(self, name: str) -> InputContainer:
        """Return the opened video. Errors call it ``name``."""
        if self._error:
            raise self._error
        container = self._container
        self._container = None
        if container is not None:
            if time.monotonic() - self._opened_at < TIMEOUT:
                return container
            container.close()  # Its frames are stale, and the server may have given up.
        return open_container(self.address, name)

    def read_image(self, name: str) -> bytes:
        """Return the image's file. Errors call it ``name``."""
        if self._error:
            raise self._error
        data = bytearray(self._image)
        self._image = b""
        if not data:
            container = open_container(self.address, name, as_bytes=True)
            # A reply of no stated length ends in an error. The decoder finds a file that is cut.
            with container, suppress(av.FFmpegError):
                for packet in container.demux():
                    data += bytes(packet)
                    if len(data) > MAX_DOWNLOAD_BYTES:
                        raise InputError(f"{name}: past the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
        return bytes(data)

    def _ask_server(self) -> None:
        try:
            container = open_container(self.address, self.address.name)
        except InputError as error:
            self._error = error  # It is raised in this input's turn.
            return
        layout = container.format.name
        if container.metadata.get("major_brand") in _IMAGE_BRANDS:
            self.is_video = False
            container.close()
        elif layout in ("image2", "gif") or layout.endswith("_pipe"):
            most = _MAX_JPEG_PARTS if layout == "jpeg_pipe" else 1
            parts = _first_packets(container, most + 1)
            self.is_video = len(parts) > most
            self._image = b"" if self.is_video else b"".join(parts)
        else:
            self.is_video = True
            self._container = container
            self._opened_at = time.monotonic()


def _first_packets(container: InputContainer, count: int) -> list[bytes]:
    packets = []
    with container, suppress(av.FFmpegError):
        for packet in islice(container.demux(), count):
            packets.append(bytes(packet))
    return list(filter(None, packets))
