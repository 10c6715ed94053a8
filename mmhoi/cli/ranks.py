"""Starting several ranks, and showing an error that all of them meet only once."""

import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

ERROR_FILE = "MMHOI_RANK_ERRORS"  # Set by `launch`, which prints what the ranks leave there.


def is_launched() -> bool:
    """Tell whether this process is a rank that `launch` started."""
    return ERROR_FILE in os.environ


def report_error(message: str) -> None:
    """Print an error, unless another rank on this machine has, or `launch` will."""
    file = _shared_file()
    if file is None:
        print(message, file=sys.stderr)
        return
    with FileLock(file.with_suffix(".lock")):
        if message in _read_errors(file):
            return
        if not is_launched():
            print(message, file=sys.stderr, flush=True)
        with file.open("a", encoding="utf-8") as errors:
            errors.write(json.dumps(message) + "\n")


def launch(arguments: Sequence[str]) -> int:
    """Run torchrun, and return the exit status. The ranks' error stands in place of its report."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable(logging.ERROR)  # It logs each rank that fails, and each that it then stops.
    with TemporaryDirectory() as folder:
        file = Path(folder, "errors.jsonl")
        os.environ[ERROR_FILE] = str(file)
        try:
            run.run(run.parse_args(arguments))
        except SignalException as stop:
            return 128 + stop.sigval
        except ChildFailedError as failed:
            codes = {rank: failure.exitcode for rank, failure in failed.failures.items()}
            # The first error is the cause, and the others are mostly lost connections.
            errors = _read_errors(file)[::-1]
            endings = [
                f"Rank {rank} {_ending(code)}"
                for rank, code in codes.items()
                if not errors or (code < 0 and code != -signal.SIGTERM)
            ]
            print(*endings, *errors, sep="\n", file=sys.stderr)
            # The lowest status is that of a rank that failed by itself: torchrun stops the others.
            return min(128 - code if code < 0 else code for code in codes.values())
    return 0


def _shared_file() -> Path | None:
    """Return the file in which this machine's ranks list their errors, if a launcher gives one."""
    if is_launched():
        return Path(os.environ[ERROR_FILE])
    if own_file := os.environ.get("TORCHELASTIC_ERROR_FILE"):  # It is ATTEMPT/RANK/error.json.
        attempt = Path(own_file).parent.parent
        return attempt / "mmhoi_errors.jsonl" if attempt.name.startswith("attempt_") else None
    return None


def _read_errors(file: Path) -> list[str]:
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return [json.loads(line) for line in lines]


def _ending(code: int) -> str:
    return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with {code}"
