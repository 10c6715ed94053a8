"""On real clips, with the default model: the time against release 0.2.0, and what skipping costs.

Times are processor seconds on one core, with drawings and without loading the model.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import data_root
from benchmarks.speed.versions import Version, current, released
from benchmarks.video.bottles import altered
from benchmarks.video.episodes import temporal_iou
from mmhoi.apis import Episode, HOIInferencer, HOIResult, VideoSettings
from mmhoi.io.video_reader import VideoReader
from mmhoi.structures.boxes import aligned_iou

CLIPS = ("classroom", "store", "bottles")
RELEASE_FRAMES = 150  # The release is timed on so many. They are the cheapest of `bottles`.
_TIMING = """
import itertools, sys, time
import numpy as np
from mmhoi.apis import HOIInferencer, Video
inferencer = HOIInferencer()
inferencer(Video([np.zeros((64, 64, 3), np.uint8)]))
start = time.process_time()
results = inferencer.stream(sys.argv[1], out_dir="out")
frames = sum(1 for _ in itertools.islice(results, int(sys.argv[2])))
print((time.process_time() - start) / frames)
"""


class Placed(NamedTuple):
    """An episode, with the median boxes of its pair, since two runs differ in their tracks."""

    episode: Episode
    boxes: np.ndarray


def measure(release: Path | None) -> dict[str, float]:
    inferencer = HOIInferencer()
    figures: dict[str, float] = {}
    seconds = np.zeros(2)
    counts = np.zeros(3)
    with TemporaryDirectory() as name:
        folder = Path(name)
        versions = released(folder / "release", release), current(folder / "current")
        paths = {clip: data_root() / "videos" / f"{clip}.mp4" for clip in CLIPS}
        paths["shaking_store"] = altered(paths["store"], "shaking", folder)
        for clip, path in paths.items():
            own_seconds = clip_seconds(path, *versions)
            own_counts = agreement(inferencer, path)
            figures |= _figures(f"{clip}_", own_seconds, own_counts)
            seconds += own_seconds * (clip in CLIPS)
            counts += own_counts * (clip in CLIPS)
    return _figures("", seconds, counts) | figures


def clip_seconds(path: Path, release: Version, now: Version) -> np.ndarray:
    """Return the time of each version."""
    frames = sum(1 for _ in VideoReader(path, path.name))
    runs = [
        version.python("-c", _TIMING, path.absolute(), limit, cores=1)
        for version, limit in ((release, RELEASE_FRAMES), (now, frames))
    ]
    return frames * np.array([json.loads(run.output) for run in runs])


def agreement(inferencer: HOIInferencer, path: Path) -> np.ndarray:
    """Return how many episodes agree, and how many there are by default and with no skipping."""
    found, reference = (
        placed(inferencer.events(path, video=video)) for video in (None, VideoSettings(refresh=0))
    )
    unmatched = list(reference)
    for one in found:
        fitting = [place for place, other in enumerate(unmatched) if _agree(one, other)]
        if fitting:
            del unmatched[fitting[0]]
    return np.array([len(reference) - len(unmatched), len(found), len(reference)])


def placed(events: Iterable[HOIResult | Episode]) -> list[Placed]:
    """Return a run's episodes with their boxes."""
    boxes = defaultdict[int | None, list[tuple[float, np.ndarray]]](list)
    episodes = []
    for event in events:
        if isinstance(event, Episode):
            episodes.append(event)
            continue
        for track, box in zip(
            np.asarray(event.prediction.tracks), event.prediction.boxes, strict=True
        ):
            boxes[track].append((event.time or 0, box))

    def box_of(track: int | None, episode: Episode) -> np.ndarray:
        during = [box for time, box in boxes[track] if episode.start <= time <= episode.end]
        return np.median(during or [np.array([0, 0, 1, 1])], axis=0)

    return [
        Placed(one, np.array([box_of(one.subject_track, one), box_of(one.object_track, one)]))
        for one in episodes
    ]


def _agree(one: Placed, other: Placed) -> bool:
    """The same verb and class, and an IoU of 0.5 in time and for both boxes."""
    first, second = one.episode, other.episode
    is_alike = (first.verb, first.object) == (second.verb, second.object)
    in_place = aligned_iou(one.boxes, other.boxes).min() >= 0.5
    return bool(is_alike and in_place and temporal_iou(first, second) >= 0.5)


def _figures(prefix: str, seconds: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    release, now = seconds.tolist()
    agreeing, found, reference = counts.tolist()
    return {
        f"{prefix}time_ratio": now / release,
        f"{prefix}seconds": now,
        f"{prefix}release_seconds": release,
        f"{prefix}f1_against_no_skipping": 2 * agreeing / (found + reference),
        f"{prefix}episodes": reference,
    }
