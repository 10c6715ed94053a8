"""PyTorch's device and threads.

MMEngine picks Apple's `mps`, on which its own `InstanceData` cannot be indexed, and picks the CPU
in silence where a GPU's driver is too old. PyTorch starts a thread for each core of the host,
whatever a container's quota is.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import TypeVar, Union

import mmengine.device.utils
import torch
from mmengine.device import get_device
from mmengine.structures import instance_data
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.hardware import asked_threads, choose_device, usable_threads

Result = TypeVar("Result")

_THREAD_COUNT = Lock()


def set_up_torch(asked: str | None, may_use_cpu: bool = True) -> str:
    """Fit PyTorch's threads to this process, and return the device of `choose_device`."""
    if not asked_threads():  # PyTorch heeds that itself.
        torch.set_num_threads(min(torch.get_num_threads(), usable_threads()))
    device = choose_device(asked, _default_device(), _problem_with, may_use_cpu)
    if torch.device(device).type not in ("cpu", "cuda"):
        _accept_indices_of_any_device()
    return device


def use_threads_here(count: int) -> None:
    """Limit PyTorch's threads for the calling thread alone."""
    with _THREAD_COUNT:  # A thread's first call reads the limit of threads to come.
        own = torch.get_num_threads()
    _set_threads_here(min(count, own))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Leave the other cores to other work, for which PyTorch's threads would wait in a spin."""
    before = torch.get_num_threads()
    _set_threads_here(1)
    try:
        yield
    finally:
        _set_threads_here(before)


def _set_threads_here(count: int) -> None:
    """`torch.set_num_threads` also sets the limit of threads to come, so that is put back."""
    with _THREAD_COUNT:
        usual = _in_new_thread(torch.get_num_threads)
        torch.set_num_threads(count)
        _in_new_thread(partial(torch.set_num_threads, usual))


def _in_new_thread(call: Callable[[], Result]) -> Result:
    with ThreadPoolExecutor(1) as passing:
        return passing.submit(call).result()


def set_up_runner(asked: str | None, distributed: bool) -> None:
    """Choose the device on which MMEngine trains and tests."""
    if ":" in str(asked):
        raise InputError(
            f"cannot use the device {asked!r}: name only its kind, and choose among the GPUs with "
            "CUDA_VISIBLE_DEVICES"
        )
    if asked == "mps" and distributed:
        raise InputError("cannot use the device 'mps' with a launcher: it takes only one process")
    mmengine.device.utils.DEVICE = set_up_torch(asked, may_use_cpu=False)


def _default_device() -> str:
    if torch.cuda.device_count():  # It also counts GPUs whose driver is too old for PyTorch.
        return "cuda"
    return "cpu" if get_device() == "mps" else get_device()


def _problem_with(device: str) -> str | None:
    if device == "cuda" and torch.cuda.is_available():
        return None  # A tensor would take memory on the first GPU, before a rank picks its own.
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).splitlines()[0].partition(". ")[0].rstrip(".")
    return None


def _accept_indices_of_any_device() -> None:
    """`InstanceData` tells indices by classes such as `torch.cuda.LongTensor`."""
    instance_data.BoolTypeTensor = Union[_Mask, torch.BoolTensor]  # noqa: UP007
    instance_data.IndexType = Union[instance_data.IndexType, _Mask, _Indices]  # noqa: UP007


class _OfDtype(type):
    dtype: torch.dtype

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype == cls.dtype


class _Mask(metaclass=_OfDtype):
    dtype = torch.bool


class _Indices(metaclass=_OfDtype):
    dtype = torch.int64


def copy_to(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Return a tensor on a device, without waiting for the copy where that is safe."""
    # `mps` would read the tensor after it has been freed, and the host before it has arrived.
    must_wait = torch.device(device).type in ("mps", "cpu")
    return tensor.to(device, non_blocking=not must_wait)
