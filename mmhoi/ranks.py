"""The processes that torchrun or Slurm started for one command, which share its inputs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from mmhoi.errors import InputError

Item = TypeVar("Item")

TIMEOUT_SECONDS = 30 * 24 * 3600  # A rank may wait for another's long video.
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Ranks:
    """This process, among those of `torch.distributed`'s default group."""

    rank: int
    local_rank: int

    def share(self, items: Sequence[Item]) -> Iterator[Item]:
        """Yield this rank's items, in order. Each goes to whichever rank first asks for more."""
        from torch.distributed.distributed_c10d import _get_default_store

        counter = f"mmhoi/next/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
        while True:
            with _others_running():
                index = _get_default_store().add(counter, 1) - 1
            if index >= len(items):
                return
            yield items[index]

    def gather(self, value: Item) -> list[Item]:
        """Wait for every rank, and return their values."""
        import torch.distributed as dist

        self.wait()
        values = [value] * dist.get_world_size()
        with _others_running():
            dist.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        """Wait for every rank. Unlike a plain barrier, this heeds Ctrl-C and SIGTERM."""
        import torch.distributed as dist

        with _others_running():
            barrier = dist.barrier(async_op=True)
            assert barrier is not None
            while not barrier.is_completed():
                time.sleep(POLL_SECONDS)
            barrier.wait()

    def device(self, asked: str | None) -> str | None:
        """Return this rank's own GPU, unless the user has named a device."""
        import torch

        count = torch.cuda.device_count()
        return f"cuda:{self.local_rank % count}" if count and asked in (None, "cuda") else asked


@contextmanager
def launched_ranks(folder: Path) -> Iterator[Ranks | None]:
    """Yield the ranks that write into ``folder`` together, or None for a process on its own."""
    launcher = _launcher()
    if launcher is None:
        yield None
        return
    import torch.distributed as dist
    from mmengine.dist import init_dist

    with patch("torch.cuda.set_device"):  # MMEngine calls it even where there is no GPU.
        init_dist(launcher, "gloo", timeout=TIMEOUT_SECONDS)
    try:
        ranks = Ranks(dist.get_rank(), int(os.environ["LOCAL_RANK"]))
        folders = ranks.gather(folder.resolve())
        # Tasks that each have their own folder were given their own inputs by the user.
        yield ranks if len(set(folders)) == 1 else None
    finally:
        dist.destroy_process_group()


def _launcher() -> str | None:
    variables = os.environ
    if int(variables.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in variables:
        return "pytorch"
    # The script of `sbatch` is one process, however many tasks its job has.
    is_task = "SLURM_PROCID" in variables and variables.get("ENVIRONMENT") != "BATCH"
    tasks = variables.get("SLURM_STEP_NUM_TASKS", variables.get("SLURM_NTASKS") if is_task else 1)
    return "slurm" if int(tasks or 1) > 1 else None


@contextmanager
def _others_running() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise InputError("another rank has stopped. Run the same command again to go on") from None
