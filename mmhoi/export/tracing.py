"""Tracing a function of named tensors into an ONNX graph whose lengths stay free."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmhoi.errors import InputError

OPSET = 20  # The first with GELU as one operator.
Tensors = dict[str, Tensor]


def trace(
    path: Path,
    module: nn.Module,
    function: Callable[[Tensors], Tensors],
    example: Tensors,
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> Tensors:
    """Write the graph of a function, and return its outputs for the example.

    Args:
        module: Holds the weights that the function uses.
        example: Inputs that go unused are left out of the graph.
        free_axes: The axes of each input that may have any length; by default its first.
    """
    axes = {name: (free_axes or {}).get(name, [0]) for name in example}
    with torch.no_grad(), warnings.catch_warnings():
        # The tracer warns of much that is harmless. What is not, the self-check finds.
        warnings.simplefilter("ignore")
        outputs = function(example)
        try:
            torch.onnx.export(
                _Traced(module, function, list(example)).eval(),
                tuple(example.values()),
                str(path),
                input_names=list(example),
                output_names=list(outputs),
                dynamic_axes={name: list(own) for name, own in axes.items()},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot export the {path.stem}: {cause}") from error
    return outputs


class _Traced(nn.Module):
    def __init__(
        self, module: nn.Module, function: Callable[[Tensors], Tensors], names: list[str]
    ) -> None:
        super().__init__()
        self.module, self.function, self.names = module, function, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        # `len` can return only a number, which the trace would keep for good.
        with (
            mock.patch("builtins.len", _traced_length),
            # `nn.MultiheadAttention` calls it where `_PlainOperators` cannot see.
            mock.patch.object(Tensor, "unflatten", _unflatten),
            _PlainOperators(),
        ):
            return tuple(self.function(dict(zip(self.names, inputs, strict=True))).values())


def _traced_length(sized: Any, length: Callable[[Any], int] = len) -> int:
    return sized.shape[0] if isinstance(sized, Tensor) else length(sized)


def _unflatten(values: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """After PyTorch's own, the exporter takes the example's lengths for fixed ones."""
    axis = dim % values.ndim
    return values.reshape(*values.shape[:axis], *sizes, *values.shape[axis + 1 :])


class _PlainOperators(TorchFunctionMode):
    """Replaces the operators that ONNX lacks, or that would be slow or inexact in it."""

    def __torch_function__(
        self, func: Callable, types: object, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        return _PLAIN_FORMS.get(func, func)(*args, **(kwargs or {}))


def _embedding_bag(
    rows: Tensor,
    table: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: str,
    per_sample_weights: Tensor | None = None,
    **_: object,
) -> Tensor:
    if mode != "sum":
        raise RuntimeError(f"embedding_bag exports only as a sum, not as a {mode}")
    values = table[rows]
    if per_sample_weights is not None:
        values = values * per_sample_weights.unsqueeze(-1)
    if offsets is None:
        return values.sum(dim=1)
    places = torch.arange(rows.shape[0])
    bags = (places[:, None] >= offsets).sum(dim=1) - 1
    return _index_add(table.new_zeros(offsets.shape[0], table.shape[1]), 0, bags, values)


def _index_add(table: Tensor, dim: int, index: Tensor, values: Tensor) -> Tensor:
    for axis in range(values.ndim):
        index = index if axis == dim % values.ndim else index.unsqueeze(axis)
    return table.scatter_add(dim, index.expand_as(values), values)


def _scatter_reduce(
    table: Tensor, dim: int, index: Tensor, values: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    if not include_self:  # Each place starts as one of its own values, whichever that is.
        if reduce not in ("amax", "amin"):
            raise RuntimeError(f"scatter_reduce exports as a {reduce} only with include_self")
        table = table.scatter(dim, index, values)
    return table.scatter_reduce(dim, index, values, reduce)


def _sigmoid(logits: Tensor) -> Tensor:
    """ONNX Runtime's own is off by 1e-7, which ties weak scores, and which a bias would magnify."""
    return 1 / (1 + (-logits).exp())


def _asinh(values: Tensor) -> Tensor:
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()


def _diff(values: Tensor, dim: int = -1) -> Tensor:
    before = (slice(None),) * (dim % values.ndim)
    return values[(*before, slice(1, None))] - values[(*before, slice(-1))]


_PLAIN_FORMS: dict[Callable, Callable] = {
    F.embedding_bag: _embedding_bag,
    Tensor.index_add: _index_add,
    Tensor.scatter_reduce: _scatter_reduce,
    Tensor.sigmoid: _sigmoid,
    Tensor.asinh: _asinh,
    Tensor.diff: _diff,
    torch.unflatten: _unflatten,
    Tensor.addmm_: lambda start, first, second: start + first @ second,
}
