"""Episodes on generated videos, memory over a long one, and the cost of tracking."""

import argparse
from importlib import import_module

PARTS = ("episodes", "memory", "clips")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default=PARTS[0])


def run(args: argparse.Namespace) -> dict[str, float]:
    return import_module(f"{__name__}.{args.part}").measure()
