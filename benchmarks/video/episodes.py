"""Episode F1 on generated videos: a scripted detector, then the real tracker and layout model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import sem

from benchmarks.video.scripts import CLASSES, VERB, Script, Seen, TrueEpisode, generate
from mmhoi.apis import Episode, HOIInferencer, HOIResult, Video
from mmhoi.perception.detectors.base import BoxDetector, Detections
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names

VIDEOS = 64  # Seeds from 0. The settings were chosen on those from 100.
PAN = 40  # Pixels each way, in every other video.
EVERY = (1, 3)


class ScriptedDetector(BoxDetector):
    """Finds the next of the given boxes in each image, whatever it shows."""

    def __init__(self, classes: Sequence[str], found: Iterable[Instances]) -> None:
        super().__init__()
        self.classes, self.found = classes, iter(found)

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return [Detections(next(self.found)) for _ in images]


def measure() -> dict[str, float]:
    inferencer = HOIInferencer("layout")
    scripts = [generate(seed, pan=PAN * (seed % 2)) for seed in range(VIDEOS)]
    figures: dict[str, float] = {"true_episodes": sum(len(s.episodes) for s in scripts)}
    for every in EVERY:
        counts = np.array([count_episodes(inferencer, script, every) for script in scripts])
        for name, rows in zip(("f1", "f1_unsmoothed"), counts.transpose(1, 0, 2), strict=True):
            hits, found, true = rows.T
            key = f"{name}_every_{every}"
            figures[key] = float(2 * hits.sum() / (found + true).sum())
            figures[f"{key}_standard_error"] = float(sem(2 * hits / (found + true)))
            figures[f"{key}_panning"] = float(2 * hits[1::2].sum() / (found + true)[1::2].sum())
            figures[f"{key}_precision"] = float(hits.sum() / found.sum())
            figures[f"{key}_recall"] = float(hits.sum() / true.sum())
    return figures


def count_episodes(inferencer: HOIInferencer, script: Script, every: int) -> list[tuple[int, ...]]:
    """Return the right, the found and the true episodes: of mmhoi, and of unsmoothed frames."""
    results, episodes = follow(inferencer, script, every)
    both = episodes, unsmoothed(results, len(script.frames) / script.fps)
    return [(count_hits(script, results, own), len(own), len(script.episodes)) for own in both]


def follow(
    inferencer: HOIInferencer, script: Script, every: int = 1
) -> tuple[list[HOIResult], list[Episode]]:
    """Run a script through the inferencer, whose detector is replaced."""
    objects = inferencer.vocabulary.objects
    labels = join_names(CLASSES, objects)
    seen = (
        Instances.from_boxes(s.boxes, labels[s.labels], s.scores) for s in script.frames[::every]
    )
    inferencer.model.detector = ScriptedDetector(objects, seen)
    events = list(
        inferencer.events(Video(script.image_files(), script.fps), every=every, batch_size=20)
    )
    episodes = [event for event in events if isinstance(event, Episode) and event.verb == VERB]
    return [event for event in events if isinstance(event, HOIResult)], episodes


def unsmoothed(results: Sequence[HOIResult], end: float) -> list[Episode]:
    """Return each run of frames in which a tracked pair reaches the threshold, as an episode."""
    episodes, starts = [], dict[tuple[int, int], float]()
    for result, time in [*((result, result.time or 0.0) for result in results), (None, end)]:
        pairs = set() if result is None else _holding(result)
        for pair in set(starts) - pairs:
            episodes.append(Episode("", pair[0], "", VERB, pair[1], "", starts.pop(pair), time, 1))
        starts |= dict.fromkeys(pairs - set(starts), time)
    return episodes


def count_hits(script: Script, results: Sequence[HOIResult], episodes: Sequence[Episode]) -> int:
    """Match episodes to true ones of the same pair, one to one, at a temporal IoU of 0.5."""
    sightings = defaultdict[int | None, list[tuple[float, int]]](list)
    for result in results:
        for track, who in identities(result, script.frames[result.frame or 0]):
            sightings[track].append((result.time or 0.0, who))

    def identity(track: int | None, episode: Episode) -> int:
        """Return who the track mostly was during the episode."""
        during = [who for time, who in sightings[track] if episode.start <= time < episode.end]
        return Counter(during).most_common(1)[0][0]

    return len(
        {
            true
            for episode in episodes
            for true in script.episodes
            if temporal_iou(true, episode) >= 0.5
            and identity(episode.subject_track, episode) == true.subject
            and identity(episode.object_track, episode) == true.object
        }
    )


def _holding(result: HOIResult) -> set[tuple[int, int]]:
    found = result.prediction
    assert found.tracks is not None
    rows = found.verbs == result.vocabulary.verbs.index(VERB)
    subjects, objects = (
        found.tracks[ends[rows]].tolist() for ends in (found.subjects, found.objects)
    )
    return set(zip(subjects, objects, strict=True))


def identities(result: HOIResult, seen: Seen) -> Iterable[tuple[int, int]]:
    """Return each of a result's tracks with who it really is."""
    found = result.prediction
    if found.tracks is None or not len(found.tracks) or not len(seen.boxes):
        return []
    rows = box_iou(found.boxes, seen.boxes).argmax(axis=1)
    return zip(found.tracks.tolist(), seen.identities[rows].tolist(), strict=True)


def temporal_iou(true: TrueEpisode | Episode, found: Episode) -> float:
    """Return the time that two episodes share, over the time that they span."""
    shared = min(true.end, found.end) - max(true.start, found.start)
    return shared / (max(true.end, found.end) - min(true.start, found.start))
