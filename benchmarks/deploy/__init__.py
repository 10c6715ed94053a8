"""The exported default model against PyTorch's: its speed, its start and its mAP."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import data_root
from benchmarks.deploy.accuracy import compare_map, float32_gap
from benchmarks.deploy.speed import compare_speed, compare_start
from mmhoi.cli import main
from mmhoi.datasets.formats import read_annotations
from mmhoi.deploy.manifest import MANIFEST
from mmhoi.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", default="test", help="of vcoco-photos; choose settings on val")
    parser.add_argument("--timed", type=int, default=20, metavar="N", help="photographs to time")
    parser.add_argument("--no-map", action="store_true", help="only time")
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1 too"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the exports there")


def run(args: argparse.Namespace) -> dict[str, float]:
    folder = data_root() / "vcoco-photos"
    truth = read_annotations(folder / f"{args.part}.json")
    files, calibration = (
        [folder / "images" / name for name in part.file_names]
        for part in (truth, read_annotations(folder / "val.json"))
    )
    result: dict[str, float] = {}
    with nullcontext(args.keep) if args.keep else TemporaryDirectory() as kept:
        int8 = _exported(Path(kept, "int8"), "--calibrate", *map(str, calibration))
        if args.timed:
            exports = {"float32": _exported(Path(kept, "float32")), "int8": int8}
            timed = [files[row] for row in np.linspace(0, len(files) - 1, args.timed, dtype=int)]
            result |= compare_speed(exports, timed, args.cpu_time)
            result |= compare_start(exports, timed[0], args.cpu_time)
            result["float32/gap_with_given_boxes"] = float32_gap(exports["float32"], files)
        if not args.no_map:
            result |= compare_map(int8, truth, files)
    return result


def _exported(folder: Path, *options: str) -> Path:
    if not (folder / MANIFEST).exists() and main(
        ["export", "default", f"--out={folder}", *options]
    ):
        raise InputError(f"{folder}: the export failed")
    return folder
