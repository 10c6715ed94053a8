"""Episodes and events on generated videos and real clips, speed, and memory over a long run."""

import argparse
from importlib import import_module
from pathlib import Path

PARTS = ("episodes", "events", "bottles", "clips", "memory")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default=PARTS[0])
    parser.add_argument("--release", type=Path, metavar="DIR", help="its source; default: from git")


def run(args: argparse.Namespace) -> dict[str, float]:
    part = import_module(f"{__name__}.{args.part}")
    return part.measure(args.release) if args.part == "clips" else part.measure()
