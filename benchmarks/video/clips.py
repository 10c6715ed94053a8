"""On real clips, with the default model: what tracking costs, and what it saves the encoder."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from typing import TypeVar
from unittest.mock import patch

import numpy as np

from benchmarks import data_root
from benchmarks.video.episodes import ScriptedDetector
from mmhoi.apis import HOIInferencer, Video, VideoSettings
from mmhoi.io.cuts import mark_cuts
from mmhoi.io.video_reader import VideoFrame, VideoReader
from mmhoi.perception.detectors.base import BoxDetector, Detections
from mmhoi.perception.encoders.crops import CropEncoder
from mmhoi.structures.instances import Instances
from mmhoi.video.session import VideoSession

# Seconds. Of the bottles, one visit of the hand: without it there is no pair to look at.
CLIPS = {"classroom": (0, 3), "store": (0, 5), "bottles": (22, 25)}
FPS = 5  # Frames taken each second. With more, a look would serve more of them.

Result = TypeVar("Result")


def measure() -> dict[str, float]:
    inferencer, figures, total = HOIInferencer(), dict[str, float](), Counter[str]()
    detector = inferencer.model.detector
    assert isinstance(detector, BoxDetector)
    for name, (start, end) in CLIPS.items():
        reader = VideoReader(data_root() / "videos" / f"{name}.mp4", name)
        frames = [frame for frame in reader if start <= frame.time < end]
        every = round(1 / reader.period / FPS)
        if not figures:  # Weights and the tracker are loaded on first use.
            inferencer(Video([frames[0].image]))
        inferencer.model.detector = recorder = _Recorder(detector)
        spared = _seconds(inferencer, frames, every, VideoSettings())
        inferencer.model.detector = ScriptedDetector(detector.classes, recorder.found)
        spared["every_look"] = _seconds(inferencer, frames, every, VideoSettings(refresh=0))["look"]
        figures[f"encoder_ratio_{name}"] = spared["look"] / spared["every_look"]
        total.update(spared | {"frames": len(recorder.found)})
    added = total["tracks"] + total["episodes"] + total["cuts"]
    return {
        "tracking_share": added / (total["all"] - added),
        "encoder_ratio": total["look"] / total["every_look"],
        **figures,
        "seconds_per_frame": total["all"] / total["frames"],
        "frames": total["frames"],
    }


class _Recorder(BoxDetector):
    """Keeps a detector's boxes, so that a second pass need not find them again."""

    def __init__(self, detector: BoxDetector) -> None:
        super().__init__()
        self.detector, self.classes, self.found = detector, detector.classes, list[Instances]()

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        detections = self.detector(images)
        self.found += [one.instances for one in detections]
        return detections


def _seconds(
    inferencer: HOIInferencer, frames: list[VideoFrame], every: int, settings: VideoSettings
) -> dict[str, float]:
    """Return the processor time of a run, and of its parts."""
    seconds = dict.fromkeys(("all", "look", "tracks", "episodes", "cuts"), 0.0)

    def timed(part: str, function: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(function)
        def run(*arguments: object, **options: object) -> Result:
            start = time.process_time()
            result = function(*arguments, **options)
            seconds[part] += time.process_time() - start
            return result

        return run

    timed("cuts", list)(mark_cuts(frames))
    parts = {"look": (CropEncoder, "embed_regions"), "tracks": (VideoSession, "_track")}
    with ExitStack() as patches:
        for part, (owner, name) in (parts | {"episodes": (VideoSession, "advance")}).items():
            patches.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        video = Video([(frame.time, frame.image) for frame in frames])
        timed("all", inferencer.__call__)(video, every=every, video=settings)
    return seconds
