"""Peak memory of a live run with all its outputs, after 2,000 frames and after 20,000.

The frames are a second apart, so that they stand for 5.5 hours, and are a low strip, so that this
takes minutes. Someone carries a cup through a zone and leaves it, and then a cut brings new tracks.
"""

import resource
from itertools import count
from tempfile import TemporaryDirectory

import numpy as np

from mmhoi.apis import HOIInferencer, Video

LENGTHS = (2_000, 20_000)
SHOT = 150  # Frames.
PHRASES = ["holding a cup", "putting down a cup"]
ZONES = {"left": [(0, 0), (200, 0), (200, 64), (0, 64)]}


def measure() -> dict[str, float]:
    shots = np.full((2, 64, 640, 3), [[[[60]]], [[[180]]]], np.uint8)
    frames = ((float(index), shots[index // SHOT % 2]) for index in range(max(LENGTHS)))
    boxes = (_boxes(index % SHOT) for index in count())
    figures: dict[str, float] = {"episodes": 0}
    with TemporaryDirectory() as folder:
        inferencer = HOIInferencer("layout", find=PHRASES, zones=ZONES, out_dir=folder, csv=True)
        results = inferencer.stream(Video(frames, live=True), boxes=boxes)
        for done, result in enumerate(results, 1):
            figures["episodes"] += len(result.ended)
            for length in LENGTHS:
                if done <= length:
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                    figures[f"peak_mb_at_{length}"] = peak / 1024
    short, long = (figures[f"peak_mb_at_{length}"] for length in LENGTHS)
    return {"ratio": long / short, "frames": done, **figures}


def _boxes(index: int) -> list[dict[str, object]]:
    """The person walks on, and holds the cup for the first half of the shot."""
    x = 20 + 3 * min(index, SHOT // 2)
    return [
        {"label": "person", "bbox": [20 + 3 * index, 4, 44 + 3 * index, 62]},
        {"label": "cup", "bbox": [x + 17, 22, x + 25, 31]},
    ]
