"""The default and the layout model on V-COCO photographs, with the detector's own boxes."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import data_root
from benchmarks.cached_model import predict, resamples
from benchmarks.vcoco_roles import RoleScorer
from mmhoi.apis.loading import load_checkpoint
from mmhoi.datasets.formats import read_annotations
from mmhoi.models import HOIDetector
from mmhoi.pictures.picture_file import PictureFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", default="test", help="of vcoco-photos; choose settings on val")
    parser.add_argument(
        "--models",
        nargs="+",
        default=["default", "layout"],
        metavar="MODEL",
        help="each but the last is compared with the last",
    )
    parser.add_argument("--timed", type=int, default=10, metavar="N", help="photographs to time")


def run(args: argparse.Namespace) -> dict[str, float]:
    folder = data_root() / "vcoco-photos"
    truth = read_annotations(folder / f"{args.part}.json")
    pictures = [
        PictureFile(str(Path(folder, "images", name)), tuple(size[::-1]), truth.apply_exif)
        for name, size in zip(truth.file_names, truth.sizes.tolist(), strict=True)
    ]
    result: dict[str, float] = {"photographs": len(truth)}
    draws = {}
    for name in args.models:
        model = load_checkpoint(name, None)
        scorer = RoleScorer(truth, model.vocabulary)
        judged = [scorer.judge(*one) for one in enumerate(predict(model, pictures))]
        figures = scorer.figures(judged, np.arange(len(truth)))
        if args.timed:
            figures["seconds"] = _seconds(model, pictures[: args.timed])
        result |= {f"{name}/{key}": value for key, value in figures.items()}
        draws[name] = [scorer.figures(judged, images) for images in resamples(len(truth))]
    *others, control = args.models
    for name in others:
        for key in ("map", "held_found", "wrong_holder"):
            gaps = [a[key] - b[key] for a, b in zip(draws[name], draws[control], strict=True)]
            result[f"{name}/{key}_gain"] = result[f"{name}/{key}"] - result[f"{control}/{key}"]
            result[f"{name}/{key}_gain_error"] = float(np.std(gaps))
    return result


def _seconds(model: HOIDetector, pictures: Sequence[PictureFile]) -> float:
    """Return the processor time of one photograph, with no cache, once the weights are loaded."""
    pixels = [picture.read() for picture in pictures]
    model.detect(pixels[:1])
    start = time.process_time()
    for picture in pixels:
        model.detect([picture])
    return (time.process_time() - start) / len(pixels)
