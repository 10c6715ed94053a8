"""A full-size iteration at 2 pairs, loading included, over the backbone and the RoI blocks."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.dataset import pseudo_collate

from benchmarks.full_size import training_iteration
from benchmarks.timing import DEVICE, median_seconds
from mmhoi.models.geometry import union_boxes


def run(args: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        runner, iteration = training_iteration("baseline_r50.py", Path(folder))
        network = runner.model.network
        data = runner.model.data_preprocessor(pseudo_collate([runner.train_dataloader.dataset[0]]))
        batch = data["batch"]
        boxes = {
            network.head.union: union_boxes(*batch.boxes[batch.pairs].unbind(dim=1)),
            network.head.human: batch.boxes[batch.subjects[0]],
        }

        def core() -> None:
            maps = network.backbone(data["inputs"])
            images = torch.zeros(len(batch.pairs), dtype=torch.long, device=DEVICE)
            pooled = [branch.pool(maps, own, images[: len(own)]) for branch, own in boxes.items()]
            torch.cat([rows.flatten() for rows in pooled]).sum().backward()
            network.zero_grad()

        whole, unavoidable = median_seconds(iteration, core, repeats=25)
    return {
        "ratio": whole / unavoidable,
        "iteration_seconds": whole,
        "backbone_and_blocks_seconds": unavoidable,
        "images_per_second": 1 / whole,
        "device": str(DEVICE),
    }
