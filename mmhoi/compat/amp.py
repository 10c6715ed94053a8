"""Mixed precision on any device, in which a step that overflows changes no state.

MMEngine's `AmpOptimWrapper` refuses a CPU, and lets an overflow corrupt batch-norm statistics and
fused SGD's momentum.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.optim.optimizer import amp_optimizer_wrapper
from torch import Tensor, nn

from mmhoi.config_files import Config, MutableConfig
from mmhoi.errors import InputError

STOCK_AMP_TYPES = ("AmpOptimWrapper", "mmengine.AmpOptimWrapper", AmpOptimWrapper)


class SafeAmpOptimWrapper(AmpOptimWrapper):
    """Without a ``dtype``, it uses float16 on a GPU and bfloat16 on a CPU.

    Attributes:
        overflowed: 1 if the latest step was skipped, and else 0.
    """

    overflowed: Tensor

    def __init__(self, optimizer: torch.optim.Optimizer, **settings: object) -> None:
        if isinstance(optimizer, torch.optim.SGD) and optimizer.defaults.get("fused"):
            # If the first step is skipped, its momentum stays uninitialised memory.
            raise InputError("mixed precision cannot be used with SGD's fused=True; leave that out")
        loss_scale = settings.get("loss_scale")
        if isinstance(loss_scale, int):
            settings["loss_scale"] = float(loss_scale)
        self.device_type = optimizer.param_groups[0]["params"][0].device.type
        scaler = partial(torch.amp.GradScaler, self.device_type)
        with patch.multiple(
            amp_optimizer_wrapper, is_cuda_available=lambda: True, GradScaler=scaler
        ):
            super().__init__(optimizer=optimizer, **settings)
        # Each batch-norm buffer, with a copy of its value before this step.
        self._statistics: list[tuple[Tensor, Tensor]] = []

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        if not self._statistics:  # With gradient accumulation, keep the first iteration's copies.
            self._statistics = [(buffer, buffer.clone()) for buffer in _running_statistics(model)]
        autocast = torch.autocast(self.device_type, self.cast_dtype)
        with OptimWrapper.optim_context(self, model), autocast:
            yield

    def step(self, **kwargs: object) -> None:
        self.loss_scaler.unscale_(self.optimizer)
        found_inf = self.loss_scaler._found_inf_per_device(self.optimizer)
        self.overflowed = torch.stack(list(found_inf.values())).max()
        if self.clip_grad_kwargs:
            self._clip_grad()
        self.loss_scaler.step(self.optimizer, **kwargs)
        self.loss_scaler.update(self._scale_update_param)
        for buffer, before in self._statistics:
            buffer.copy_(torch.where(self.overflowed > 0, before, buffer))
        self._statistics = []


def with_safe_amp(config: Config) -> MutableConfig:
    """Return an optimizer wrapper's config, with our mixed precision in place of MMEngine's."""
    is_amp = config.get("type") in STOCK_AMP_TYPES
    return {**config, "type": SafeAmpOptimWrapper} if is_amp else dict(config)


def _running_statistics(model: nn.Module) -> Iterator[Tensor]:
    for module in model.modules():
        if module.training and getattr(module, "track_running_stats", False):
            yield from module.buffers(recurse=False)
