"""`mmhoi teach`: add names to a model, from a few examples of each."""

import argparse
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.cli.inference import add_runtime_arguments, import_runtime
from mmhoi.cli.tables import print_table
from mmhoi.compat.imports import collector_paused
from mmhoi.notices import printable

SHOWN = 5  # Doubtful images for each name.
COLUMNS = {
    "name": "Name",
    "examples": "Examples",
    "counter_examples": "Against",
    "untaught_auc": "AUC before",
    "auc": "AUC",
    "found": "Found, %",
    "false_alarms": "False alarms, %",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "examples",
        type=Path,
        metavar="EXAMPLES",
        help="annotations of any layout, or a folder of folders that are named for what their "
        "main person does; none/ holds counter-examples",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="CKPT")
    parser.add_argument("--model", metavar="M", help="the checkpoint to start from")
    sources.add_images_argument(parser, "the annotated images")
    add_runtime_arguments(parser)
    sources.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import_runtime(args)
    with collector_paused():
        from mmhoi.apis.teaching import teach

    reports = teach(
        args.examples,
        args.out,
        images=args.images or args.only_images_in,
        model=args.model,
        device=args.device,
        precision=args.precision,
        progress=True,
        **{key: getattr(args, key) for key in sources.READING_OPTIONS},
    )
    print_table(
        list(COLUMNS.values()), [[getattr(report, key) for key in COLUMNS] for report in reports]
    )
    print("\nEach example was judged by a fit that had not seen its image. An AUC of 50 is chance.")
    for report in reports:
        if not report.is_fitted:
            print(
                printable(f"{report.name}: the examples did not help, so only its threshold is set")
            )
        if report.doubtful:
            more = f" and {len(report.doubtful) - SHOWN} more" * (len(report.doubtful) > SHOWN)
            files = ", ".join(report.doubtful[:SHOWN])
            print(printable(f"{report.name}: check the labels of {files}{more}"))
    print(f"Wrote {args.out}")
