"""`mmhoi index`: keep the embeddings of an archive, for `mmhoi search`."""

import argparse
from pathlib import Path

from mmhoi.cli.inference import Failures, add_runtime_arguments, import_runtime
from mmhoi.compat.imports import collector_paused
from mmhoi.notices import printable
from mmhoi.ranks import launched_ranks

COUNTS = {
    "embedded": "embedded",
    "reused": "moved or copied",
    "unchanged": "unchanged",
    "dropped": "dropped",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="images, videos or folders")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="INDEX", help="a new folder, or one to update"
    )
    parser.add_argument(
        "--model", metavar="M", help="a checkpoint, for another detector or encoder"
    )
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import_runtime(args)
    with collector_paused():
        from mmhoi.apis.indexing import index

    failures = Failures("index")
    with launched_ranks(args.out) as ranks:
        summary = index(
            args.inputs,
            args.out,
            model=args.model,
            device=ranks.device(args.device) if ranks else args.device,
            precision=args.precision,
            progress=True,
            on_error=failures,
            ranks=ranks,
        )
    if not (ranks and ranks.rank):
        counts = ", ".join(f"{getattr(summary, key):,} {word}" for key, word in COUNTS.items())
        print(printable(f"{args.out} holds {summary.total:,} files: {counts}"))
        if empty := summary.without_subjects:
            print(f"No person was found in {empty:,} of the embedded, which no search will find")
    return failures.exit_status
