"""HICO-DET mAP of about a million interactions, against the time of json.loads on their lines."""

import argparse
import json
import subprocess
import sys
import tempfile
import timeit
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data_root
from benchmarks.synthetic_hico import (
    hico_file,
    labels_from_boxes,
    made_up_predictions,
    made_up_truth,
)
from benchmarks.timing import time_command
from mmhoi.evaluation.scoring import score
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.formats.image_labels import read_image_labels
from mmhoi.formats.predictions import prediction_line, read_predictions
from mmhoi.structures.groups import rows_of_groups
from mmhoi.structures.predictions import Predictions

_TEST_IMAGES = 9_658


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--per-image", type=int, default=100, help="interactions (default: 100)")


def run(args: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        lines_path = Path(folder) / "predictions.jsonl"
        case, truth_path, labels_path = _write_case(lines_path, getattr(args, "per_image", 100))
        command = ["evaluate", truth_path, lines_path, "--metric", "hico", "--json"]
        command += ["--image-labels", labels_path] * bool(labels_path)
        seconds, _, megabytes, _ = time_command([sys.executable, "-m", "mmhoi", *command])
        truth, predictions = read_annotations(truth_path), read_predictions(lines_path)
        lines = lines_path.read_text(encoding="utf-8").splitlines()
    labels = read_image_labels(labels_path) if labels_path else labels_from_boxes(truth)
    parsing = _best_time(lambda: deque(map(json.loads, lines), maxlen=0))

    def scoring_time(found: Predictions) -> float:
        # A fresh copy of the truth has none of its derived arrays yet.
        return _best_time(lambda: score(replace(truth), found, "hico", image_labels=labels))

    scoring, tenfold = scoring_time(predictions), scoring_time(_tenfold(predictions))
    return {
        "case": case,
        "interactions": len(predictions.scores),
        "hico/full": score(truth, predictions, "hico")["hico/full"],
        "json_loads_s": parsing,
        "scoring_s": scoring,
        "ratio": parsing / scoring,
        "command_s": seconds,
        "command_over_json_loads": seconds / parsing,
        "command_peak_mb": megabytes,
        "tenfold_over_scoring": tenfold / scoring,
    }


def _best_time(work: Any) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def _write_case(path: Path, per_image: int) -> tuple[str, Path, Path | None]:
    """Write the predictions, and return the case's name, its truth and its image labels."""
    generator = data_root().absolute().parent / "cases" / "make_hico_predictions.py"
    truth_path, labels_path = hico_file("instances_test2015.json"), hico_file("anno.mat")
    if generator.exists() and truth_path.exists() and labels_path.exists():
        arguments = [generator, truth_path, 1, path, per_image]
        subprocess.run([sys.executable, *map(str, arguments)], check=True)
        return "official evaluator's case", truth_path, labels_path
    truth, truth_path = made_up_truth(_TEST_IMAGES), path.with_name("truth.json")
    write_annotations(truth, truth_path)
    found = made_up_predictions(truth, per_image)
    with path.open("w", encoding="utf-8") as file:
        for image in filter(None, map(found.image, found.file_names)):
            file.write(prediction_line(image, found.object_names, found.verb_names))
    return "made-up truth and predictions", truth_path, None


def _tenfold(found: Predictions) -> Predictions:
    """Return each image's instances and interactions ten times over, with new scores."""
    images = np.arange(len(found)).repeat(10)
    box_copies, boxes = rows_of_groups(found.box_starts, images)
    copies, rows = rows_of_groups(found.interaction_starts, images)
    shifts = (np.searchsorted(box_copies, np.arange(len(images))) - found.box_starts[images])[
        copies
    ]
    return replace(
        found,
        **{name: getattr(found, name)[boxes] for name in ("boxes", "labels", "box_scores")},
        box_starts=10 * found.box_starts,
        interaction_starts=10 * found.interaction_starts,
        subjects=found.subjects[rows] + shifts,
        objects=found.objects[rows] + shifts,
        verbs=found.verbs[rows],
        scores=found.scores[rows] * np.random.default_rng(0).random(len(rows)),
    )
