"""What the commands that take a checkpoint share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from mmhoi.checkpoint.paths import exported_folder
from mmhoi.compat.imports import import_for_inference
from mmhoi.config_files import import_user_module
from mmhoi.errors import InputError
from mmhoi.hardware import PRECISIONS
from mmhoi.notices import printable

if TYPE_CHECKING:
    from mmhoi.apis import HOIInferencer


class Failures:
    """Prints the error of each input that a command could not read, while it does the others."""

    def __init__(self, command: str) -> None:
        self.command = command
        self.exit_status = 0

    def __call__(self, error: InputError) -> None:
        self.exit_status = 1
        tqdm.write(printable(f"mmhoi {self.command}: error: {error}"), sys.stderr)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for where to write, where to run, and whose boxes to use."""
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--boxes", metavar="FILE", help="a predictions file whose boxes replace the detector's"
    )
    add_runtime_arguments(parser)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for where and how a model runs."""
    parser.add_argument("--device", metavar="D", help="cpu, cuda:1, mps (default: cuda, else cpu)")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="auto is this machine's fastest for the default model, and float32 for any other",
    )
    add_imports_argument(parser)


def add_imports_argument(parser: argparse.ArgumentParser) -> None:
    """Add the flag whose modules `import_modules` takes."""
    parser.add_argument(
        "--imports", action="append", default=[], metavar="MODULE", help="registers your own parts"
    )


def load_inferencer(args: argparse.Namespace) -> "HOIInferencer":
    """Return the inferencer of ``args.model``."""
    from mmhoi.apis import HOIInferencer

    import_runtime(args)
    return HOIInferencer(args.model, args.device, args.precision)


def import_runtime(args: argparse.Namespace) -> None:
    """Import what ``args.model`` runs on. The user's own parts may need all of MMDetection."""
    if args.imports:
        import_modules(args.imports)
    elif not exported_folder(args.model):
        import_for_inference()


def import_modules(modules: list[str]) -> None:
    """Import the user's own parts."""
    for module in modules:
        try:
            import_user_module(module)
        except InputError as error:
            raise InputError(f"--imports {error}") from None
