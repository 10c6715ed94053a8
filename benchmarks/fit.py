"""Fit a full-size model to the few real photographs present. A fit shows learning, not accuracy."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks import data_root
from benchmarks.full_size import quiet_runner
from mmhoi.datasets.formats import read_annotations, write_annotations
from mmhoi.structures.pairs import merge_pairs

MOST_IMAGES, MOST_PAIRS = 48, 4
NO_AUGMENTATION = [{"type": name} for name in ("LoadImage", "ResizeLongSide", "PackHOIInputs")]
EVERY_NEGATIVE = {"model.head.negatives_per_positive": None}
FREQUENCY: dict[str, Any] = {
    "model.head": {"_delete_": True, "type": "FrequencyHead"},
    "model.backbone": None,
    "model.loss_hooks": [],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--amp", action="store_true")


def run(args: argparse.Namespace) -> dict[str, Any]:
    hico = data_root() / "hico_20160224_det"
    present = read_annotations(hico / "anno_bbox.mat", only_images_in=hico / "images")
    pair_counts = np.diff(merge_pairs(present).starts)
    chosen = present.select(
        np.flatnonzero((pair_counts > 0) & (pair_counts <= MOST_PAIRS))[:MOST_IMAGES]
    )
    with TemporaryDirectory() as name:
        write_annotations(chosen, Path(name, "fit.json"))
        options = {
            "data": {
                "ann_file": str(Path(name, "fit.json")),
                "split": None,
                "pipeline": NO_AUGMENTATION,
            },
            "model.backbone.frozen": True,
            "train_cfg": {"max_epochs": args.epochs, "val_interval": args.epochs},
            "train_dataloader": {"batch_size": 2, "num_workers": 0},
            # A few hundred steps are too few for the paper's SGD and sampled negatives.
            "optim_wrapper.optimizer": {"_delete_": True, "type": "AdamW", "lr": 2e-4},
            "optim_wrapper.type": "AmpOptimWrapper" if args.amp else "OptimWrapper",
            "param_scheduler": [{"type": "CosineAnnealingLR", "by_epoch": False}],
            "default_hooks.checkpoint": None,
            "custom_hooks": [],
        }
        config = "detr/cadg_jsd_detr_r50.py"
        runner = quiet_runner(config, Path(name), **options, **EVERY_NEGATIVE)
        runner.train()
        return {
            "cadg_jsd": _top_verb_is_true(runner),
            "frequency": _top_verb_is_true(
                quiet_runner(config, Path(name), **options, **FREQUENCY)
            ),
            "photographs": len(chosen),
            "pairs": len(merge_pairs(chosen)),
        }


@torch.no_grad()
def _top_verb_is_true(runner: Any) -> float:
    model, right = runner.model.eval(), []
    for data in runner.val_dataloader:
        inputs = model.data_preprocessor(data)
        best = model.network.head.scores(model(**inputs)).argmax(dim=1, keepdim=True)
        right.append(inputs["batch"].positive.gather(1, best))
    return 100 * torch.cat(right).float().mean().item()
