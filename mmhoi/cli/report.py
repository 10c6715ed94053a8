"""`mmhoi report`: compare predictions files on one HTML page."""

import argparse
from dataclasses import replace
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import refuse_unknown_classes
from mmhoi.formats.parsing import prefix_errors
from mmhoi.formats.results import layout_of
from mmhoi.io.outputs import check_outputs
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.visualization.report import measure, write_report

_ANY_OBJECT = ("object",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="annotations in any layout")
    parser.add_argument(
        "predictions", nargs="+", type=Path, metavar="PREDICTIONS", help="files of any layout"
    )
    parser.add_argument(
        "--out", default="report.html", type=Path, metavar="FILE.html", help="default: %(default)s"
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIR",
        help="the images; adds the worst mistakes, drawn on them",
    )
    sources.add_scoring_arguments(parser)
    sources.add_reading_arguments(parser, subset="test")


def run(args: argparse.Namespace) -> None:
    inputs = [args.truth, *args.predictions, *sources.auxiliary_files(args)]
    check_outputs([args.out], "page", inputs)
    image_labels = sources.image_labels_of(args)
    truth = sources.read_truth(args)
    image_paths = _image_paths(args, truth.file_names.tolist()) if args.images else []
    # V-COCO's pickle has no object classes, so with one among the files, all are scored without.
    ignores_object_class = "pickle" in map(layout_of, args.predictions)
    metric = "vcoco" if ignores_object_class else "hico"
    scored = _without_classes(truth) if ignores_object_class else truth
    runs = []
    for name, path in zip(_short_names(args.predictions), args.predictions, strict=True):
        predictions = sources.read_results(args, path, truth, metric)
        with prefix_errors(f"{path} against {args.truth}"):
            if not args.allow_unknown:
                refuse_unknown_classes(truth, predictions, metric)
            if ignores_object_class:
                predictions = replace(
                    predictions, object_names=_ANY_OBJECT, labels=0 * predictions.labels
                )
            settings = (args.protocol, args.zero_shot, image_labels, image_paths)
            runs.append(measure(name, scored, predictions, *settings, len(args.predictions) > 1))
    protocol = f"{args.protocol}, zero-shot {args.zero_shot}" if args.zero_shot else args.protocol
    if ignores_object_class:
        protocol = "HICO-DET's mAP on pairs with objects of any class, not V-COCO's official AP"
    write_report(args.out, scored, args.truth.name, protocol, runs, image_paths)
    print(f"Wrote {args.out}")


def _without_classes(truth: Annotations) -> Annotations:
    """Give every box the same class. ``NO_OBJECT`` stays."""
    pairs = sorted({(verb, min(obj, 0)) for verb, obj in truth.vocabulary.combinations})
    vocabulary = Vocabulary(_ANY_OBJECT, truth.vocabulary.verbs, (0,), tuple(pairs))
    return replace(truth, vocabulary=vocabulary, labels=0 * truth.labels)


def _image_paths(args: argparse.Namespace, names: list[str]) -> list[Path | None]:
    image_paths = sources.find_image_files(args, [], names)
    missing = image_paths.count(None)
    if missing == len(names):
        raise InputError(f"{args.images}: holds no picture of {args.truth}, such as {names[0]}")
    if missing:
        notify(f"{args.images}: lacks {missing:,} pictures, whose mistakes are not shown")
    return image_paths


def _short_names(paths: list[Path]) -> list[str]:
    """Return the files' names, with as few folders as tell them apart."""
    parts = [path.absolute().parts for path in paths]
    depth = 1
    while len({part[-depth:] for part in parts}) < len(set(parts)):
        depth += 1
    return [Path(*part[-depth:]).as_posix() for part in parts]
