"""The `mmhoi` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mmhoi.errors import InputError

COMMANDS = {
    "train": "train a model from a config",
    "test": "score a checkpoint on a config's test data",
    "detect": "find interactions in pictures and videos",
    "explain": "show what a model looked at",
    "classes": "list a model's objects, verbs and combinations",
    "compare": "train and test configs over several seeds, and tabulate them",
    "calibrate": "fit a checkpoint's bias for unseen combinations",
    "extract": "fill the feature cache ahead of training",
    "convert": "turn any annotation layout into mmhoi's",
    "split": "divide annotations into training, validation and test parts",
    "evaluate": "score a predictions file",
    "report": "compare predictions files on one HTML page",
    "browse": "draw annotations on their pictures, as one HTML page",
    "prelabel": "turn predictions into an import for a labelling tool",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="mmhoi", description="Human-object interactions.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary.capitalize())
        if name in argv[:1]:  # No command pays for another's imports.
            command = import_module(f"mmhoi.cli.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(argv)
    try:
        return command.run(args) or 0
    except (InputError, OSError) as error:
        print(f"mmhoi {args.command}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
