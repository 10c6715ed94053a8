"""An index of Stanford 40's test photographs against `detect`, and a much larger one made from it.

``--folder`` keeps the indexes for the next run. A million people take about 20 GB.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.search import large, real


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--people", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--folder", type=Path, help="default: a temporary one")
    parser.add_argument("--skip-detect", action="store_true", help="only the large indexes")


def run(args: argparse.Namespace) -> dict[str, object]:
    with ExitStack() as stack:
        folder = args.folder or Path(stack.enter_context(TemporaryDirectory()))
        index = real.make_index(folder)
        result: dict[str, object] = {} if args.skip_detect else {**real.against_detect(folder)}
        for people in args.people:
            figures = large.measure(index, folder / f"{people}.index", people)
            result |= {f"{people}/{name}": value for name, value in figures.items()}
    return result
