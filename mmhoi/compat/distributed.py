"""Distributed training on CPUs.

MMEngine sets a CUDA device and passes `device_ids` even on a machine without a GPU.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from mmengine.device import get_device
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from mmhoi.config_files import Config, MutableConfig
from mmhoi.errors import InputError

Wrapper = TypeVar("Wrapper", bound=DistributedDataParallel)

# The wrapper types for which `replicate` is a drop-in replacement.
DDP_TYPES = (
    "DistributedDataParallel",
    "MMDistributedDataParallel",
    "MMSeparateDistributedDataParallel",
)
SET_BY_THE_RUNNER = ("module", "device_ids", "output_device")
DDP_OPTIONS = set(inspect.signature(DistributedDataParallel).parameters)
# PyTorch renamed it, and warns of the old name.
SYNC_BUFFERS = (
    "forward_sync_buffers" if "forward_sync_buffers" in DDP_OPTIONS else "broadcast_buffers"
)


@contextmanager
def backend_for_this_machine(env_cfg: Config) -> Iterator[Config]:
    """Yield the settings for `Runner.setup_env`: unchanged with a GPU, else with gloo."""
    if get_device() == "cuda":
        yield env_cfg
        return
    with patch("torch.cuda.set_device"):
        yield {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}


def wrapper_options(model_wrapper_cfg: Config | None, config: Config) -> MutableConfig:
    """Return a config's options for `replicate`, and refuse any that would be ignored."""
    options = dict(model_wrapper_cfg or {})
    options.pop("_scope_", None)
    wrapper_type = options.pop("type", DDP_TYPES[0])
    class_name = getattr(wrapper_type, "__name__", wrapper_type).rpartition(".")[2]
    if class_name not in DDP_TYPES:
        raise InputError(
            f"model_wrapper_cfg.type is {wrapper_type}; only {DDP_TYPES[0]} can be used"
        )
    known = DDP_OPTIONS - set(SET_BY_THE_RUNNER)
    if unknown := sorted(set(options) - known):
        raise InputError(f"model_wrapper_cfg.{unknown[0]} cannot take effect; leave it out")
    if config.get("sync_bn") is not None:
        raise InputError("sync_bn cannot take effect on this model or device; leave it out")
    return {"find_unused_parameters": config.get("find_unused_parameters", False), **options}


def replicate(module: nn.Module, wrapper: type[Wrapper], **options: Any) -> Wrapper:
    """Wrap a module for data-parallel training on this rank's device."""
    devices = [torch.cuda.current_device()] if get_device() == "cuda" else None
    defaults = {} if "broadcast_buffers" in options else {SYNC_BUFFERS: False}
    return wrapper(module=module, device_ids=devices, **{**defaults, **options})
