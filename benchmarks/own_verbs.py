"""`custom/from_default.py` on V-COCO photographs, whose roles stand for a user's own verbs."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import data_root
from benchmarks.full_size import quiet_runner
from benchmarks.photographs import FOLDER, Photographs, add_part_argument
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.inference.loading import load_checkpoint
from mmhoi.models import HOIDetector
from mmhoi.structures.annotations import Annotations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_part_argument(parser)
    parser.add_argument("--few", type=int, default=40, metavar="N", help="photographs of a draw")
    parser.add_argument("--draws", type=int, default=3)


def run(args: argparse.Namespace) -> dict[str, float]:
    """All photographs come first, so that with an empty cache that time includes the features."""
    train = read_annotations(data_root() / FOLDER / "train.json")
    photographs = Photographs(args.part)
    began = time.perf_counter()
    models = {"all": _trained(train)}
    result = {"all/minutes": (time.perf_counter() - began) / 60}
    for draw in range(args.draws):
        rows = np.random.default_rng(draw).choice(len(train), args.few, replace=False)
        models[f"few_{draw}"] = _trained(train.select(np.sort(rows)))
    # Where training starts: the default model, asked for the roles by their own names.
    start = _trained(train, **{"optim_wrapper.optimizer.lr": 0, "train_cfg.max_iters": 1})
    models["default"] = load_checkpoint("default", None)
    control = photographs.figures(start)["map"]
    result["start/map"] = control[0]
    for name, model in models.items():
        own = photographs.figures(model)["map"]
        result |= {f"{name}/map": own[0], f"{name}/gain": own[0] - control[0]}
        result[f"{name}/gain_error"] = (own - control)[1:].std()
    return result


def _trained(train: Annotations, **options: float) -> HOIDetector:
    """Train as the guide does. There is one checkpoint to choose from, so nothing validates."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_annotations(train, folder / "train.json")
        images = data_root().absolute() / FOLDER / "images"
        settings = {
            "data.ann_file": str(folder / "train.json"),
            "data.image_dir": str(images),
            "data.split": None,
            "default_hooks.checkpoint.save_best": None,
            **dict.fromkeys(["val_dataloader", "val_cfg", "val_evaluator"]),
        }
        quiet_runner("custom/from_default.py", folder / "run", **settings, **options).train()
        return load_checkpoint(folder / "run" / "last_checkpoint", None)
