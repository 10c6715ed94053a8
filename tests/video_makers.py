"""Small videos, and a server on loopback that streams one."""

import io
import socket
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception.detectors.base import BoxDetector, Detections
from mmhoi.structures.instances import Instances

RIDING = [dict(label="person", bbox=[30, 4, 50, 44]), dict(label="bicycle", bbox=[24, 26, 58, 60])]
# In the order in which `scene` paints them.
COLOURS = dict(car=1, chair=2, bicycle=3, person=4, backpack=5, cup=6)


def scene(size=(640, 360), pan=0, **boxes):
    """A textured image with blobs, whose blue is 255 and whose green tells their class."""
    cells = np.random.default_rng(0).integers(40, 160, (size[1] // 20, size[0] // 20, 3), np.uint8)
    image = np.roll(cv2.resize(cells, size), pan, axis=1)
    for name, colour in COLOURS.items():
        for x1, y1, x2, y2 in boxes.get(name, ()):
            image[y1:y2, x1:x2] = 255, 40 * colour, 0
    return image


class BlobDetector(BoxDetector):
    """Finds the blobs of a `scene` that are no narrower than ``min_share`` of the image."""

    def __init__(self, classes):
        super().__init__()
        self.classes = classes
        self.calls = 0
        self.min_share = 0

    def forward(self, images):
        self.calls += len(images)
        return [Detections(self.find(image)) for image in images]

    def find(self, image):
        boxes, labels = [], []
        for name, colour in COLOURS.items():
            mask = cv2.inRange(image, (255, 40 * colour, 0), (255, 40 * colour, 0))
            outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            for x, y, width, height in sorted(map(cv2.boundingRect, outlines)):
                if width >= self.min_share * image.shape[1]:
                    boxes.append((x, y, x + width, y + height))
                    labels.append(self.classes.index(name))
        return Instances.from_boxes(np.reshape(boxes, (-1, 4)), np.array(labels))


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


class CameraServer(ThreadingHTTPServer):
    """Streams MJPEG on loopback. While it is stopped, it keeps its port and hangs up at once."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MjpegHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/cam"
        self.name = f"127.0.0.1_{self.server_port}_cam"
        self.start()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def start(self):
        self.is_running = True

    def stop(self):
        self.is_running = False

    def __exit__(self, *_):
        self.stop()
        self.shutdown()
        self.server_close()


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.server.is_running:
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=x")
        self.end_headers()
        with suppress(ConnectionError):
            for number in count():
                jpeg = cv2.imencode(".jpg", picture(number))[1].tobytes()
                header = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(header % len(jpeg) + jpeg + b"\r\n")
                time.sleep(0.05)
                if not self.server.is_running:
                    return

    def log_message(self, *_): ...


@contextmanager
def closed_port():
    """Yield a host on loopback whose port is held, but refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


def files_in(folder):
    """Return the names in a folder, but for those of mmhoi's record and lock."""
    return sorted(path.name for path in Path(folder).iterdir() if path.name[:7] != ".mmhoi-")
