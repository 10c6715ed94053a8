"""Schedules on resuming. MMEngine restores their old `end`, so a longer run stops decaying."""

import warnings
from collections.abc import Sequence
from typing import Any

from mmengine.optim import OptimWrapper, _ParamScheduler


def resume_optimizer(
    wrapper: OptimWrapper,
    schedulers: Sequence[_ParamScheduler],
    saved: dict[str, Any],
    saved_schedulers: Sequence[dict[str, Any]],
    epoch: int,
    iteration: int,
) -> None:
    """Restore an optimizer's moments, and bring today's schedules to where the run stood."""
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        # A schedule that follows validation scores cannot be replayed.
        wrapper.load_state_dict(saved)
        for scheduler, state in zip(schedulers, saved_schedulers, strict=True):
            scheduler.load_state_dict({**state, "end": scheduler.end})
        return
    _replay(schedulers, epoch, iteration)
    settings = [dict(group) for group in wrapper.param_groups]
    wrapper.load_state_dict(saved)
    for group, setting in zip(wrapper.param_groups, settings, strict=True):
        group.update(setting)


def _replay(schedulers: Sequence[_ParamScheduler], epoch: int, iteration: int) -> None:
    per_epoch = max(iteration // max(epoch, 1), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for done in range(1, iteration + 1):
            epoch_ends = done % per_epoch == 0 and done // per_epoch <= epoch
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if epoch_ends or not scheduler.by_epoch:
                    scheduler.step()
