"""A shipped Table 3 config, with random weights, on one made-up photograph with four pairs."""

import copy
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.config import Config

from mmhoi import config_path
from mmhoi.registry import RUNNERS
from mmhoi.structures.coco import COCO_OBJECTS

VERBS = 117
PEOPLE = ([40, 60, 150, 380], [330, 40, 170, 400])
THINGS = ([120, 250, 260, 200], [450, 200, 160, 140])


def quiet_runner(name: str, folder: Path, **options: Any) -> Any:
    """Return the runner of a shipped config, with settings overridden by their dotted keys."""
    cfg = Config.fromfile(config_path(name))
    cfg.merge_from_dict({"work_dir": str(folder), "log_level": "ERROR", **copy.deepcopy(options)})
    return RUNNERS.build(cfg)


def training_iteration(name: str, folder: Path) -> tuple[Any, Callable[[], None]]:
    """Return a runner, and a function that loads a batch and runs the loop's whole iteration."""
    _write_data(folder)
    options = {
        "data": {"data_root": str(folder), "ann_file": "a.json", "image_dir": "", "split": None},
        "model.detector_classes": COCO_OBJECTS,
        "default_hooks.checkpoint": None,
        "optim_wrapper.optimizer.lr": 1e-6,  # Random weights would soon overflow.
    }
    runner = quiet_runner(name, folder, **options)
    loop = runner.train_loop
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
    for stage in ("before_run", "before_train", "before_train_epoch"):
        runner.call_hook(stage)
    runner.model.train()
    batches = iter(loop.dataloader)
    return runner, lambda: loop.run_iter(next(batches))


def _write_data(folder: Path) -> None:
    blotches = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    cv2.imwrite(str(folder / "a.jpg"), cv2.resize(blotches, (640, 480)))
    boxes = zip((*PEOPLE, *THINGS), (0, 0, 1, 17), strict=True)
    data = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 640, "height": 480}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(COCO_OBJECTS)],
        "verbs": [{"id": n, "name": f"verb {n}"} for n in range(VERBS)],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": label, "bbox": box}
            for n, (box, label) in enumerate(boxes)
        ],
        "interactions": [
            {"subject_id": subject, "object_id": thing, "verb_id": verb}
            for subject in (0, 1)
            for thing in (2, 3)
            for verb in (0, thing)
        ],
    }
    (folder / "a.json").write_text(json.dumps(data), encoding="utf-8")
