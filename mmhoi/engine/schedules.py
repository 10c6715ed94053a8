"""Fitting learning rates and their schedules to the batch size and the number of ranks."""

from collections.abc import Sequence

import numpy as np
from mmengine.logging import print_log
from mmengine.optim import OptimWrapper

from mmhoi.config_files import Config, MutableConfig
from mmhoi.engine.train_loop import HOITrainLoop
from mmhoi.errors import InputError

# The scheduler settings that count steps.
STEP_KEYS = ("begin", "end", "step_size", "milestones", "T_max", "periods", "total_steps")


def in_iterations(scheduler: Config, loop: HOITrainLoop) -> MutableConfig:
    """Convert a scheduler's config from images (``by_images=True``) or epochs to iterations.

    Unless it has an ``end``, it ends with the run.
    """
    scheduler = dict(scheduler)
    if scheduler["type"].startswith("ReduceOnPlateau"):  # It counts validations.
        return {"end": loop.planned_iters, **scheduler}
    by_images = scheduler.pop("by_images", False)
    if by_images or scheduler.get("by_epoch", True):
        images_per_unit = 1 if by_images else loop.epoch_images
        for key in STEP_KEYS:
            if scheduler.get(key) is not None:
                steps = np.ceil(np.multiply(scheduler[key], images_per_unit) / loop.global_batch)
                scheduler[key] = steps.astype(int).tolist()
        if "Exponential" in scheduler["type"]:  # Its factor is now applied at every iteration.
            scheduler["gamma"] **= loop.global_batch / images_per_unit
    scheduler.pop("convert_to_iter_based", None)
    return {"end": loop.planned_iters, **scheduler, "by_epoch": False}


def scale_rates(wrappers: Sequence[OptimWrapper], batch: int, settings: Config) -> None:
    """Apply ``auto_scale_lr`` for a step of ``batch`` images, over all ranks and iterations."""
    if "base_batch_size" not in settings:
        raise InputError("scaling the rates needs auto_scale_lr.base_batch_size")
    ratio = batch / settings["base_batch_size"]
    print_log(f"Scaling the rates by {ratio:g}, for {batch} images a step", "current")
    for wrapper in wrappers:
        for group in wrapper.param_groups:
            group["lr"] *= ratio
