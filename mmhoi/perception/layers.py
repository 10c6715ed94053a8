"""Layers of frozen networks, which call oneDNN on a CPU. Elsewhere they are PyTorch's.

PyTorch's default for float32, MKL, is half as fast on AMD's CPUs. oneDNN also applies an
activation while a result is still in the cache.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.perception.precision import CPU_HAS_BFLOAT16, HAS_ONEDNN

Activation = Literal["none", "relu", "gelu"]  # The GELU is the one with a tanh.


class FrozenLinear(nn.Module):
    """A linear layer and its activation. It computes in its own type."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, activation: Activation = "none"
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.to(dtype, copy=True), requires_grad=False)
        self.bias = nn.Parameter(bias.to(dtype, copy=True), requires_grad=False)
        self.activation = activation

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.weight.dtype)
        if _suits_onednn(inputs):
            return onednn_linear(inputs, self.weight, self.bias, self.activation)
        outputs = F.linear(inputs, self.weight, self.bias)
        if self.activation == "gelu":
            return F.gelu(outputs, approximate="tanh")
        return outputs.relu() if self.activation == "relu" else outputs


class PackedLinear(nn.Module):
    """The same with its weights in oneDNN's layout: up to 1.7 times as fast, and for a CPU only."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, activation: Activation = "none"
    ) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), None)
        self.bias = bias.to(dtype, copy=True)
        self.activation = activation

    def forward(self, inputs: Tensor) -> Tensor:
        return onednn_linear(inputs.to(self.bias.dtype), self.weight, self.bias, self.activation)


def onednn_linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none"
) -> Tensor:
    """`F.linear` and an activation, with no gradient."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, *post_op(activation))


def post_op(activation: Activation, approximates: bool = True) -> tuple[str, list[float], str]:
    """Return the last three arguments of oneDNN's operators."""
    return activation, [], ("tanh" if approximates else "none") if activation == "gelu" else ""


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Return the (B, Q, D) attention of (B, Q, D) queries on (B, K, D) keys and values."""
    query, key, value = (
        part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value)
    )
    if query.dtype == torch.bfloat16 and _suits_onednn(query):
        # There the plain formula is three times as fast as PyTorch's fused kernel.
        logits = (query.contiguous() * query.shape[3] ** -0.5) @ key.contiguous().mT
        results = logits.to_mkldnn().softmax(dim=3).to_dense() @ value.contiguous()
    else:
        results = F.scaled_dot_product_attention(query, key, value)
    return results.transpose(1, 2).flatten(2)


def _suits_onednn(inputs: Tensor) -> bool:
    """Its operators have no gradient and no ONNX form, and few CPUs have them in 16 bits."""
    if not (HAS_ONEDNN and inputs.is_cpu) or inputs.requires_grad or torch.jit.is_tracing():
        return False
    return inputs.dtype == torch.float32 or (inputs.dtype == torch.bfloat16 and CPU_HAS_BFLOAT16)
