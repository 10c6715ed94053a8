"""What a shipped config costs on one rank: its speed and its peak memory."""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from benchmarks.full_size import PAIRS, full_size_runner
from benchmarks.timing import DEVICE

LEAST_STEPS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="cadg_jsd_r50.py", help="a shipped config's name")
    parser.add_argument("--seconds", type=float, default=20, help="for each precision")
    parser.add_argument("--no-amp", action="store_true", help="measure float32 alone")


def run(args: argparse.Namespace) -> dict[str, Any]:
    result: dict[str, Any] = {"config": args.config, "pairs_per_image": PAIRS}
    for amp in (False,) if args.no_amp else (False, True):
        # A process for each, as a process's peak memory cannot be reset.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            figures = process.submit(_measure, args.config, amp, args.seconds).result()
        result |= {f"amp_{name}" if amp else name: value for name, value in figures.items()}
    cpu = f"CPU, {torch.get_num_threads()} threads"
    return {**result, "device": torch.cuda.get_device_name() if DEVICE.type == "cuda" else cpu}


class Stopwatch(Hook):
    """Notes when each step ends, and stops the run after ``seconds``."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.ends: list[float] = []

    def after_train_iter(self, runner: Runner, *_: object, **__: object) -> None:
        self.ends.append(time.perf_counter())
        if len(self.ends) >= LEAST_STEPS and self.ends[-1] - self.ends[0] > self.seconds:
            runner.train_loop.stop_training = True

    def steps_per_second(self) -> float:
        """Over the later half of the run; the first is the warm-up."""
        later = self.ends[len(self.ends) // 2 :]
        return (len(later) - 1) / (later[-1] - later[0])


def _measure(config: str, amp: bool, seconds: float) -> dict[str, float]:
    set_start_method("fork", force=True)  # For the loader's workers, as in a real run.
    with TemporaryDirectory() as folder:
        runner, watch = full_size_runner(config, Path(folder), amp), Stopwatch(seconds)
        runner.register_hook(watch)
        runner.train()
    return {
        "images_per_second": watch.steps_per_second() * runner.train_dataloader.batch_size,
        "peak_mb": _peak_bytes() / 1e6,
    }


def _peak_bytes() -> int:
    """Return the most that tensors took on a GPU, or that the process took without one."""
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_allocated()
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
