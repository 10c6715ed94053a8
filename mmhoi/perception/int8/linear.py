"""A transformer's linear layers in int8.

A few channels of a few tokens are a thousand times as large as the rest, so one step for a whole
tensor ruins it. Measured scales move half of each channel's size into the weights (SmoothQuant,
Xiao et al., 2023), and where tokens differ in size, each gets a step of its own.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from mmhoi.perception.int8.rounding import round_weights, steps_to_fit
from mmhoi.perception.precision import fastest_float

# The byte that stands for 0, in each role of a layer. Little is negative after a GELU.
ZERO_POINTS = {"project": 128, "merge": 128, "widen": 128, "narrow": 40}
AFTER_NORM = ("project", "widen")  # Their tokens are alike in size.


def int8_linears(scales: Mapping[str, Tensor]) -> Callable[[str, Tensor, Tensor, bool], nn.Module]:
    """Return a maker of a tower's layers, given the `linear_scales` of each."""

    def make(name: str, weight: Tensor, bias: Tensor, tanh_gelu: bool) -> nn.Module:
        return Int8Linear(weight, bias, scales[name], name.rpartition(".")[2], tanh_gelu)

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
    """A linear layer, and optionally a GELU. It takes the tokens of one image at a time."""

    def __init__(
        self, weight: Tensor, bias: Tensor, scales: Tensor, role: str, tanh_gelu: bool
    ) -> None:
        super().__init__()
        centres, divisors = scales
        self.shift = -centres / divisors
        self.shrink = 1 / divisors
        self.bias = bias + weight.float() @ centres
        whole, steps = round_weights(weight * divisors)
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.weights = torch.ops.onednn.qlinear_prepack(whole, None), steps, zeros
        self.zero_point = ZERO_POINTS[role]
        self.has_one_step = role in AFTER_NORM
        self.tanh_gelu = tanh_gelu
        self.dtype = fastest_float() if role == "project" else torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = torch.addcmul(self.shift, inputs.flatten(0, -2), self.shrink)
        steps = steps_to_fit(tokens, self.zero_point, 255 - self.zero_point)
        steps = steps.max() if self.has_one_step else steps
        # A cast drops the fraction, so half a step is added. It is faster by way of int16.
        whole = tokens.mul_(1 / steps).add_(self.zero_point + 0.5).to(torch.int16).to(torch.uint8)
        if self.has_one_step:
            outputs = self._product(whole, float(steps), self.bias)
        else:
            outputs = torch.addcmul(self.bias, self._product(whole, 1, None), steps)
        return outputs.unflatten(0, inputs.shape[:-1])

    def _product(self, whole: Tensor, step: float, bias: Tensor | None) -> Tensor:
        activation, form = ("gelu", "tanh") if self.tanh_gelu else ("none", "")
        return torch.ops.onednn.qlinear_pointwise(
            whole,
            step,
            self.zero_point,
            *self.weights,
            bias,
            1,
            0,
            self.dtype,
            activation,
            [],
            form,
        )
