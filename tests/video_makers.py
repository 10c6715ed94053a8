"""Small videos, and a server on loopback that streams one."""

import io
import socket
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np

from mmhoi.io.video_reader import VideoFrame


def picture(number=0, seed=0):
    """A 96x64 scene in which a square moves; another seed is another shot."""
    image = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    image = image.repeat(16, 0).repeat(16, 1)
    image[20:30, number % 80 : number % 80 + 10] = 255
    return image


def frame_at(time, shot_start=0.0):
    return VideoFrame(picture(), round(10 * time), time, 0.1, shot_start)


def write_video(target, pictures=30, times=None, rotation=0, codec="h264", **opening):
    """Write frames that each stand alone, at 10 a second unless ``times`` are given."""
    pictures = [picture(n) for n in range(pictures)] if isinstance(pictures, int) else pictures
    with av.open(target if hasattr(target, "write") else str(target), "w", **opening) as container:
        stream = container.add_stream(codec, 10, {"g": "1"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = round(1000 * times[number]) if times else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def damage(path, number):
    """Spoil one frame's packet."""
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[number]
    with path.open("rb+") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * 8)
    return path


def decoded(path):
    """Return a file's codec, its length in seconds and its frames' times."""
    with av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        times = [frame.time for frame in container.decode(video=0)]
        return f"{codec.name} {codec.pix_fmt}", container.duration / av.time_base, times


def transport_stream(frames):
    return write_video(io.BytesIO(), frames, format="mpegts").getvalue()


@contextmanager
def serving(parts, length=None):
    """Yield a URL whose body is the bytes that ``parts`` yields. Then the connection closes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            with suppress(ConnectionError):
                for part in parts:
                    self.wfile.write(part)

        def log_message(self, *_): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/cam"


@contextmanager
def closed_port():
    """Yield a host on loopback whose port is held, but refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


def files_in(folder):
    """Return the names in a folder, but for those of mmhoi's record and lock."""
    return sorted(path.name for path in Path(folder).iterdir() if path.name[:7] != ".mmhoi-")
