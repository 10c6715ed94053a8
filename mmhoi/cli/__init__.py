"""The `mmhoi` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import re
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from mmhoi.cli.ranks import is_launched, report_error
from mmhoi.compat.imports import collector_paused
from mmhoi.errors import InputError
from mmhoi.signals import exit_status, orderly_stops

COMMANDS = {
    "train": "train a model from a config",
    "test": "score a checkpoint on a config's test data",
    "config": "print a config, merged with its bases",
    "profile": "measure a model's parameters, FLOPs, speed and memory",
    "detect": "find interactions in images and videos",
    "teach": "add names to a model, from a few examples of each",
    "serve": "answer HTTP requests, and show a page to try the model on",
    "index": "keep the embeddings of an archive of images and videos",
    "search": "find phrases in an index, with no pass over its images",
    "explain": "show what a model looked at",
    "classes": "list a model's objects, verbs and combinations",
    "export": "write a model as ONNX graphs, which run without PyTorch",
    "compare": "train and test configs over several seeds, and tabulate them",
    "calibrate": "fit a checkpoint's bias for unseen combinations",
    "extract": "fill the feature cache ahead of training",
    "convert": "turn any annotation layout into mmhoi's",
    "split": "split annotations into training, validation and test parts",
    "evaluate": "score a predictions file",
    "report": "compare predictions files on one HTML page",
    "browse": "draw annotations on their images, as one HTML page",
    "prelabel": "turn predictions into an import for a labelling tool",
}
# The packages that the light install, which only runs exported models, lacks.
FULL_INSTALL = ("torch", "mmcv", "mmdet", "mmengine", "onnx", "lancedb", "pyarrow")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    if argv is None:
        argv = sys.argv[1:]
        atexit.register(gc.freeze)  # Python would spend a second collecting PyTorch's modules.
    try:
        return _run_and_report(argv)
    except Exception:
        if not is_launched():
            raise
        report_error(traceback.format_exc().rstrip())
        return 1


def _run_and_report(argv: Sequence[str]) -> int:
    try:
        with orderly_stops():
            return _run(argv)
    except (InputError, OSError) as error:
        problem = str(error)
    except ModuleNotFoundError as error:
        if error.name not in FULL_INSTALL:
            raise
        problem = (
            f"this needs {error.name}, which the light install lacks. Name an exported folder as "
            "the --model, or install mmhoi with its dependencies"
        )
    except KeyboardInterrupt as stop:
        return exit_status(stop)
    report_error(f"mmhoi {argv[0]}: error: {problem}")
    return 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Hide the URLs among the arguments that the message repeats."""
        message = re.sub(r"\S*(://|:\S*@|[/?]\S*=).*", "<URL> ...", message, flags=re.DOTALL)
        report_error(f"{self.format_usage()}{self.prog}: error: {message}")
        self.exit(2)


def _run(argv: Sequence[str]) -> int:
    parser = _Parser(prog="mmhoi", description="Human-object interactions.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = summary[0].upper() + summary[1:]
        subparser = subparsers.add_parser(name, help=summary, description=description)
        if name in argv[:1]:  # Import only this command's module, to start quickly.
            with collector_paused():
                command = import_module(f"mmhoi.cli.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(argv)
    return command.run(args) or 0
