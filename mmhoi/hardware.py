"""The threads and the device that this process may use. PyTorch and ONNX Runtime both ask here."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from mmhoi.errors import InputError
from mmhoi.notices import notify

PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_threads() -> int:
    """Return how many threads may compute at once.

    That is ``OMP_NUM_THREADS`` if it is set, and else the CPUs that this process may run on, within
    its container's CPU quota.
    """
    if asked := asked_threads():
        return asked
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cpus or 1, *_cpu_quotas()])


def asked_threads() -> int:
    """Return ``OMP_NUM_THREADS``, or 0 if it is not set."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


def choose_device(
    asked: str | None,
    default: str,
    problem_with: Callable[[str], str | None],
    may_use_cpu: bool = True,
) -> str:
    """Return the device to compute on. The CPU never takes a GPU's place in silence.

    Args:
        asked: The user's choice. It is an error if this does not work.
        default: The GPU that the machine seems to have, or ``cpu``.
        problem_with: Returns why a device does not work, or None if it does.
        may_use_cpu: Whether a default that does not work gives a notice, and not an error.
    """
    device = str(asked or default)
    problem = None if device == "cpu" else problem_with(device)
    if problem is None:
        return device
    if asked:
        raise InputError(f"cannot use the device {device!r}: {problem}")
    if not may_use_cpu:
        raise InputError(
            f"this machine's GPU cannot be used: {problem}. To run on the CPU, pass --device cpu"
        )
    notify(f"Running on the CPU, as the GPU cannot be used: {problem}")
    return "cpu"


def _cpu_quotas() -> Iterator[int]:
    """Yield the quota, in whole CPUs, of this process's control group and of each above it."""
    for line in _words(OWN_CGROUPS):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for name in (own, *own.parents):
            if controllers:  # Version 1 of control groups.
                folder = CGROUP_ROOT / "cpu" / name
                limit = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            else:
                limit = _words(CGROUP_ROOT / name / "cpu.max")
            if len(limit) == 2 and limit[0].isdecimal():  # No limit is "max" or -1.
                yield math.ceil(int(limit[0]) / int(limit[1]))


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []
