"""Rates and schedules.

On resuming, MMEngine restores a schedule's old `end`, so a longer run stops decaying. In scaling
rates to the batch, it overlooks gradient accumulation.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import print_log
from mmengine.optim import OptimWrapper, _ParamScheduler

from mmhoi.compat.param_groups import regrouped
from mmhoi.errors import InputError


def scale_rates(wrappers: Sequence[OptimWrapper], batch: int, settings: Mapping[str, Any]) -> None:
    """Apply ``auto_scale_lr`` for a step of ``batch`` images, over all ranks and iterations."""
    if "base_batch_size" not in settings:
        raise InputError("scaling the rates needs auto_scale_lr.base_batch_size")
    ratio = batch / settings["base_batch_size"]
    print_log(f"Scaling the rates by {ratio:g}, for {batch} images a step", "current")
    for wrapper in wrappers:
        for group in wrapper.param_groups:
            group["lr"] *= ratio


def resume_optimizer(
    wrapper: OptimWrapper,
    schedulers: Sequence[_ParamScheduler],
    saved: dict[str, Any],
    saved_schedulers: Sequence[dict[str, Any]],
    epoch: int,
    iteration: int,
) -> None:
    """Restore an optimizer's moments, and bring today's schedules to where the run stood."""
    fresh = wrapper.state_dict()
    saved = regrouped(saved, fresh["param_groups"])
    if _members(saved) != _members(fresh):
        raise InputError(
            "cannot resume, as the optimizer's groups of weights differ from the checkpoint's "
            "(optim_wrapper.paramwise_cfg); start a new run from it with load_from"
        )
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        # A schedule that follows validation scores cannot be replayed.
        if len(schedulers) != len(saved_schedulers) or _first_rates(saved) != _first_rates(fresh):
            raise InputError(
                "cannot resume with another rate or schedule, as this one follows the validation "
                "scores; start a new run from the checkpoint with load_from"
            )
        wrapper.load_state_dict(saved)
        for scheduler, state in zip(schedulers, saved_schedulers, strict=True):
            scheduler.load_state_dict({**state, "end": scheduler.end})
        return
    _replay(schedulers, epoch, iteration)
    settings = [dict(group) for group in wrapper.param_groups]
    wrapper.load_state_dict(saved)
    for group, setting in zip(wrapper.param_groups, settings, strict=True):
        group.update(setting)


def _members(state: dict[str, Any]) -> list[list[int]]:
    return [group.get("positions", group["params"]) for group in state["param_groups"]]


def _first_rates(state: dict[str, Any]) -> list[float | None]:
    return [group.get("initial_lr") for group in state["param_groups"]]


def _replay(schedulers: Sequence[_ParamScheduler], epoch: int, iteration: int) -> None:
    per_epoch = max(iteration // max(epoch, 1), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for done in range(1, iteration + 1):
            epoch_ends = done % per_epoch == 0 and done // per_epoch <= epoch
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if epoch_ends or not scheduler.by_epoch:
                    scheduler.step()
