"""UPT's and PViC's heads against twins in their authors' structure, forward and backward."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import torch
from torch import nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.graphs import VOCABULARY, graph_batch, random_instances
from benchmarks.pair_token_twins import SlowPViC, SlowUPT
from benchmarks.timing import DEVICE, median_seconds
from mmhoi.models.heads import HOIHead, PViCHead, UPTHead, cpu_kernels
from mmhoi.structures.instances import Instances

CHANNELS = {"box": 256, "grid": 2048, "grid_mean": 2048}
INPUT_SIZE = (1066, 800)  # Of a 640x480 image.
GRID_SHAPE = (25, 34)
HEADS = {"upt": (UPTHead, SlowUPT), "pvic": (PViCHead, SlowPViC)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=int, default=8)
    parser.add_argument("--people", type=int, default=15, help="an image has as many objects")
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--bfloat16", action="store_true", help="run both under autocast")
    parser.add_argument("--stock-kernels", action="store_true", help="leave out `cpu_kernels`")
    parser.add_argument("--repeats", type=int, default=7)


def detected(
    people: int, objects: int, random: np.random.Generator, shape: Sequence[int] = GRID_SHAPE
) -> Instances:
    """Return made-up instances, with the features of `GridFeatures`."""
    found = random_instances(people + objects, random, CHANNELS["box"])
    grid = random.random((np.prod(shape), CHANNELS["grid"]), np.float32)
    features = {
        **found.features,
        "grid": grid,
        "grid_mean": grid.mean(axis=0, keepdims=True),
        "grid_shape": np.array([shape]),
        "input_size": np.array([INPUT_SIZE], np.float32),
    }
    labels = np.append(np.zeros(people, int), random.integers(1, 80, objects))
    return replace(found, labels=labels, features=features)


def run(args: argparse.Namespace) -> dict[str, object]:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    images = [detected(args.people, args.people, random) for _ in range(args.images)]
    batch = graph_batch(images, random).to(DEVICE)

    def step(model: nn.Module) -> None:
        model.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=args.bfloat16):
            is_ours = isinstance(model, HOIHead)
            logits = model(None, batch).logits.values() if is_ours else model(batch)
            loss = torch.stack(list(logits)).square().mean()
        loss.backward()

    result: dict[str, object] = {"pairs": len(batch.pairs), "device": str(DEVICE)}
    for name, (fast, slow) in HEADS.items():
        head = fast(VOCABULARY, CHANNELS, dropout=args.dropout).to(DEVICE)
        twin = slow(len(VOCABULARY.verbs), args.dropout).to(DEVICE)
        steps = partial(step, head), partial(step, twin)
        with _stock_kernels() if args.stock_kernels else nullcontext():
            seconds, twin_seconds = median_seconds(*steps, repeats=args.repeats, warmups=1)
        with _stock_kernels():
            own_work, twin_work = map(_work_of, steps)
        result |= {
            f"{name}/ratio": twin_seconds / seconds,
            f"{name}/seconds": seconds,
            f"{name}/twin_seconds": twin_seconds,
            f"{name}/flop_ratio": twin_work.flops / own_work.flops,
            f"{name}/operator_ratio": twin_work.operators / own_work.operators,
        }
    return result


def _stock_kernels() -> AbstractContextManager:
    return mock.patch.object(cpu_kernels, "HAS_ONEDNN", False)


class _Work(TorchDispatchMode):
    """Counts the operators that compute something. On a GPU, each is at least one launch."""

    operators = 0
    flops = 0

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: Sequence = (), kwargs: dict | None = None
    ) -> object:
        self.operators += not func.is_view
        return func(*args, **(kwargs or {}))


def _work_of(step: Callable[[], None]) -> _Work:
    with FlopCounterMode(display=False) as counter, _Work() as work:
        step()
    work.flops = counter.get_total_flops()
    return work
