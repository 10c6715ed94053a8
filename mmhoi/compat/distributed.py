"""Ranks on a CPU. MMEngine sets a CUDA device and passes `device_ids` even where there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

Wrapper = TypeVar("Wrapper", bound=DistributedDataParallel)


@contextmanager
def backend_for_this_machine(env_cfg: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the settings for `Runner.setup_env`: as given on GPUs, and with gloo without."""
    if torch.cuda.is_available():
        yield env_cfg
        return
    with patch("torch.cuda.set_device"):
        yield {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}


def replicate(module: nn.Module, wrapper: type[Wrapper], **options: Any) -> Wrapper:
    """Wrap a module for data-parallel training on this rank's device."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_available() else None
    return wrapper(module=module, device_ids=devices, broadcast_buffers=False, **options)
