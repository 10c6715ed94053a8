"""A ResNet's later stages in int8. Rounding in its first moves boxes the most, so that one stays.

Each channel of a map has a step of its own, which the convolutions on both sides take into their
weights. So a map is plain bytes from one layer to the next.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmcv.cnn import fuse_conv_bn
from torch import Tensor, nn

from mmhoi.perception.int8.rounding import round_weights, to_bytes
from mmhoi.perception.layers import post_op
from mmhoi.perception.precision import fastest_float

STAGES = ("layer2", "layer3", "layer4")
CELLS_AT_ONCE = 512
USUAL_SIDE = 32  # Of a map, for which oneDNN chooses the layout of the weights.
SIGNED_ZERO = 128  # The byte that stands for 0 in a map that follows no ReLU.

Scales = Mapping[str, Tensor]  # By map: (2, C), each channel's step and its mean.


def blocks_of(resnet: nn.Module) -> Iterator[tuple[str, str, nn.Module]]:
    """Yield each of those stages' blocks, with the name of its input and its own."""
    source = "layer1"
    for stage in STAGES:
        for name, block in resnet.get_submodule(stage).named_children():
            yield source, f"{stage}.{name}", block
            source = f"{stage}.{name}"


class Int8ResNet(nn.Module):
    """Stands for an MMDetection ResNet of which only the end is read."""

    def __init__(self, resnet: Any, scales: Scales) -> None:
        super().__init__()
        # Fusing makes new weights. Unfrozen, their rounding would keep a graph of float copies.
        blocks = list(blocks_of(fuse_conv_bn(resnet).requires_grad_(False)))
        self.stem = resnet.conv1.to(fastest_float(), memory_format=torch.channels_last)
        self.pool = resnet.maxpool
        first_stage = resnet.layer1.to(fastest_float(), memory_format=torch.channels_last)
        self.first_stage = nn.Sequential(*map(FloatBlock, first_stage))
        self.later_stages = nn.Sequential(
            *(Int8Block(block, scales, source, name) for source, name, block in blocks)
        )
        self.first_steps = scales["layer1"][0]
        self.last_steps = scales[blocks[-1][1]][0]

    def forward(self, images: Tensor) -> tuple[Tensor]:
        # The ReLU gives the same after the pooling, on a quarter of the values.
        values = self.pool(self.stem(images.to(self.stem.weight.dtype))).relu_()
        cells = self.first_stage(values).movedim(1, -1)
        # A few at a time, so that their float32 copy stays in the cache.
        parts = cells.flatten(0, 2).split(CELLS_AT_ONCE)
        whole = torch.cat([to_bytes(part.float().div_(self.first_steps)) for part in parts])
        whole = self.later_stages(whole.view_as(cells))
        return (whole.float().mul_(self.last_steps).movedim(-1, 1),)


class FloatBlock(nn.Module):
    """A bottleneck whose convolutions also do its ReLUs and its sum. It overwrites its input."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, values: Tensor) -> Tensor:
        block = self.block
        inner = values
        for layer in (block.conv1, block.conv2):
            inner = torch.ops.mkldnn._convolution_pointwise(
                inner, *_arguments(layer), *post_op("relu")
            )
        shortcut = block.downsample(values) if block.downsample else values
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            shortcut, inner, *_arguments(block.conv3), "add", 1, *post_op("relu")
        )


def _arguments(layer: nn.Conv2d) -> tuple[object, ...]:
    return layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, layer.groups


class Int8Block(nn.Module):
    """A bottleneck, from (B, H, W, C) bytes to bytes. It overwrites its input."""

    def __init__(self, block: Any, scales: Scales, source: str, name: str) -> None:
        super().__init__()
        first, second, end = (scales[name + part] for part in (".conv1", ".conv2", ""))
        self.reduce = _Conv1x1(block.conv1, scales[source], first)
        self.middle = _Conv3x3(block.conv2, first, second)
        self.expand = _Conv1x1(block.conv3, second, end)
        shortcut = scales[f"{name}.downsample" if block.downsample else source]
        self.downsample = block.downsample and _Conv1x1(
            block.downsample[0], scales[source], shortcut
        )
        # The steps of the maps that are added differ by one factor in all channels.
        self.shortcut_step = float((shortcut[0] / end[0]).median())

    def forward(self, whole: Tensor) -> Tensor:
        inner = self.middle(self.reduce(whole))
        if self.downsample is None:
            return self.expand.added_to(whole, self.shortcut_step, 0, inner)
        shortcut = self.downsample(whole, has_relu=False)
        return self.expand.added_to(shortcut, self.shortcut_step, SIGNED_ZERO, inner)


class _Conv3x3:
    def __init__(self, layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> None:
        whole, steps, zeros, self.bias = _rounded(layer, inputs, outputs)
        self.shape = layer.stride, layer.padding, layer.dilation, 1
        usual_input = 1, layer.in_channels, USUAL_SIDE, USUAL_SIDE
        packed = torch.ops.onednn.qconv_prepack(whole, steps, 1, 0, *self.shape, usual_input)
        self.weights = packed, steps, zeros

    def __call__(self, whole: Tensor) -> Tensor:
        arguments = whole.movedim(-1, 1), 1, 0, *self.weights, self.bias, *self.shape, 1, 0, None
        return torch.ops.onednn.qconv2d_pointwise(*arguments, *post_op("relu")).movedim(1, -1)


class _Conv1x1:
    """It runs as a linear layer, whose weights have one best layout for images of any size."""

    def __init__(self, layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> None:
        whole, steps, zeros, self.bias = _rounded(layer, inputs, outputs)
        self.stride = layer.stride[0]
        self.weights = torch.ops.onednn.qlinear_prepack(whole.flatten(1), None), steps, zeros

    def __call__(self, whole: Tensor, has_relu: bool = True) -> Tensor:
        cells = whole[:, :: self.stride, :: self.stride].contiguous()
        zero, activation = (0, post_op("relu")) if has_relu else (SIGNED_ZERO, post_op("none"))
        return torch.ops.onednn.qlinear_pointwise(
            cells, 1, 0, *self.weights, self.bias, 1, zero, None, *activation
        )

    def added_to(self, other: Tensor, step: float, zero: int, whole: Tensor) -> Tensor:
        """Return the ReLU of its result plus another map, in that map's memory."""
        arguments = whole, 1, 0, *self.weights, other, self.bias, 1, 0, None
        return torch.ops.onednn.qlinear_pointwise.binary(
            *arguments, step, zero, "sum", 1, *post_op("relu")
        )


def _rounded(layer: nn.Conv2d, inputs: Tensor, outputs: Tensor) -> tuple[Tensor, ...]:
    """Return whole weights, their steps and zero points, and the bias, given two maps' scales."""
    assert layer.bias is not None
    input_steps, input_means = inputs
    exact = (layer.weight * input_steps[:, None, None]).contiguous()
    usual = (input_means / input_steps).repeat_interleave(exact[0, 0].numel())
    exact_means = exact.flatten(1) @ usual
    whole, steps = round_weights(exact)
    # What follows a ReLU is never negative, so the weights' errors would add up to a shift.
    errors = whole.flatten(1).float() @ usual * steps - exact_means
    zeros = torch.zeros(len(whole), dtype=torch.int64)
    return whole, steps / outputs[0], zeros, (layer.bias - errors) / outputs[0]
