"""Timing two things fairly on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
