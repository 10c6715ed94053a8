"""The context attention against Table 10's per-pair form, forward and backward."""

import argparse
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.timing import DEVICE, median_seconds
from benchmarks.twins import per_pair_context
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.context_attention import ContextAttention

WIDTH, HEIGHT, STRIDE, CHANNELS = 640, 480, 16, 1024
USUAL_PAIRS, MOST_PAIRS = 2, 16  # In an image of HICO-DET, and in a training step.


def run(args: argparse.Namespace) -> dict[str, Any]:
    ours, per_pair = median_seconds(*_steps(MOST_PAIRS), repeats=15)
    usual, per_pair_usual = median_seconds(*_steps(USUAL_PAIRS), repeats=15)
    one, hundred = ([_peak_megabytes(step) for step in _steps(pairs)] for pairs in (1, 100))
    return {
        "ratio": per_pair / ours,
        "ratio_2_pairs": per_pair_usual / usual,
        "seconds": ours,
        "per_pair_seconds": per_pair,
        "peak_mb_100_pairs": hundred[0],
        "extra_mb_100_pairs": hundred[0] - one[0],
        "per_pair_peak_mb_100_pairs": hundred[1],
        "device": str(DEVICE),
    }


def _steps(pairs: int) -> tuple[Callable[[], object], Callable[[], object]]:
    torch.manual_seed(0)
    block = ContextAttention(CHANNELS, CHANNELS).to(DEVICE)
    features = torch.rand(1, CHANNELS, HEIGHT // STRIDE, WIDTH // STRIDE, device=DEVICE)
    features = features.contiguous(memory_format=torch.channels_last).requires_grad_()
    appearance = torch.rand(pairs, CHANNELS, device=DEVICE, requires_grad=True)
    images = torch.zeros(pairs, dtype=torch.long, device=DEVICE)
    sizes = torch.tensor([[WIDTH, HEIGHT]], device=DEVICE)
    inputs = [features, appearance, *block.parameters()]
    return (
        lambda: torch.autograd.grad(
            block(appearance, images, Maps(features, STRIDE), sizes).sum(), inputs
        ),
        lambda: torch.autograd.grad(per_pair_context(block, appearance, features[0]).sum(), inputs),
    )


def _peak_megabytes(step: Callable[[], object]) -> float:
    """Return the most that the step's tensors take at once, from the profiler's allocations."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    recorded: Any = profile.profiler
    events = [e for e in recorded.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(sizes).cumsum(0).max().item() / 1e6
