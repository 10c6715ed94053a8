"""The default model in each arithmetic, against `transformers`: its speed and its mAP."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.deploy.accuracy import compare_map, float32_gap
from benchmarks.deploy.speed import compare_speed
from benchmarks.photographs import Photographs, add_part_argument
from mmhoi.cli import main
from mmhoi.errors import InputError
from mmhoi.inference.manifest import MANIFEST


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_part_argument(parser)
    parser.add_argument("--timed", type=int, default=20, metavar="N", help="photographs to time")
    parser.add_argument("--no-map", action="store_true", help="only time")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the exports there")


def run(args: argparse.Namespace) -> dict[str, float]:
    photographs = Photographs(args.part)
    calibration = [file for file in Photographs("train").files if "train2014" in file.name][::12]
    files = photographs.files
    result: dict[str, float] = {}
    with nullcontext(args.keep) if args.keep else TemporaryDirectory() as kept:
        int8 = _exported(Path(kept, "int8"), "--calibrate", *map(str, calibration))
        if args.timed:
            exports = {"float32": _exported(Path(kept, "float32")), "int8": int8}
            timed = [files[row] for row in np.linspace(0, len(files) - 1, args.timed, dtype=int)]
            result |= compare_speed(exports, timed)
            result["float32/gap_with_given_boxes"] = float32_gap(exports["float32"], files)
        if not args.no_map:
            result |= compare_map(int8, photographs)
    return result


def _exported(folder: Path, *options: str) -> Path:
    if not (folder / MANIFEST).exists() and main(
        ["export", "default", f"--out={folder}", *options]
    ):
        raise InputError(f"{folder}: the export failed")
    return folder
