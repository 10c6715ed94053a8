"""What the default model says of each person, in crowds and from afar.

``people/SET/labels.jsonl`` has a line for each image of ``people/SET/images``: its ``file_name``,
its ``part``, and its ``people``, each with a ``bbox`` and ``does``: phrases that are true or false.
"""

import argparse
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import data_root
from benchmarks.cached_model import add_precision_argument, predict, resamples
from benchmarks.vcoco_roles import THRESHOLD
from mmhoi.inference.loading import load_checkpoint
from mmhoi.inference.thresholds import EVEN_ODDS
from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.teaching.probe import auc

SETS = ("building", "factory", "lecture")
NEGATED = "wear hard hat"
# Nobody in these sets does any of them.
ABSENT = ("playing a violin", "swimming", "holding a baby", "juggling", "dancing", "baking bread")
BINS = (0, 0.1, 0.3, 0.5, 0.7, 1)


class Row(NamedTuple):
    """The answers to one phrase, for the N people whose truth is known."""

    images: np.ndarray
    scores: np.ndarray
    truth: np.ndarray

    def figures(self, threshold: float, counts: np.ndarray | None = None) -> np.ndarray:
        """Return AUC, found and false in percent. ``counts`` says how often each image counts."""
        repeats = 1 if counts is None else counts[self.images]
        scores, truth = (np.repeat(column, repeats) for column in (self.scores, self.truth))
        if truth.all() or not truth.any():
            return np.full(3, np.nan)
        fires = scores >= threshold
        return 100 * np.array([auc(scores, truth), fires[truth].mean(), fires[~truth].mean()])


class People:
    """One part of one set."""

    def __init__(self, name: str, part: str) -> None:
        folder = data_root() / "people" / name
        lines = map(json.loads, (folder / "labels.jsonl").read_bytes().splitlines())
        own = [line for line in lines if line["part"] == part]
        self.files = [ImageFile(str(folder / "images" / x["file_name"]), (0, 0), True) for x in own]
        self.boxes = [np.reshape([one["bbox"] for one in x["people"]], (-1, 4)) for x in own]
        self.does = [person["does"] for line in own for person in line["people"]]
        self.images = np.repeat(np.arange(len(own)), [len(boxes) for boxes in self.boxes])
        self.phrases = sorted({phrase for does in self.does for phrase in does})

    def answers(self, model: HOIDetector, true_boxes: bool) -> list[ImagePrediction]:
        """Ask for the labelled phrases, the negation and the absent ones."""
        phrases = [*self.phrases, f"not {NEGATED}", *ABSENT]
        return predict(model, self.files, phrases, self.boxes if true_boxes else None)

    def scores(self, answers: Sequence[ImagePrediction], phrase: str) -> np.ndarray:
        """Return each labelled person's best score. One who was missed has 0."""
        best = []
        for boxes, found in zip(self.boxes, answers, strict=True):
            own = found.take(np.flatnonzero(found.phrases == phrase))
            is_theirs = box_iou(boxes, own.boxes[own.subjects]) >= 0.5
            best.append((is_theirs * own.scores).max(axis=1, initial=0))
        return np.concatenate(best)

    def row(self, answers: Sequence[ImagePrediction], phrase: str, negated: bool = False) -> Row:
        """Return the answers to a labelled phrase, or to its negation."""
        known = np.array([phrase in does for does in self.does])
        truth = np.array([does.get(phrase) != negated for does in self.does])
        scores = self.scores(answers, f"not {phrase}" if negated else phrase)
        return Row(self.images[known], scores[known], truth[known])

    def detection(self, answers: Sequence[ImagePrediction], person: int) -> dict[str, float]:
        """Return the share of the people who are found, and of the boxes that lie on one."""
        both = zip(self.boxes, answers, strict=True)
        ious = [box_iou(boxes, found.boxes[found.labels == person]) for boxes, found in both]
        found = np.concatenate([iou.max(axis=1, initial=0) >= 0.5 for iou in ious])
        right = np.concatenate([iou.max(axis=0, initial=0) >= 0.3 for iou in ious])
        return {"people_found": 100 * found.mean(), "boxes_on_people": 100 * right.mean()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_precision_argument(parser)
    parser.add_argument("--part", default="test", help="choose settings on train and val")
    parser.add_argument("--boxes", choices=("true", "detector"), default="true")
    parser.add_argument("--model", default="default")


def run(args: argparse.Namespace) -> dict[str, object]:
    model = load_checkpoint(args.model, None, args.precision)
    result: dict[str, object] = {}
    rows, draws, absent = [], [], []
    for name in SETS:
        people = People(name, args.part)
        answers = people.answers(model, args.boxes == "true")
        count = len(people.files)
        counts = [np.bincount(draw, minlength=count) for draw in resamples(count)]
        for phrase in people.phrases:
            rows.append(row := people.row(answers, phrase))
            draws.append([row.figures(THRESHOLD, own) for own in counts])
            result |= _named(f"{name}/{phrase}", row.figures(THRESHOLD))
        if NEGATED in people.phrases:
            row = people.row(answers, NEGATED, negated=True)
            result |= _named(f"{name}/not {NEGATED}", row.figures(EVEN_ODDS))
        if args.boxes == "detector":
            figures = people.detection(answers, model.vocabulary.subjects[0])
            result |= {f"{name}/{key}": value for key, value in figures.items()}
        absent += [people.scores(answers, phrase) >= THRESHOLD for phrase in ABSENT]
    aucs, found, false = np.nanmean(draws, axis=0).T
    return {
        **result,
        **_named("mean", np.mean([row.figures(THRESHOLD) for row in rows], axis=0)),
        "mean/auc_error": aucs.std(),
        "mean/found_less_false_error": (found - false).std(),
        "absent_fires": 100 * np.concatenate(absent).mean(),
        "calibration": _calibration(rows),
    }


def _named(name: str, figures: np.ndarray) -> dict[str, float]:
    return {f"{name}/{key}": x for key, x in zip(("auc", "found", "false"), figures, strict=True)}


def _calibration(rows: Sequence[Row]) -> dict[str, float]:
    """Return the share that is true in each range of scores, were every phrase true of half."""
    scores = np.concatenate([row.scores for row in rows])
    truth = np.concatenate([row.truth for row in rows])
    weights = np.concatenate([1 / np.bincount(row.truth)[row.truth.astype(int)] for row in rows])
    true, every = (np.histogram(scores, BINS, weights=w)[0] for w in (weights * truth, weights))
    return {f"from {low}": 100 * share for low, share in zip(BINS, true / every, strict=False)}
