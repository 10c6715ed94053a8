"""A transformer's linear layers in int8.

A few channels of a few tokens are a thousand times as large as the rest, so one step for a whole
tensor ruins it. Measured scales move half of each channel's size into the weights (SmoothQuant,
Xiao et al., 2023), and where tokens differ in size, each gets a step of its own.
"""

from collections.abc import Callable, Mapping

import cv2
import torch
from torch import Tensor, nn

from mmhoi.perception.int8.rounding import round_weights, steps_to_fit, to_bytes
from mmhoi.perception.layers import Activation, PackedLinear, post_op
from mmhoi.perception.precision import fastest_float

# The byte that stands for 0, in each role of a layer. Little is negative after a GELU.
ZERO_POINTS = {"project": 128, "merge": 128, "widen": 128, "narrow": 40}
AFTER_NORM = ("project", "widen")  # Their tokens are alike in size.


def int8_linears(
    scales: Mapping[str, Tensor],
) -> Callable[[str, Tensor, Tensor, Activation], nn.Module]:
    """Return a maker of a tower's layers. Those with no `linear_scales` stay in floats."""

    def make(name: str, weight: Tensor, bias: Tensor, activation: Activation) -> nn.Module:
        if name not in scales:
            return PackedLinear(weight, bias, fastest_float(), activation)
        return Int8Linear(weight, bias, scales[name], name.rpartition(".")[2], activation)

    return make


def linear_scales(moments: Tensor, weight: Tensor, role: str) -> Tensor:
    """Return (2, C): what is taken off each channel of a layer's input, and what divides it.

    Args:
        moments: (2, C) the input's means and mean squares.
    """
    means, mean_squares = moments
    centres = torch.zeros_like(means) if role == "narrow" else means
    sizes = (mean_squares - centres.square()).clamp(min=1e-8).sqrt()
    divisors = (sizes / weight.norm(dim=0).clamp(min=1e-4)).sqrt()
    return torch.stack([centres, divisors / divisors.median()])


class Int8Linear(nn.Module):
    """A linear layer and its activation, for one image's tokens. It may overwrite them."""

    def __init__(
        self, weight: Tensor, bias: Tensor, scales: Tensor, role: str, activation: Activation
    ) -> None:
        super().__init__()
        centres, divisors = scales
        self.shift = -centres / divisors if centres.any() else None
        self.shrink = 1 / divisors
        self.bias = bias + weight.float() @ centres
        whole, steps = round_weights(weight * divisors)
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.weights = torch.ops.onednn.qlinear_prepack(whole, None), steps, zeros
        self.zero_point = ZERO_POINTS[role]
        self.has_one_step = role in AFTER_NORM
        # With AVX2 the exact GELU takes a quarter of the time, and differs by less than rounding.
        self.post_op = post_op(activation, approximates=False)
        self.dtype = fastest_float() if role == "project" else torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        # Each step works in place, since a new tensor would not be in the cache.
        tokens = inputs.flatten(0, -2).float().mul_(self.shrink)
        if self.shift is not None:
            tokens.add_(self.shift)
        if self.has_one_step:
            step = cv2.norm(tokens.numpy(), cv2.NORM_INF) / 127 or 1
            outputs = self._product(to_bytes(tokens, step, self.zero_point), step, self.bias)
        else:
            steps = steps_to_fit(tokens, self.zero_point, 255 - self.zero_point)
            outputs = self._product(to_bytes(tokens.mul_(1 / steps), 1, self.zero_point), 1, None)
            outputs.mul_(steps).add_(self.bias)
        return outputs.unflatten(0, inputs.shape[:-1])

    def _product(self, whole: Tensor, step: float, bias: Tensor | None) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            whole, step, self.zero_point, *self.weights, bias, 1, 0, self.dtype, *self.post_op
        )
