"""A VS-GAT training step on 32 graphs of 16 nodes against the per-edge form, dropout off."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.graphs import VOCABULARY, graph_batch, random_instances
from benchmarks.timing import DEVICE, median_seconds
from benchmarks.twins import PerEdgeVSGAT
from mmhoi.models.heads import VSGATHead
from mmhoi.models.losses import verb_loss


def run(args: argparse.Namespace) -> dict[str, Any]:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    batch = graph_batch([random_instances(16, random) for _ in range(32)], random).to(DEVICE)
    head = VSGATHead(VOCABULARY, torch.randn(80, 300), feature_channels=1024, dropout=0).to(DEVICE)
    twin = PerEdgeVSGAT(head).to(DEVICE)

    def training_step(model: nn.Module, logits: Callable[[], Tensor]) -> Callable[[], None]:
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)

        def step() -> None:
            verb_loss(logits(), batch.positive, ~batch.ignored).backward()
            optimizer.step()
            optimizer.zero_grad()

        return step

    ours, per_edge = median_seconds(
        training_step(head, lambda: head(None, batch).logits["verb"]),
        training_step(twin, lambda: twin(batch)),
        repeats=15,
    )
    return {
        "ratio": per_edge / ours,
        "seconds": ours,
        "per_edge_seconds": per_edge,
        "pairs": len(batch.pairs),
        "parameters": sum(parameter.numel() for parameter in head.parameters()),
        "device": str(DEVICE),
    }
