"""Event F1 on generated videos: a scripted detector, then the real tracker and rules."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import sem

from benchmarks.video.episodes import ScriptedDetector, identities
from benchmarks.video.stories import CAMERAS, CLASSES, Story, TrueEvent
from mmhoi.apis import Episode, HOIInferencer
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names

VIDEOS = 60  # Seeds from 0. The settings were chosen on those from 100.
RATES = (15, 5)
TOLERANCE = 1.0  # Seconds between an event and the middle of its episode.
PHRASES = ["picking up", "putting down", "handing over", "getting on", "getting off"]


class Outcome(NamedTuple):
    """The events of one video."""

    hits: list[TrueEvent]
    missed: list[TrueEvent]
    false: list[Episode]


def measure() -> dict[str, float]:
    inferencer = HOIInferencer("layout")
    figures: dict[str, float] = {}
    for fps in RATES:
        outcomes = [find_events(inferencer, story_of(seed), fps) for seed in range(VIDEOS)]
        counts = np.array([[len(kind) for kind in outcome] for outcome in outcomes])
        figures["true_events"] = int(counts[:, :2].sum())
        figures[f"f1_at_{fps}"] = f1(counts)
        figures[f"f1_at_{fps}_standard_error"] = float(sem([f1(row[None]) for row in counts]))
        for number, camera in enumerate(CAMERAS):
            figures[f"f1_at_{fps}_{camera}"] = f1(counts[number :: len(CAMERAS)])
        figures[f"f1_at_{fps}_backwards"] = f1(counts[1::2])
        for verb in sorted({event.verb for outcome in outcomes for event in outcome.hits}):
            own = [[sum(e.verb == verb for e in kind) for kind in outcome] for outcome in outcomes]
            figures[f"f1_at_{fps}_{verb}"] = f1(np.array(own))
    return figures


def story_of(seed: int) -> Story:
    """Return a story. The cameras take turns, and every other one is played backwards."""
    return Story(seed, CAMERAS[seed % len(CAMERAS)], backwards=bool(seed % 2))


def f1(counts: np.ndarray) -> float:
    """Return the F1 of (N, 3) hits, misses and false events."""
    hits, missed, false = counts.sum(axis=0)
    return float(2 * hits / (2 * hits + missed + false))


def find_events(inferencer: HOIInferencer, story: Story, fps: float) -> Outcome:
    """Match the found events to the true ones of their verb and pair, one to one."""
    objects = inferencer.vocabulary.objects
    labels = join_names(CLASSES, objects)
    inferencer.model.detector = detector = ScriptedDetector(objects, [])
    session = inferencer.session(fps=fps, find=PHRASES)
    sightings = defaultdict[int | None, list[tuple[float, int]]](list)
    episodes: list[Episode] = []
    for image, seen in story.frames(fps):
        detector.found = iter([Instances.from_boxes(seen.boxes, labels[seen.labels], seen.scores)])
        result = session.update(image)
        episodes += result.ended
        for track, who in identities(result, seen):
            sightings[track].append((result.time or 0.0, who))

    def identity(track: int | None, time: float) -> int:
        nearest = sorted(sightings[track], key=lambda sighting: abs(sighting[0] - time))[:9]
        return Counter(who for _, who in nearest).most_common(1)[0][0]

    outcome = Outcome([], list(story.events), [])
    for episode in episodes + session.close():
        time = (episode.start + episode.end) / 2
        found = (
            episode.verb,
            identity(episode.subject_track, time),
            identity(episode.object_track, time),
        )
        fitting = [
            one for one in outcome.missed if one[:3] == found and abs(one.time - time) <= TOLERANCE
        ]
        if fitting:
            outcome.missed.remove(fitting[0])
            outcome.hits.append(fitting[0])
        else:
            outcome.false.append(episode)
    return outcome
