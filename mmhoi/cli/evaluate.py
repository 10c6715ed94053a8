"""`mmhoi evaluate`: score a predictions file."""

import argparse
import json
import sys
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.cli.tables import print_table
from mmhoi.datasets.formats.parsing import blaming
from mmhoi.datasets.formats.predictions import read_predictions
from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.breakdown import OperatingPoint, best_thresholds
from mmhoi.evaluation.export import export_hico, export_vcoco
from mmhoi.evaluation.scoring import (
    METRICS,
    Evaluation,
    check_settings,
    evaluate,
    refuse_unknown_classes,
)
from mmhoi.files import refuse_overwriting

_TITLES = {"hico": "HICO-DET mAP", "vcoco": "V-COCO AP", "recall": "Recall on the true pairs"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="annotations in any layout")
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a JSON Lines file")
    parser.add_argument("--metric", required=True, choices=METRICS)
    parser.add_argument("--json", action="store_true", help="print one flat object of percentages")
    parser.add_argument("--per-class", action="store_true", help="add each class's AP or recall")
    parser.add_argument(
        "--per-verb",
        action="store_true",
        help="add each verb's precision, recall and best threshold; for recall, its recalls",
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE", help="write the official evaluator's input file"
    )
    sources.add_scoring_arguments(parser)
    sources.add_reading_arguments(parser, subset="test")


def run(args: argparse.Namespace) -> None:
    check_settings(args.metric, args.protocol, args.zero_shot, args.image_labels)
    if args.export:
        if args.metric == "recall":
            raise InputError("--export is for hico and vcoco, which have official evaluators")
        inputs = (args.truth, args.predictions, args.coco, args.image_labels)
        refuse_overwriting([args.export], inputs)
    # The labels' large matrix is gone before the predictions come.
    image_labels = sources.image_labels_of(args)
    truth = sources.read_truth(args)
    predictions = read_predictions(args.predictions)
    with blaming(f"{args.predictions} against {args.truth}"):
        if not args.allow_unknown:
            refuse_unknown_classes(truth, predictions, args.metric)
        settings = (args.metric, args.protocol, args.zero_shot, image_labels)
        evaluation = evaluate(truth, predictions, *settings)
        if args.export:
            export = export_hico if args.metric == "hico" else export_vcoco
            export(truth, align(truth, predictions), args.export)
    notes = _notes(args, evaluation, len(truth), len(predictions))
    print("\n".join(notes), file=sys.stderr if args.json else sys.stdout)
    per_class = args.per_class or (args.per_verb and args.metric == "recall")
    columns = evaluation.per_class if per_class else {}
    points = best_thresholds(evaluation) if args.per_verb else {}
    (_print_json if args.json else _print_tables)(evaluation.summary, columns, points)


def _notes(args: argparse.Namespace, evaluation: Evaluation, images: int, lines: int) -> list[str]:
    title = _TITLES[args.metric]
    if "vcoco/pair_map" in evaluation.summary:
        title += " of pairs, not the official role AP: this truth has no agent labels"
    elif args.metric != "recall":
        title += f", {args.protocol} protocol"
    notes = [
        f"{title}, zero-shot {args.zero_shot}" if args.zero_shot else title,
        f"Images: {images:,}, of which {images - lines:,} have no predictions",
    ]
    if evaluation.unscored:
        notes.append(f"Not scored: {evaluation.unscored:,} interactions of no class in the truth")
    return notes


def _print_json(
    summary: dict[str, float],
    columns: dict[str, dict[str, float]],
    points: dict[str, OperatingPoint],
) -> None:
    flat = dict(summary)
    for column, values in columns.items():
        flat |= {f"{column}/{name}": value for name, value in values.items()}
    for verb, point in points.items():
        flat |= {f"verb/{field}/{verb}": value for field, value in point._asdict().items()}
    print(json.dumps(flat))


def _print_tables(
    summary: dict[str, float],
    columns: dict[str, dict[str, float]],
    points: dict[str, OperatingPoint],
) -> None:
    print_table(("Metric", "%"), summary.items())
    if columns:
        names = dict.fromkeys(name for values in columns.values() for name in values)
        rows = [(name, *(values.get(name) for values in columns.values())) for name in names]
        print_table(("Class", *columns), rows)
    if points:
        headers = ("Verb", "Precision", "Recall", "F1", "Best threshold")
        print_table(headers, [(verb, *p[:3], f"{p.threshold:.6g}") for verb, p in points.items()])
