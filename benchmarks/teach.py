"""Teaching from a few examples: each person of the `people` sets, and Stanford 40's actions."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import data_root
from benchmarks.cached_model import add_precision_argument, encoded, predict
from benchmarks.people import SETS, People
from benchmarks.phrases import REWORDED
from benchmarks.timing import time_command
from mmhoi.inference.loading import load_checkpoint
from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.structures.lessons import logits_of, pair_embeddings
from mmhoi.teaching.probe import Samples, auc, fit_probe

DRAWS = 10
# A name, the examples on each side, and whether the names mean something.
CASES = (("20+20", 20, True), ("20+20, meaningless", 20, False), ("5+5", 5, True))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_precision_argument(parser)
    parser.add_argument("--part", default="test", help="to score on; choose settings on val")
    parser.add_argument(
        "--only", nargs="+", choices=("people", "stanford"), default=("people", "stanford")
    )


def run(args: argparse.Namespace) -> dict[str, object]:
    measures = {"people": _people, "stanford": _stanford}
    return {f"{name}/{key}": x for name in args.only for key, x in measures[name](args).items()}


def _people(args: argparse.Namespace) -> dict[str, float]:
    """Return the mean AUC over the phrases, with true boxes, and its spread over the draws."""
    model = load_checkpoint("default", None, args.precision)
    untaught = []
    aucs: dict[str, list[list[float]]] = {name: [] for name, *_ in CASES}
    for name in SETS:
        train, test = (_samples(model, People(name, part)) for part in ("train", args.part))
        for phrase, is_named in train:
            if is_named:
                untaught.append(auc(test[phrase, True].starts, test[phrase, True].truth))
            for case, count, _ in (one for one in CASES if one[2] == is_named):
                both = train[phrase, is_named], test[phrase, is_named]
                aucs[case].append([_taught_auc(*both, count, seed) for seed in range(DRAWS)])
    result = {"untaught/auc": 100 * float(np.mean(untaught))}
    for case, rows in aucs.items():
        means = 100 * np.mean(rows, axis=0)
        result |= {f"{case}/auc": means.mean(), f"{case}/auc_deviation": means.std(ddof=1)}
    return result


def _samples(model: HOIDetector, people: People) -> dict[tuple[str, bool], Samples]:
    """Return each phrase's samples, under its own name and under a meaningless one."""
    names = {(phrase, True): phrase for phrase in people.phrases}
    names |= {(phrase, False): f"rule {n}" for n, phrase in enumerate(people.phrases, 1)}
    typed = list(names.values())
    answers = predict(model, people.files, typed, people.boxes)
    *_, cached = encoded(model, people.files, typed, people.boxes)
    rows = [np.arange(len(boxes)) for boxes in people.boxes]
    embeddings = np.vstack(
        [pair_embeddings(cached[n][0], own, own) for n, own in enumerate(rows) if len(own)]
    )
    samples = {}
    for key, name in names.items():
        starts = np.concatenate([one.best_of_subjects(one.phrases == name) for one in answers])
        truth = np.array([does.get(key[0], False) for does in people.does])
        is_known = np.array([key[0] in does for does in people.does])
        columns = embeddings, logits_of(starts), truth, people.images
        samples[key] = Samples(*(column[is_known] for column in columns))
    return samples


def _taught_auc(train: Samples, test: Samples, count: int, seed: int) -> float:
    random = np.random.default_rng(seed)
    sides = [
        random.permutation(np.flatnonzero(train.truth == side))[:count] for side in (True, False)
    ]
    probe = fit_probe(Samples(*(column[np.concatenate(sides)] for column in train)))
    change = test.embeddings @ probe.weights if len(probe.weights) else 0
    return auc(probe.gain * test.starts + change, test.truth)


def _stanford(args: argparse.Namespace) -> dict[str, float]:
    """Teach by the command, from five images an action. An image gets the name that scores best."""
    folder = data_root().absolute() / "stanford40"
    lines = [json.loads(line) for line in (folder / "labels.jsonl").read_bytes().splitlines()]
    with TemporaryDirectory() as scratch:
        for line in lines:
            if line["part"] == "train":
                Path(scratch, "examples", line["phrase"]).mkdir(parents=True, exist_ok=True)
                shutil.copy(
                    folder / "images" / line["file_name"], Path(scratch, "examples", line["phrase"])
                )
        seconds = {}
        for command, out in (("teach", "taught.pth"), ("detect", "results")):
            options = [
                Path(scratch, "examples"),
                "--out",
                Path(scratch, out),
                "--precision",
                args.precision,
            ]
            seconds[command] = time_command(
                [sys.executable, "-m", "mmhoi", command, *options]
            ).seconds
        taught = load_checkpoint(Path(scratch, "taught.pth"), None, args.precision)
    scored = [line for line in lines if line["part"] == args.part]
    files = [ImageFile(str(folder / "images" / line["file_name"]), (0, 0), True) for line in scored]
    result = {"teach_over_detect": seconds["teach"] / seconds["detect"]}
    for name, model in (
        ("typed", load_checkpoint("default", None, args.precision)),
        ("taught", taught),
    ):
        each = zip(predict(model, files, list(REWORDED)), scored, strict=True)
        is_right = [
            found.phrases is not None
            and len(found.scores) > 0
            and found.phrases[found.scores.argmax()] == line["phrase"]
            for found, line in each
        ]
        result[f"{name}/accuracy"] = 100 * float(np.mean(is_right))
        result[f"{name}/accuracy_error"] = 100 * float(np.std(is_right)) / len(is_right) ** 0.5
    return result
