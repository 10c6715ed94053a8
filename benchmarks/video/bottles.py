"""The eight events of ``bottles.mp4``, in the clip and in altered copies of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks import data_root
from mmhoi.apis import Episode, HOIInferencer
from mmhoi.io.video_reader import VideoReader
from mmhoi.io.video_writer import VideoWriter

PHRASES = ["picking up a bottle", "putting down a bottle"]
# Model-labelled seconds. Two bottles are picked up at once.
EVENTS = {"pick_up": [6.7, 17.3, 17.3, 31.7], "put_down": [12.5, 23.5, 28.0, 36.0]}
TOLERANCE = 1.0


def _moved(image: np.ndarray, x: float, y: float, degrees: float = 0) -> np.ndarray:
    """Zoom in a little, and move by shares of the width."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1.08)
    matrix[:, 2] += width * np.array([x, y])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


# From a frame and its time to the altered frame.
CHANGES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "mirrored": lambda image, _: image[:, ::-1],
    "cropped": lambda image, _: image[30:-20, 30:-30],
    "halved": lambda image, _: cv2.resize(
        image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    ),
    "shaking": lambda image, t: _moved(
        image, 0.02 * np.sin(7 * t), 0.015 * np.sin(9 * t), np.sin(5 * t)
    ),
    "panning": lambda image, t: _moved(image, 0.07 * np.sin(0.9 * t), 0.02 * np.sin(0.6 * t)),
}
EVERY = {"a_third_of_the_frames": 3, "a_sixth_of_the_frames": 6}
COPIES = ("as_it_is", "backwards", *CHANGES, *EVERY)


def measure() -> dict[str, float]:
    inferencer = HOIInferencer()
    figures: dict[str, float] = {}
    with TemporaryDirectory() as folder:
        for copy in COPIES:
            path = altered(data_root() / "videos" / "bottles.mp4", copy, Path(folder))
            figures |= {f"{copy}_{name}": count for name, count in counts(inferencer, path).items()}
    return figures


def altered(path: Path, copy: str, folder: Path) -> Path:
    """Return one of the `COPIES` of a clip."""
    if copy == "as_it_is":
        return path
    frames = list(VideoReader(path, path.name))
    images = [frame.image for frame in (frames[::-1] if copy == "backwards" else frames)]
    change = CHANGES.get(copy, lambda image, _: image)
    every = EVERY.get(copy, 1)
    target = folder / f"{path.stem}_{copy}.mp4"
    writer = VideoWriter(target, change(images[0], 0), every * frames[0].duration)
    for frame, image in zip(frames[::every], images[::every], strict=True):
        writer.write(np.ascontiguousarray(change(image, frame.time)), frame.time)
    writer.close(frames[-1].end)
    return target


def counts(inferencer: HOIInferencer, path: Path) -> dict[str, int]:
    """Return how many events are found and false when typed, and how many lie near a hold."""
    events = list(EVENTS.items())
    if "backwards" in path.name:
        length = max(frame.time for frame in VideoReader(path, path.name))
        times = [[length - time for time in own] for own in EVENTS.values()]
        events = list(zip(EVENTS, times[::-1], strict=True))
    typed = list(inferencer.episodes(path, find=PHRASES))
    found = sum(_matches(times, [e for e in typed if e.verb == verb]) for verb, times in events)
    holds = [
        one for one in inferencer.episodes(path) if (one.verb, one.object) == ("hold", "bottle")
    ]
    held = _matches([time for _, times in events for time in times], holds)
    return {"found": found, "false": len(typed) - found, "near_a_hold": held}


def _matches(times: Sequence[float], episodes: Sequence[Episode]) -> int:
    """Match times to episodes one to one."""
    unmatched = list(episodes)
    for time in times:
        near = [one for one in unmatched if one.start - TOLERANCE <= time <= one.end + TOLERANCE]
        if near:
            unmatched.remove(near[0])
    return len(episodes) - len(unmatched)
