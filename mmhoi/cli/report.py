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
        help="the pictures; adds the worst mistakes, drawn on them",
    )
    sources.add_scoring_arguments(parser)
    sources.add_reading_arguments(parser, subset="test")


def run(args: argparse.Namespace) -> None:
    inputs = [args.truth, *args.predictions, *sources.side_files(args)]
    check_outputs([args.out], "page", inputs)
    image_labels, truth, runs = sources.image_labels_of(args), sources.read_truth(args), []
    pictures = _pictures(args, truth.file_names.tolist()) if args.images else []
    # V-COCO's pickle names no object's class, so then no file is judged on it.
    by_verb = "pickle" in map(layout_of, args.predictions)
    metric, scored = ("vcoco", _without_classes(truth)) if by_verb else ("hico", truth)
    for name, path in zip(_short_names(args.predictions), args.predictions, strict=True):
        found = sources.read_results(args, path, truth, metric)
        with prefix_errors(f"{path} against {args.truth}"):
            if not args.allow_unknown:
                refuse_unknown_classes(truth, found, metric)
            if by_verb:
                found = replace(found, object_names=_ANY_OBJECT, labels=0 * found.labels)
            settings = (args.protocol, args.zero_shot, image_labels, pictures)
            runs.append(measure(name, scored, found, *settings))
    protocol = f"{args.protocol}, zero-shot {args.zero_shot}" if args.zero_shot else args.protocol
    if by_verb:
        protocol = "HICO-DET's mAP on pairs with objects of any class, not V-COCO's official AP"
    write_report(args.out, scored, args.truth.name, protocol, runs, pictures)
    print(f"Wrote {args.out}")


def _without_classes(truth: Annotations) -> Annotations:
    """Give every box one class. ``NO_OBJECT`` stays."""
    pairs = sorted({(verb, min(obj, 0)) for verb, obj in truth.vocabulary.combinations})
    vocabulary = Vocabulary(_ANY_OBJECT, truth.vocabulary.verbs, (0,), tuple(pairs))
    return replace(truth, vocabulary=vocabulary, labels=0 * truth.labels)


def _pictures(args: argparse.Namespace, names: list[str]) -> list[Path | None]:
    pictures = sources.pictures_of(args, [], names)
    if (lacking := pictures.count(None)) == len(names):
        raise InputError(f"{args.images}: holds no picture of {args.truth}, such as {names[0]}")
    if lacking:
        notify(f"{args.images}: lacks {lacking:,} pictures, whose mistakes are not shown")
    return pictures


def _short_names(paths: list[Path]) -> list[str]:
    """Return the files' names, with as few folders as tell them apart."""
    parts = [path.absolute().parts for path in paths]
    depth = 1
    while len({part[-depth:] for part in parts}) < len(set(parts)):
        depth += 1
    return [Path(*part[-depth:]).as_posix() for part in parts]
