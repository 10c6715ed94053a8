"""Schedules written in images or epochs, so that they fit any batch and any number of ranks."""

from typing import Any

import numpy as np

from mmhoi.engine.train_loop import HOITrainLoop

# The scheduler settings that count steps.
STEP_KEYS = ("begin", "end", "step_size", "milestones", "T_max", "periods", "total_steps")


def in_iterations(scheduler: dict[str, Any], loop: HOITrainLoop) -> dict[str, Any]:
    """Convert a scheduler's config from images (``by_images=True``) or epochs, and set its end."""
    scheduler = dict(scheduler)
    if scheduler["type"].startswith("ReduceOnPlateau"):  # It counts validations.
        return {"end": loop.planned_iters, **scheduler}
    by_images = scheduler.pop("by_images", False)
    if by_images or scheduler.get("by_epoch", True):
        unit = 1 if by_images else loop.epoch_images
        for key in (key for key in STEP_KEYS if scheduler.get(key) is not None):
            steps = np.ceil(np.multiply(scheduler[key], unit) / loop.global_batch)
            scheduler[key] = steps.astype(int).tolist()
        if "Exponential" in scheduler["type"]:  # Its factor is now applied at every iteration.
            scheduler["gamma"] **= loop.global_batch / unit
    scheduler.pop("convert_to_iter_based", None)
    return {"end": loop.planned_iters, **scheduler, "by_epoch": False}
