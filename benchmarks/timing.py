"""Timing two things fairly on a machine whose speed drifts."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from mmhoi.errors import InputError

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# A small process runs a command, since a child starts with its parent's peak memory.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as process:
    output = process.stdout.readline()
    first_line = time.perf_counter() - start
    output += process.stdout.read()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([time.perf_counter() - start, first_line, peak, output]))
sys.exit(process.returncode)
"""


def median_seconds(*steps: Callable[[], object], repeats: int, warmups: int = 2) -> list[float]:
    """Run the steps in turns, and return each one's median time."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(warmups + repeats):
        for step, own in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[warmups:]) for own in times]


class Timing(NamedTuple):
    """What a command took: to its end, and to the first line that it printed."""

    seconds: float
    first_line: float
    megabytes: float
    output: str


def time_command(command: Sequence[object], **options: Any) -> Timing:
    """Run a command, with the options of `subprocess.run`."""
    measuring = [sys.executable, "-c", _MEASURE, *map(str, command)]
    run = subprocess.run(measuring, capture_output=True, text=True, **options)
    if run.returncode:
        raise InputError(f"a timed command failed: {run.stderr[-2000:]}")
    seconds, first_line, peak, output = json.loads(run.stdout)
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Timing(seconds, first_line, megabytes, output)
