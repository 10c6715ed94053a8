"""`mmhoi evaluate`: score a predictions file."""

import argparse
import json
import sys
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.cli.scores import print_curve, size_text, write_curve
from mmhoi.cli.tables import print_table
from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.breakdown import OperatingPoint, best_thresholds, true_pairs_of_verbs
from mmhoi.evaluation.export import export_hico, export_vcoco
from mmhoi.evaluation.scoring import (
    METRICS,
    Evaluation,
    check_settings,
    evaluate,
    refuse_unknown_classes,
)
from mmhoi.evaluation.trade_off import TradeOff, trade_off
from mmhoi.formats.parsing import prefix_errors
from mmhoi.io.outputs import check_outputs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import ImageLabels
from mmhoi.structures.predictions import Predictions

_TITLES = {"hico": "HICO-DET mAP", "vcoco": "V-COCO AP", "recall": "Recall on the true pairs"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="annotations in any layout")
    parser.add_argument(
        "predictions",
        type=Path,
        metavar="PREDICTIONS",
        help="JSON Lines, or another project's result file",
    )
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
    group = parser.add_argument_group("seen against unseen recall")
    group.add_argument(
        "--seen",
        nargs=2,
        type=Path,
        metavar=("TRUTH", "PREDICTIONS"),
        help="other images, with the seen combinations: a novel split's trainval",
    )
    group.add_argument("--curve", type=Path, metavar="FILE", help="write the whole curve as CSV")
    sources.add_scoring_arguments(parser)
    sources.add_reading_arguments(parser, subset="test")


def run(args: argparse.Namespace) -> None:
    _check_arguments(args)
    # Read these first, so that their large matrix is freed before the predictions are loaded.
    image_labels = sources.image_labels_of(args)
    truth = sources.read_truth(args)
    predictions = sources.read_results(args, args.predictions, truth, args.metric)
    with prefix_errors(f"{args.predictions} against {args.truth}"):
        evaluation = _evaluate(args, truth, predictions, image_labels)
        if args.export:
            export = export_hico if args.metric == "hico" else export_vcoco
            export(truth, align(truth, predictions), args.export)
    notes = _notes(args, evaluation, len(truth), len(predictions))
    trade_off_scores, curve = _trade_off(args, truth, evaluation, notes)
    if args.curve and curve is not None:
        write_curve(curve, args.curve)
    print("\n".join(notes), file=sys.stderr if args.json else sys.stdout)
    per_class = args.per_class or (args.per_verb and args.metric == "recall")
    columns = evaluation.per_class if per_class else {}
    points = best_thresholds(evaluation) if args.per_verb else {}
    if args.json:
        _print_json(evaluation.summary | trade_off_scores, columns, points)
        return
    # With a curve, the trade-off has a table of its own.
    summary = evaluation.summary if curve else evaluation.summary | trade_off_scores
    print_table(("Metric", "%"), summary.items())
    if curve is not None:
        print_curve(curve, trade_off_scores)
    _print_details(evaluation, columns, points)


def _check_arguments(args: argparse.Namespace) -> None:
    check_settings(args.metric, args.protocol, args.zero_shot, args.image_labels)
    if args.export and args.metric == "recall":
        raise InputError("--export is for hico and vcoco, which have official evaluators")
    if (args.seen or args.curve) and args.metric != "recall":
        raise InputError(f"--seen and --curve are for recall, not for {args.metric}")
    inputs = (args.truth, args.predictions, *sources.auxiliary_files(args), *(args.seen or ()))
    check_outputs(filter(None, [args.export]), "export", inputs)
    check_outputs(filter(None, [args.curve]), "table", inputs)


def _evaluate(
    args: argparse.Namespace,
    truth: Annotations,
    predictions: Predictions,
    image_labels: ImageLabels | None = None,
) -> Evaluation:
    if not args.allow_unknown:
        refuse_unknown_classes(truth, predictions, args.metric)
    return evaluate(truth, predictions, args.metric, args.protocol, args.zero_shot, image_labels)


def _trade_off(
    args: argparse.Namespace, truth: Annotations, evaluation: Evaluation, notes: list[str]
) -> TradeOff:
    """Compute the trade-off between seen and unseen recall, and append to ``notes``."""
    if evaluation.pairs is None:
        return TradeOff({}, None)
    parts = [evaluation]
    if args.seen:
        seen = sources.read_truth(argparse.Namespace(**vars(args) | {"truth": args.seen[0]}))
        predictions = sources.read_results(args, args.seen[1], seen, args.metric)
        with prefix_errors(f"{args.seen[1]} against {args.seen[0]}"):
            parts.append(_evaluate(args, seen.in_vocabulary(truth.vocabulary), predictions))
        notes.append(
            f"--seen: {size_text(len(seen), parts[1].true_pairs)}; "
            f"{len(seen) - len(predictions):,} images have no predictions"
        )
    result = trade_off(truth.vocabulary, [part.pairs for part in parts if part.pairs])
    if result.curve is None:
        absent = "seen" if result.summary else "unseen"
        problem = f"the truth has no {absent} combinations, going by its training counts"
        if args.seen or args.curve:
            raise InputError(f"{args.truth}: no curve, as {problem}; see --seen and mmhoi split")
        if result.summary:
            notes.append(f"No curve, as {problem}: add --seen TRUTH PREDICTIONS")
    return result


def _notes(args: argparse.Namespace, evaluation: Evaluation, images: int, lines: int) -> list[str]:
    title = _TITLES[args.metric]
    if "vcoco/pair_map" in evaluation.summary:
        title += " of pairs, not the official role AP: this truth has no agent labels"
    elif args.metric != "recall":
        title += f", {args.protocol} protocol"
    notes = [
        f"{title}, zero-shot {args.zero_shot}" if args.zero_shot else title,
        f"Images: {images:,}, of which {images - lines:,} have no predictions",
        f"True pairs: {evaluation.true_pairs:,}",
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


def _print_details(
    evaluation: Evaluation,
    columns: dict[str, dict[str, float]],
    points: dict[str, OperatingPoint],
) -> None:
    if columns:
        sizes = evaluation.class_sizes
        names = dict.fromkeys(name for values in columns.values() for name in values)
        rows = [
            (name, *(values.get(name) for values in columns.values()), sizes.get(name))
            for name in names
        ]
        print_table(("Class", *columns, "True pairs"), rows)
    if points:
        totals = true_pairs_of_verbs(evaluation)
        headers = ("Verb", "Precision", "Recall", "F1", "Best threshold", "True pairs")
        lines = [
            (verb, *point[:3], f"{point.threshold:.6g}", totals[verb])
            for verb, point in points.items()
        ]
        print_table(headers, lines)
