"""Searching real photographs, against `detect --find` on them."""

import json
import os
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import data_root
from benchmarks.phrases import REWORDED, precisions
from benchmarks.timing import time_command
from mmhoi.apis import index

ONE_PHRASE = ("playing a trumpet", "wearing a hat", "sitting on a bench")


def make_index(folder: Path) -> Path:
    """Index the test part, and return the index."""
    (folder / "photographs").mkdir(parents=True, exist_ok=True)
    for name in _phrase_of_file():
        shutil.copy2(data_root() / "stanford40" / "images" / name, folder / "photographs")
    index(folder / "photographs", folder / "real.index", progress=True)
    return folder / "real.index"


def against_detect(folder: Path) -> dict[str, float]:
    """Each command meets its phrases for the first time, unless its figure says otherwise."""
    everything = [*REWORDED, *REWORDED.values(), "--threshold", "0"]
    search = ["search", folder / "real.index"]
    with TemporaryDirectory() as scratch:

        def seconds(name: str, *arguments: object) -> float:
            command = [sys.executable, "-m", "mmhoi", *arguments, "--out", Path(scratch, name)]
            cache = {"MMHOI_CACHE": str(Path(scratch, f"{name}.cache"))}
            return time_command(command, env={**os.environ, **cache}).seconds

        detect = seconds("detect", "detect", folder / "photographs", "--find", *everything)
        all_phrases = seconds("search", *search, *everything, "--top", 1000)
        new, again = (
            statistics.median(seconds(text, *search, text) for text in ONE_PHRASE) for _ in range(2)
        )
        result = {
            "detect_seconds": detect,
            "detect_over_search/80_phrases": detect / all_phrases,
            "detect_over_search/new_phrase": detect / new,
            "detect_over_search/phrase_again": detect / again,
        }
        for name in ("detect", "search"):
            typed, reworded = _maps(Path(scratch, name, "predictions.jsonl"))
            result |= {f"{name}/map": typed, f"{name}/reworded_map": reworded}
    return result


def _phrase_of_file() -> dict[str, str]:
    lines = map(json.loads, (data_root() / "stanford40" / "labels.jsonl").read_bytes().splitlines())
    return {line["file_name"]: line["phrase"] for line in lines if line["part"] == "test"}


def _maps(predictions: Path) -> list[float]:
    truth = _phrase_of_file()
    rows = {name: row for row, name in enumerate(truth)}
    phrases = [*REWORDED, *REWORDED.values()]
    scores = np.zeros((len(rows), len(phrases)))
    for line in map(json.loads, predictions.read_bytes().splitlines()):
        for answer in line["interactions"]:
            cell = rows[line["file_name"]], phrases.index(answer["phrase"])
            scores[cell] = max(scores[cell], answer["score"])
    shows = np.array(list(truth.values()))[:, None] == list(REWORDED)
    return [100 * precisions(own, shows).mean() for own in np.split(scores, 2, axis=1)]
