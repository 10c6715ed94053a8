"""Peak memory of `detect` with all its outputs, after 5,000 frames and after 50,000.

The video is a low strip with one person and one cup, so that this takes minutes. Every six seconds
a cut brings new tracks.
"""

import resource
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.video.episodes import ScriptedDetector
from mmhoi.apis import HOIInferencer
from mmhoi.io.video_writer import VideoWriter
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names

LENGTHS = (5_000, 50_000)
FPS, SHOT = 25, 150  # Frames.


def measure() -> dict[str, float]:
    inferencer, figures = HOIInferencer("layout"), dict[str, float]()
    objects = inferencer.vocabulary.objects
    labels = join_names(["person", "cup"], objects)
    for length in LENGTHS:
        found = (Instances.from_boxes(_boxes(index % SHOT), labels) for index in count())
        inferencer.model.detector = ScriptedDetector(objects, found)
        with TemporaryDirectory() as folder:
            video, out = _long_video(Path(folder), length), Path(folder, "out")
            episodes = inferencer.episodes(video, out_dir=out, csv=True, batch_size=25)
            figures[f"episodes_at_{length}"] = sum(1 for _ in episodes)
        figures[f"peak_mb_at_{length}"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    short, long = (figures[f"peak_mb_at_{length}"] for length in LENGTHS)
    return {"ratio": long / short, **figures}


def _boxes(index: int) -> np.ndarray:
    """The person walks on, and holds the cup for the first half of the shot."""
    x = 20 + 3 * min(index, SHOT // 2)
    return np.array([[20 + 3 * index, 4, 44 + 3 * index, 62], [x + 17, 22, x + 25, 31]])


def _long_video(folder: Path, length: int) -> Path:
    """Encode two shots, and repeat their packets."""
    shots = np.full((2, 64, 640, 3), [[[[60]]], [[[180]]]], np.uint8)
    writer = VideoWriter(folder / "short.mp4", shots[0], 1 / FPS)
    for index in range(2 * SHOT):
        writer.write(shots[index // SHOT], index / FPS)
    writer.close(2 * SHOT / FPS)
    with av.open(folder / "short.mp4") as short, av.open(folder / "long.mp4", "w") as long:
        stream = long.add_stream_from_template(short.streams.video[0])
        packets = [packet for packet in short.demux() if packet.size]
        for index in range(length):
            packet = packets[index % len(packets)]
            packet.stream = stream
            packet.pts = packet.dts = index * (packet.duration or 0)
            long.mux(packet)
    return folder / "long.mp4"
