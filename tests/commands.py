"""Running commands: in this process, or as ranks that start without importing PyTorch again."""

import multiprocessing.forkserver
import os
import socket
import sys
from pathlib import Path
from unittest.mock import patch

from mmhoi.cli import main

ROOT = Path(__file__).parents[1]
# Ranks cannot share a GPU, and only a CPU repeats a run to the last bit.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run_command(*arguments):
    return main(list(map(str, arguments)))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def forking():
    """Return a context whose processes have PyTorch imported already, and see no GPU."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mmhoi.engine", "mmdet.models", "torch._dynamo"])
    with patch.dict(os.environ, NO_GPU):
        multiprocessing.forkserver.ensure_running()
    return context


def start_ranks(count, *arguments, log):
    """Start a command on ``count`` CPU ranks. All that they print is appended to ``log``."""
    context = forking()
    shared = {**NO_GPU, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": count}
    arguments += (
        ("--launcher", "pytorch") if count > 1 and arguments[0] not in ("detect", "index") else ()
    )
    ranks = [
        context.Process(
            target=_rank,
            args=({**os.environ, **shared, "RANK": n, "LOCAL_RANK": n}, arguments, log),
        )
        for n in range(count)
    ]
    for rank in ranks:
        rank.start()
    return ranks


def finish(ranks):
    """Return the exit statuses; None is a rank that hung."""
    for rank in ranks:
        rank.join(timeout=180)
    statuses = [rank.exitcode for rank in ranks]
    for rank in ranks:
        rank.kill()
    return statuses


def run_ranks(count, *arguments, log):
    assert finish(start_ranks(count, *arguments, log=log)) == [0] * count, log.read_text()


def _rank(environment, arguments, log):
    import torch

    torch.set_num_threads(1)
    os.environ.update({name: str(value) for name, value in environment.items()})
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.exit(run_command(*arguments))
