"""A ResNet's later stages in int8. Rounding in its first moves boxes the most, so that one stays.

Each channel of a map has a step of its own, which the convolutions on both sides take into their
weights. So a map is plain bytes from one layer to the next.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmhoi.perception.int8.rounding import round_weights

STAGES = ("layer2", "layer3", "layer4")
SIGNED_ZERO = 128  # The byte that stands for 0 in a map that follows no ReLU.

Scales = Mapping[str, Tensor]  # By map: (2, C), each channel's step and its mean.


def blocks_of(resnet: nn.Module) -> Iterator[tuple[str, str, nn.Module]]:
    """Yield each of those stages' blocks, with the name of its input and its own."""
    source = "layer1"
    for stage in STAGES:
        for name, block in resnet.get_submodule(stage).named_children():
            yield source, f"{stage}.{name}", block
            source = f"{stage}.{name}"


def use_int8(resnet: Any, scales: Scales) -> None:
    """Replace the blocks of a ResNet whose norms are fused, and of which only the end is read."""
    blocks = list(blocks_of(resnet))
    for source, name, block in blocks:
        stage, number = name.split(".")
        setattr(resnet.get_submodule(stage), number, Int8Block(block, scales, source, name))
    resnet.get_submodule(STAGES[0]).insert(0, ToBytes(scales["layer1"][0]))
    resnet.get_submodule(STAGES[-1]).append(FromBytes(scales[blocks[-1][1]][0]))


class ToBytes(nn.Module):
    """Rounds a map that follows a ReLU."""

    def __init__(self, steps: Tensor) -> None:
        super().__init__()
        self.per_step = 1 / steps[:, None, None]

    def forward(self, values: Tensor) -> Tensor:
        whole = values.float().mul_(self.per_step).add_(0.5).clamp_(max=255)
        return whole.to(torch.int16).to(torch.uint8)


class FromBytes(nn.Module):
    """Gives a map's float32 values."""

    def __init__(self, steps: Tensor) -> None:
        super().__init__()
        self.steps = steps[:, None, None]

    def forward(self, whole: Tensor) -> Tensor:
        return whole * self.steps


class Int8Block(nn.Module):
    """A bottleneck, from bytes to bytes. It overwrites its input."""

    def __init__(self, block: Any, scales: Scales, source: str, name: str) -> None:
        super().__init__()
        first, second, end = (scales[name + part] for part in (".conv1", ".conv2", ""))
        self.reduce = _Conv(block.conv1, scales[source], first)
        self.middle = _Conv(block.conv2, first, second)
        self.expand = _Conv(block.conv3, second, end)
        shortcut = scales[f"{name}.downsample" if block.downsample else source]
        self.downsample = block.downsample and _Conv(block.downsample[0], scales[source], shortcut)
        # The steps of the maps that are added differ by one factor in all channels.
        self.shortcut_step = float((shortcut[0] / end[0]).median())

    def forward(self, whole: Tensor) -> Tensor:
        inner = self.middle(self.reduce(whole))
        if self.downsample is None:
            return self.expand.added_to(whole, self.shortcut_step, 0, inner)
        shortcut = self.downsample(whole, has_relu=False)
        return self.expand.added_to(shortcut, self.shortcut_step, SIGNED_ZERO, inner)


class _Conv:
    def __init__(self, layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> None:
        assert layer.bias is not None
        input_steps, input_means = inputs
        exact = (layer.weight * input_steps[:, None, None]).contiguous()
        usual = (input_means / input_steps).repeat_interleave(exact[0, 0].numel())
        exact_means = exact.flatten(1) @ usual
        whole, steps = round_weights(exact)
        # What follows a ReLU is never negative, so the weights' errors would add up to a shift.
        errors = whole.flatten(1).float() @ usual * steps - exact_means
        self.bias = (layer.bias - errors) / outputs[0]
        steps = steps / outputs[0]
        self.shape = layer.stride, layer.padding, layer.dilation, 1
        # The best layout depends on the image's size, and a change from one to another is slow.
        self.weights = whole.to_mkldnn(), steps, torch.zeros(len(whole), dtype=torch.int64)

    def __call__(self, whole: Tensor, has_relu: bool = True) -> Tensor:
        zero, activation = (0, "relu") if has_relu else (SIGNED_ZERO, "none")
        return torch.ops.onednn.qconv2d_pointwise(
            whole, 1, 0, *self.weights, self.bias, *self.shape, 1, zero, None, activation, [], ""
        )

    def added_to(self, other: Tensor, step: float, zero: int, whole: Tensor) -> Tensor:
        """Return the ReLU of its result plus another map, in that map's memory."""
        arguments = whole, 1, 0, *self.weights, other, self.bias, *self.shape, 1, 0, None
        return torch.ops.onednn.qconv2d_pointwise.binary(
            *arguments, step, zero, "sum", 1, "relu", [], ""
        )
