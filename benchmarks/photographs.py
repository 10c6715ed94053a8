"""The default and the layout model on V-COCO photographs, with the detector's own boxes."""

import argparse
from collections.abc import Sequence

import numpy as np

from benchmarks import data_root
from benchmarks.cached_model import add_precision_argument, predict, resamples
from benchmarks.vcoco_roles import RoleScorer
from mmhoi.formats import read_annotations
from mmhoi.inference.loading import load_checkpoint
from mmhoi.io.images import ImageFile
from mmhoi.models import HOIDetector
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

FOLDER = "vcoco-photos"

# Each figure on all the photographs, and then on each bootstrap sample of them.
Figures = dict[str, np.ndarray]


class Photographs:
    """One part of the annotated photographs."""

    def __init__(self, part: str) -> None:
        folder = data_root().absolute() / FOLDER
        self.truth = truth = read_annotations(folder / f"{part}.json")
        self.files = [folder / "images" / name for name in truth.file_names]
        self.images = [
            ImageFile(str(file), tuple(size[::-1]), truth.apply_exif)
            for file, size in zip(self.files, truth.sizes.tolist(), strict=True)
        ]

    def figures(self, model: HOIDetector) -> Figures:
        """Score a model, through the feature cache."""
        return self.figures_of(predict(model, self.images), model.vocabulary)

    def figures_of(self, predictions: Sequence[ImagePrediction], vocabulary: Vocabulary) -> Figures:
        """Score one prediction for each photograph."""
        scorer, count = RoleScorer(self.truth, vocabulary), len(self.truth)
        judged = [scorer.judge(*one) for one in enumerate(predictions)]
        draws = [scorer.figures(judged, images) for images in (np.arange(count), *resamples(count))]
        return {key: np.array([draw[key] for draw in draws]) for key in draws[0]}


def add_part_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", default="test", help=f"of {FOLDER}; choose settings on val")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_precision_argument(parser)
    add_part_argument(parser)
    parser.add_argument(
        "--models",
        nargs="+",
        default=["default", "layout"],
        metavar="MODEL",
        help="each but the last is compared with the last",
    )


def run(args: argparse.Namespace) -> dict[str, float]:
    photographs = Photographs(args.part)
    figures = {
        name: photographs.figures(load_checkpoint(name, None, args.precision))
        for name in args.models
    }
    result: dict[str, float] = {"photographs": len(photographs.truth)}
    for name, own in figures.items():
        result |= {f"{name}/{key}": float(values[0]) for key, values in own.items()}
        result[f"{name}/map_error"] = own["map"][1:].std()
    *others, control = args.models
    for name in others:
        for key in ("map", "held_found", "wrong_holder"):
            gains = figures[name][key] - figures[control][key]
            result |= {f"{name}/{key}_gain": gains[0], f"{name}/{key}_gain_error": gains[1:].std()}
    return result
