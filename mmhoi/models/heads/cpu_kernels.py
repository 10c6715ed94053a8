"""Linear layers, dropout and attention that train faster on a CPU. Elsewhere they are PyTorch's.

PyTorch multiplies float32 matrices with MKL, which is half as fast as oneDNN on AMD's CPUs, and
draws a random number for every value that dropout sees.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.perception.layers import onednn_linear
from mmhoi.perception.precision import HAS_ONEDNN

LEAST_PRODUCTS = 2**23  # oneDNN prepares a kernel for each new shape, which fewer do not repay.
LEVELS = 2**16  # Of the random number that decides whether a value is dropped.


class Linear(nn.Linear):
    """`nn.Linear`, through oneDNN where that is faster."""

    def forward(self, rows: Tensor) -> Tensor:
        if _is_plain_cpu(rows) and rows.numel() * self.out_features >= LEAST_PRODUCTS:
            flat = _Product.apply(rows.flatten(0, -2), self.weight, self.bias)
            return flat if rows.ndim == 2 else flat.unflatten(0, rows.shape[:-1])
        return super().forward(rows)


class Dropout(nn.Dropout):
    """`nn.Dropout`, with four decisions from each random number."""

    def forward(self, values: Tensor) -> Tensor:
        if self.training and 0 < self.p < 1 and _is_plain_cpu(values):
            return _dropped(values, self.p)
        return super().forward(values)


def attention(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """`F.scaled_dot_product_attention`, for (1, heads, rows, C) tensors.

    On a CPU, that has a fused kernel only without dropout.
    """
    is_slow = 0 < dropout < 1 and _is_plain_cpu(query)
    if not is_slow or query.shape[2] * key.shape[2] * key.shape[3] < LEAST_PRODUCTS:
        return F.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
    results = []
    heads = query[0] * query.shape[3] ** -0.5, key[0], value[0]
    for own_query, own_key, own_value in zip(*heads, strict=True):
        weights = _Product.apply(own_query, own_key, None).softmax(dim=1)
        results.append(_Product.apply(_dropped(weights, dropout), own_value.T, None))
    return torch.stack(results)[None]


def _is_plain_cpu(values: Tensor) -> bool:
    is_special = torch.jit.is_tracing() or torch.is_autocast_enabled("cpu")
    return HAS_ONEDNN and values.is_cpu and values.dtype == torch.float32 and not is_special


def _dropped(values: Tensor, share: float) -> Tensor:
    words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: values.numel()].view(values.shape)
    dropped = min(round(share * LEVELS), LEVELS - 1)
    # 1 where a draw is not among the lowest, and else 0. Comparisons are slower on a CPU.
    kept = draws.float().sub_(dropped - LEVELS // 2 - 1).clamp_(0, 1)
    return values * kept.mul_(LEVELS / (LEVELS - dropped))


class _Product(torch.autograd.Function):
    """``rows @ weight.T + bias``. oneDNN's operator has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if for_rows else None,
            _product(gradient.T, rows.T) if for_weight else None,
            gradient.sum(dim=0) if for_bias else None,
        )


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not weight.T.is_contiguous():  # With other strides, oneDNN takes a very slow path.
        weight = weight.contiguous()
    return onednn_linear(rows, weight, bias)
