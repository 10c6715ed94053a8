"""Typed phrases on the photographs of Stanford 40 Actions, with the detector's own boxes.

``stanford40/labels.jsonl`` has a line for each photograph of ``stanford40/images``: its
``file_name``, its action as a ``phrase``, and its ``part``.
"""

import argparse
import json
from collections.abc import Sequence

import numpy as np

from benchmarks import data_root
from benchmarks.cached_model import add_precision_argument, predict, resamples
from benchmarks.vcoco_roles import MISS, THRESHOLD, average_precision
from mmhoi.inference.loading import load_checkpoint
from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.structures.phrases import parse_phrase

REWORDED = {
    "applaud": "clapping hands",
    "blow bubbles": "making soap bubbles",
    "brush teeth": "cleaning their teeth",
    "clean floor": "mopping the floor",
    "climb": "scaling a rock face",
    "cook": "preparing a meal on a stove",
    "cut tree": "chopping down a tree",
    "cut vegetables": "slicing vegetables",
    "drink": "sipping a beverage",
    "feed horse": "giving food to a horse",
    "fish": "angling with a rod",
    "garden": "tending plants",
    "hold umbrella": "sheltering under an umbrella",
    "jump": "leaping in the air",
    "look through microscope": "using a microscope",
    "look through telescope": "peering into a telescope",
    "play guitar": "strumming a guitar",
    "play violin": "playing the fiddle",
    "pour liquid": "pouring a drink",
    "push cart": "wheeling a trolley",
    "read book": "studying a book",
    "repair bicycle": "fixing a bike",
    "repair car": "working on a car",
    "ride bicycle": "cycling",
    "ride horse": "on horseback",
    "row boat": "paddling a boat",
    "run": "jogging",
    "shoot arrow": "doing archery",
    "smoke": "puffing on a cigarette",
    "take photo": "using a camera",
    "talk on cell phone": "making a phone call",
    "text on cell phone": "typing a message on a cell phone",
    "throw frisbee": "tossing a frisbee",
    "use computer": "working at a PC",
    "walk dog": "out for a stroll with a dog",
    "wash dishes": "washing up plates",
    "watch tv": "looking at the television",
    "wave hands": "waving",
    "write in book": "taking notes",
    "write on board": "writing on a blackboard",
}
# Actions on one class, which boxes hardly tell apart.
RIVALS = (
    ("ride horse", "feed horse"),
    ("ride bicycle", "repair bicycle"),
    ("talk on cell phone", "text on cell phone"),
)
MOST_FALSE_ALARMS = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_precision_argument(parser)
    parser.add_argument("--part", default="test", help="choose settings on val")
    parser.add_argument("--each", type=int, metavar="N", help="only so many of each action")
    parser.add_argument("--model", default="default")
    parser.add_argument("--control", default="layout", help="judged only with nothing typed")


def run(args: argparse.Namespace) -> dict[str, object]:
    folder = data_root() / "stanford40"
    lines = [json.loads(line) for line in (folder / "labels.jsonl").read_bytes().splitlines()]
    photographs = {
        phrase: [
            ImageFile(str(folder / "images" / line["file_name"]), (0, 0), True)
            for line in lines
            if (line["phrase"], line["part"]) == (phrase, args.part)
        ][: args.each]
        for phrase in REWORDED
    }
    images = [image for own in photographs.values() for image in own]
    shows = np.repeat(np.eye(len(REWORDED), dtype=bool), [*map(len, photographs.values())], axis=0)
    model = load_checkpoint(args.model, None, args.precision)
    # A phrase's score does not depend on the others, so one pass serves both wordings.
    scores = _best_scores(model, images, [*REWORDED, *REWORDED.values()])
    result: dict[str, object] = {"photographs": len(images)}
    for name, own in zip(("typed", "reworded"), np.split(scores, 2, axis=1), strict=True):
        result |= {f"{name}/{key}": value for key, value in _figures(own, shows).items()}
    for name in filter(None, (args.model, args.control)):
        right = _rivals_told_apart(load_checkpoint(name, None, args.precision), photographs)
        result |= {f"{name}/rivals_found": len(right), f"{name}/rivals_right": 100 * np.mean(right)}
    return result


def _best_scores(
    model: HOIDetector, images: Sequence[ImageFile], phrases: Sequence[str]
) -> np.ndarray:
    """Return each image's best score for each phrase."""
    answers = predict(model, images, phrases)
    return np.array(
        [[one.scores[one.phrases == text].max(initial=0) for text in phrases] for one in answers]
    )


def _figures(scores: np.ndarray, shows: np.ndarray) -> dict[str, object]:
    fires = scores >= THRESHOLD
    own, others = ((fires & rows).sum(axis=0) / rows.sum(axis=0) for rows in (shows, ~shows))
    aps = precisions(scores, shows)
    draws = [np.nanmean(precisions(scores[rows], shows[rows])) for rows in resamples(len(shows))]
    each = np.round(100 * np.stack([aps, own, others], axis=1), 1).tolist()
    return {
        "map": 100 * aps.mean(),
        "map_error": 100 * np.std(draws),
        "fires_on_own": 100 * own.mean(),
        "fires_on_others": 100 * others.mean(),
        "phrases_firing_on_most_own": int((own > 0.5).sum()),
        "phrases_quiet_on_others": int((others < MOST_FALSE_ALARMS).sum()),
        "each": dict(zip(REWORDED, each, strict=True)),
    }


def precisions(scores: np.ndarray, shows: np.ndarray) -> np.ndarray:
    """Return each phrase's AP. An image that it has no answer in is never retrieved."""
    matches = np.where(shows, np.arange(len(shows))[:, None], MISS)
    return np.array(
        [
            average_precision(own[own > 0], match[own > 0], count) if count else np.nan
            for own, match, count in zip(scores.T, matches.T, shows.sum(axis=0), strict=True)
        ]
    )


def _rivals_told_apart(model: HOIDetector, photographs: dict[str, list[ImageFile]]) -> list[bool]:
    """With nothing typed, does the true verb beat its rival? Only where the pair is found."""
    vocabulary, right = model.vocabulary, []
    for true, false in (*RIVALS, *(both[::-1] for both in RIVALS)):
        phrases = [parse_phrase(text, vocabulary.objects).actions[0] for text in (true, false)]
        for found in predict(model, photographs[true]):
            on_class = found.labels[found.objects] == phrases[0].label
            if on_class.any():
                rows = (on_class & (found.verbs == vocabulary.verbs.index(p.verb)) for p in phrases)
                first, second = (found.scores[own].max() for own in rows)
                right.append(bool(first > second))
    return right
