"""A shipped config, with random weights, on made-up photographs of HICO-DET's kind."""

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
PAIRS = len(PEOPLE)  # Each has one of the things; two pairs are HICO-DET's usual number.
IMAGES = 64


def quiet_runner(name: str, folder: Path, **options: Any) -> Any:
    """Return the runner of a shipped config, with settings overridden by their dotted keys."""
    cfg = Config.fromfile(config_path(name))
    cfg.merge_from_dict({"work_dir": str(folder), "log_level": "ERROR", **copy.deepcopy(options)})
    return RUNNERS.build(cfg)


def full_size_runner(name: str, folder: Path, amp: bool = False) -> Any:
    """Return a runner that trains without end, and neither validates nor saves."""
    _write_data(folder)
    options: dict[str, object] = {
        "data": {"data_root": str(folder), "ann_file": "a.json", "image_dir": "", "split": None},
        "data.subset": None,
        "default_hooks.checkpoint": None,
        "optim_wrapper.optimizer.lr": 1e-6,  # Random weights would soon overflow.
        "optim_wrapper.type": "AmpOptimWrapper" if amp else "OptimWrapper",
        "train_cfg.max_iters": 10**9,
        "custom_hooks": [],
        **dict.fromkeys(["val_dataloader", "val_cfg", "val_evaluator"]),
    }
    if "pretrained" in Config.fromfile(config_path(name)).model:  # QPIC.
        options |= {"model.pretrained": None, "model.detr.backbone.init_cfg": None}
    else:
        options["model.detector_classes"] = COCO_OBJECTS
    return quiet_runner(name, folder, **options)


def training_iteration(name: str, folder: Path) -> tuple[Any, Callable[[], None]]:
    """Return a runner, and a function that loads a batch and runs the loop's whole iteration."""
    runner = full_size_runner(name, folder)
    loop = runner.train_loop
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
    for stage in ("before_run", "before_train", "before_train_epoch"):
        runner.call_hook(stage)
    runner.model.train()
    batches = iter(loop.dataloader)
    return runner, lambda: loop.run_iter(next(batches))


def _write_data(folder: Path) -> None:
    random, images, boxes = np.random.default_rng(0), range(IMAGES), (*PEOPLE, *THINGS)
    for image in images:
        blotches = random.integers(0, 256, (120, 160, 3), np.uint8)
        cv2.imwrite(str(folder / f"{image}.jpg"), cv2.resize(blotches, (640, 480)))
    data = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in images],
        "categories": [{"id": n, "name": name} for n, name in enumerate(COCO_OBJECTS)],
        "verbs": [{"id": n, "name": f"verb {n}"} for n in range(VERBS)],
        "annotations": [
            {"id": len(boxes) * image + n, "image_id": image, "category_id": label, "bbox": box}
            for image in images
            for n, (box, label) in enumerate(zip(boxes, (0, 0, 1, 17), strict=True))
        ],
        "interactions": [
            {"subject_id": first + n, "object_id": first + PAIRS + n, "verb_id": verb}
            for first in range(0, len(boxes) * IMAGES, len(boxes))
            for n in range(PAIRS)
            for verb in (0, 1 + n)
        ],
    }
    (folder / "a.json").write_text(json.dumps(data), encoding="utf-8")
