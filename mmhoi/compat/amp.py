"""Mixed precision on a CPU, which MMEngine's `AmpOptimWrapper` refuses."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from torch import nn


class CpuAmpOptimWrapper(OptimWrapper):
    """Runs the forward pass in bfloat16, whose range needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def amp_for_this_machine(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return an optimizer wrapper's config, in a form that this machine can build."""
    if config.get("type") != "AmpOptimWrapper" or torch.cuda.is_available():
        return dict(config)
    kept = {key: value for key, value in config.items() if key not in ("loss_scale", "dtype")}
    return {**kept, "type": CpuAmpOptimWrapper}
