"""Every adversary and control, on three draws of the novel split, in two settings."""

import argparse
import hashlib
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import mmhoi
from benchmarks import data_root
from benchmarks.generalization.report import Results, mean_of, plot, print_tables
from benchmarks.generalization.trials import METHODS, SETTINGS
from mmhoi.errors import InputError
from mmhoi.files import atomic_path, cache_dir, file_stamp

DRAWS = (0, 1, 2)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--setting", choices=SETTINGS, help="default: both; with --json, the real labels"
    )
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--work-dir", type=Path, help="where finished trials are kept")
    parser.add_argument("--plot", type=Path, default=Path("work_dirs/generalization.png"))


def run(args: argparse.Namespace) -> dict[str, Any]:
    settings = [args.setting] if args.setting else ["labels"] if args.json else list(SETTINGS)
    labels = data_root() / "hico_20160224_det/anno_bbox.mat"
    if "labels" in settings and not labels.exists():
        raise InputError(f"{labels} does not exist: set MMHOI_DATA, or pass --setting scenes")
    folder = args.work_dir or cache_dir() / "generalization" / _version(labels)
    trials = {
        (setting, method, draw): folder / f"{setting}-{method}-{draw}.json"
        for setting in settings
        for draw in DRAWS
        for method in METHODS
    }
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        waiting = [(*trial, path) for trial, path in trials.items() if not path.exists()]
        for done, name in enumerate(pool.map(_run_trial, waiting), 1):
            print(f"{done}/{len(waiting)}: {name}", file=sys.stderr)

    results: dict[str, Results] = {
        setting: {method: [] for method in METHODS} for setting in settings
    }
    for (setting, method, _), path in trials.items():
        results[setting][method].append(json.loads(path.read_bytes()))
    for setting, own in results.items():
        print_tables(setting, own)
    plot(results, args.plot)
    print(f"\nPlot: {args.plot}")
    return {
        method: {
            "seen": mean_of(draws, "trainval/predcls/R@1"),
            "unseen": mean_of(draws, "test/predcls/R@1"),
        }
        for method, draws in results[settings[0]].items()
    }


def _run_trial(trial: tuple[str, str, int, Path]) -> str:
    import torch

    torch.set_num_threads(1)  # The results then do not depend on --jobs.
    sys.stdout = sys.stderr
    setting, method, draw, path = trial
    figures = SETTINGS[setting](method, draw)
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(figures), encoding="utf-8")
    return path.stem


def _version(labels: Path) -> str:
    """Name the code, the configs and the data, so that a resumed run never mixes two versions."""
    folders = (
        Path(mmhoi.__file__).parent,
        Path(mmhoi.config_path("frequency.py")).parent,
        Path(__file__).parent,
    )
    digest = hashlib.sha256((file_stamp(labels) if labels.exists() else "").encode())
    for path in sorted(path for folder in folders for path in folder.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
