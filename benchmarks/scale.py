"""How loading, splitting and scoring grow with ten times HICO-DET's annotations."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.synthetic_hico import hico_file, made_up_predictions, made_up_truth
from mmhoi.datasets.splits import novel_split, random_split
from mmhoi.evaluation.scoring import score
from mmhoi.formats import cached_annotations, write_annotations
from mmhoi.structures.annotations import Annotations

_IMAGES = 47_776
_PREDICTIONS_PER_IMAGE = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=int, default=_IMAGES, help="of the smaller size")


def run(args: argparse.Namespace) -> dict[str, Any]:
    source, count = hico_file("anno_bbox.mat"), getattr(args, "images", _IMAGES)
    once = cached_annotations(source) if source.exists() else made_up_truth(count)
    once = once.select(np.arange(min(count, len(once))))
    copies = [replace(once, file_names=np.char.add(f"{n}/", once.file_names)) for n in range(10)]
    small, large = _times(copies[0]), _times(Annotations.concatenate(copies))
    result: dict[str, Any] = {
        "case": "HICO-DET" if source.exists() else "made-up annotations",
        "interactions": len(once.verbs),
    }
    for step, seconds in small.items():
        result |= {f"{step}_s": seconds, f"{step}_growth": large[step] / seconds}
    return result | {"ratio": sum(large.values()) / sum(small.values())}


def _times(truth: Annotations) -> dict[str, float]:
    """Return each step's processor time, which other work on the machine hardly changes."""
    found, times = made_up_predictions(truth, _PREDICTIONS_PER_IMAGE), {}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MMHOI_CACHE=folder):
        path = Path(folder) / "annotations.json"
        steps: dict[str, Callable[[], object]] = {
            "write": lambda: write_annotations(truth, path),
            "first_load": lambda: cached_annotations(path),
            "cached_load": lambda: cached_annotations(path),
            "novel_split": lambda: novel_split(truth),
            "random_split": lambda: random_split(truth),
            "map": lambda: score(truth, found, "hico"),
            "recall": lambda: score(truth, found, "recall"),
        }
        for name, step in steps.items():
            start = time.process_time()
            step()
            times[name] = time.process_time() - start
    return times
