"""Ranks on a CPU. MMEngine sets a CUDA device and passes `device_ids` even where there is none."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from mmhoi.errors import InputError

Wrapper = TypeVar("Wrapper", bound=DistributedDataParallel)

# Each of these wraps what trains in PyTorch's wrapper, which is what `replicate` does.
DATA_PARALLEL = (
    "DistributedDataParallel",
    "MMDistributedDataParallel",
    "MMSeparateDistributedDataParallel",
)
SET_BY_THE_RUNNER = ("module", "device_ids", "output_device")
OPTIONS = set(inspect.signature(DistributedDataParallel).parameters)
# PyTorch renamed it, and warns of the old name.
SYNC_BUFFERS = "forward_sync_buffers" if "forward_sync_buffers" in OPTIONS else "broadcast_buffers"


@contextmanager
def backend_for_this_machine(env_cfg: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the settings for `Runner.setup_env`: as given on GPUs, and with gloo without."""
    if torch.cuda.is_available():
        yield env_cfg
        return
    with patch("torch.cuda.set_device"):
        yield {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}


def wrapper_options(
    model_wrapper_cfg: Mapping[str, Any] | None, config: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options for `replicate` that a config asks for, or refuse what it cannot do."""
    options = dict(model_wrapper_cfg or {})
    options.pop("_scope_", None)
    kind = options.pop("type", DATA_PARALLEL[0])
    if getattr(kind, "__name__", kind).rpartition(".")[2] not in DATA_PARALLEL:
        raise InputError(f"model_wrapper_cfg.type is {kind}; only {DATA_PARALLEL[0]} can be used")
    known = OPTIONS - set(SET_BY_THE_RUNNER)
    if unknown := sorted(set(options) - known):
        raise InputError(f"model_wrapper_cfg.{unknown[0]} cannot take effect; leave it out")
    if config.get("sync_bn") is not None:
        raise InputError("sync_bn cannot take effect on this model or device; leave it out")
    return {"find_unused_parameters": config.get("find_unused_parameters", False), **options}


def replicate(module: nn.Module, wrapper: type[Wrapper], **options: Any) -> Wrapper:
    """Wrap a module for data-parallel training on this rank's device."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_available() else None
    defaults = {} if "broadcast_buffers" in options else {SYNC_BUFFERS: False}
    return wrapper(module=module, device_ids=devices, **{**defaults, **options})
