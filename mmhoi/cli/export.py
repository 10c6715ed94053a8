"""`mmhoi export`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmhoi.cli.inference import add_imports_argument, import_modules
from mmhoi.errors import InputError
from mmhoi.inference.loading import load_checkpoint
from mmhoi.io.frames import read_still
from mmhoi.io.sources import Source, list_sources
from mmhoi.notices import printable

MAX_CALIBRATION_IMAGES = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="default, layout or a checkpoint")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--find",
        nargs="+",
        action="extend",
        metavar="PHRASE",
        help='build these in, such as "ride bicycle"; the export then finds only them',
    )
    parser.add_argument(
        "--calibrate",
        type=Path,
        nargs="+",
        action="extend",
        metavar="PICTURES",
        help=f"make it int8, calibrated on {MAX_CALIBRATION_IMAGES} of these pictures",
    )
    add_imports_argument(parser)


def run(args: argparse.Namespace) -> None:
    sources = calibration_sources(args.calibrate) if args.calibrate else []
    from mmhoi.export import export_model

    import_modules(args.imports)
    model = load_checkpoint(args.model, "cpu")
    images = [read_still(one, model.perception.applies_colour_profiles) for one in sources]
    for finding in export_model(model, args.out, args.find, images):
        print(finding)
    print(printable(f"Wrote {args.out}, for mmhoi detect --model"))


def calibration_sources(paths: Sequence[Path]) -> list[Source]:
    """Pick images from all over some files and folders. Videos are left out."""
    sources = [source for source in list_sources(paths) if not source.is_video]
    if not sources:
        raise InputError(f"--calibrate {paths[0]}: holds no picture")
    rows = (
        np.linspace(0, len(sources) - 1, min(len(sources), MAX_CALIBRATION_IMAGES))
        .round()
        .astype(int)
    )
    return [sources[row] for row in rows]
