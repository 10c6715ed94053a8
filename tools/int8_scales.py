#!/usr/bin/env python
"""Measure the scales with which the default model's networks run in int8, and write them.

The shipped ones are of 30 photographs from V-COCO's `trainval`.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from mmhoi.apis import HOIInferencer
from mmhoi.perception.int8.linear import linear_scales
from mmhoi.perception.int8.resnet import blocks_of
from mmhoi.perception.int8.rounding import scales_file
from mmhoi.perception.layers import FrozenLinear

HEADROOM = 1.25  # Over an image's usual largest value. Clipping costs more than coarse steps.


class Statistics:
    """Each channel's mean, mean square and largest value, for each time that a tensor was made."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Tensor]] = defaultdict(list)

    def __getitem__(self, name: str) -> Tensor:
        return torch.stack(self.rows[name], dim=1)

    def of_input(self, name: str, layer: nn.Module, channels: int) -> None:
        layer.register_forward_pre_hook(lambda _, inputs: self._add(name, inputs[0], channels))

    def of_output(self, name: str, layer: nn.Module, channels: int) -> None:
        layer.register_forward_hook(lambda _, __, output: self._add(name, output, channels))

    def _add(self, name: str, tensor: Tensor, channels: int) -> None:
        values = tensor.movedim(channels, 0).flatten(1)
        each = values.mean(dim=1), values.square().mean(dim=1), values.abs().amax(dim=1)
        self.rows[name].append(torch.stack(each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path, help="a few dozen photographs of people")
    images = parser.parse_args().images
    inferencer = HOIInferencer(device="cpu", precision="float32")
    model: Any = inferencer.model
    detr = model.detector.loaded.model
    statistics = Statistics()
    modules = model.encoder.tower.layers.named_modules(prefix="layers")
    linears = {name: layer for name, layer in modules if isinstance(layer, FrozenLinear)}
    for name, layer in linears.items():
        statistics.of_input(name, layer, channels=2)
    readers = watch_resnet(detr, statistics)
    inferencer(images, progress=True)
    of_encoder = {
        name: linear_scales(statistics[name][:2].mean(dim=1), layer.weight, name.split(".")[-1])
        for name, layer in linears.items()
    }
    save_file(
        {name: one.half() for name, one in of_encoder.items()}, scales_file(model.encoder.source)
    )
    save_file(resnet_scales(readers, statistics), scales_file(model.detector.checkpoint))


def watch_resnet(detr: Any, statistics: Statistics) -> dict[str, list[nn.Conv2d]]:
    """Return the convolutions that read each map."""
    readers = defaultdict(list)
    statistics.of_output("layer1", detr.backbone.layer1, channels=1)
    block: Any
    for source, name, block in blocks_of(detr.backbone):
        readers[source].append(block.conv1)
        for part, reader in ((f"{name}.conv1", block.conv2), (f"{name}.conv2", block.conv3)):
            readers[part].append(reader)
            statistics.of_input(part, reader, channels=1)
        if block.downsample:
            readers[source].append(block.downsample[0])
            readers[f"{name}.downsample"] = []
            statistics.of_output(f"{name}.downsample", block.downsample, channels=1)
        statistics.of_output(name, block, channels=1)
    readers[name].append(detr.neck.convs[0].conv)
    return readers


def resnet_scales(readers: dict[str, list[nn.Conv2d]], statistics: Statistics) -> dict[str, Tensor]:
    """A channel's step is large where its values are large, and where its weights are small."""
    added_together = defaultdict(list)
    for name in readers:
        added_together[name if "conv" in name else name.split(".")[0]].append(name)
    scales = {}
    for names in added_together.values():
        ranges = torch.stack([statistics[name][2].mean(dim=0) for name in names]).amax(dim=0)
        weights = torch.cat(
            [_shares(conv.weight) for name in names for conv in readers[name]], dim=1
        )
        shape = (_floored(ranges) / _floored(weights.square().mean(dim=1).sqrt())).sqrt()
        for name in names:
            means, _, largest = statistics[name]
            room = 127 if name.endswith("downsample") else 255
            steps = shape * HEADROOM * (largest / shape).amax(dim=1).mean() / room
            scales[name] = torch.stack([steps, means.mean(dim=0)])
    return scales


def _shares(weight: Tensor) -> Tensor:
    """Return each input channel's weights, as shares of their output channel's largest."""
    largest = weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)
    return (weight / largest).transpose(0, 1).flatten(1)


def _floored(values: Tensor) -> Tensor:
    """A channel that hardly fired in these images may in others."""
    return values.clamp(min=max(float(values.median()) / 10, 1e-6))


if __name__ == "__main__":
    main()
