"""Stage P1 of the ADG paper's Table 10: a box attends to the whole image."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.models.backbone import Maps

# Elements in one chunk of work: within a CPU's cache, or enough to keep a GPU busy.
CPU_CHUNK = 2**20
GPU_CHUNK = 2**24


class ContextAttention(nn.Module):
    """Gives ``fc3`` from ``fc1`` and the backbone's map.

    The attention ``a`` is one number per position, so the last convolution is
    ``relu(a * (W v) + b)``, and ``W v`` is computed once per image instead of once per box.

    Args:
        softmax: Normalise the attention over the positions, as iCAN does. Table 10 does not.
        box_channels: The width of ``fc1``, if it is not ``channels``.
    """

    def __init__(
        self, map_channels: int, channels: int, softmax: bool = False, box_channels: int = 0
    ) -> None:
        super().__init__()
        self.softmax = softmax
        self.query = nn.Linear(box_channels or channels, channels // 2)
        self.key = nn.Linear(map_channels, channels // 2)
        self.value = nn.Linear(map_channels, channels // 2)
        self.output = nn.Linear(channels // 2, channels)

    def forward(self, appearance: Tensor, images: Tensor, maps: Maps, sizes: Tensor) -> Tensor:
        """Return the (R, C) context of R boxes.

        Args:
            appearance: (R, D) pooled features of the boxes.
            images: (R,) their image indices.
            sizes: (B, 2) width and height of the images, so that padding is left out.
        """
        query = self.query(appearance).relu()  # (R, C / 2)
        keys = _cells(
            pointwise(maps.features, self.key.weight, self.key.bias).relu_()
        )  # (B, L, C / 2)
        every_image = (keys @ (query.T / query.shape[1])).permute(2, 0, 1)  # (R, B, L)
        own_image = images[:, None, None].expand(-1, 1, keys.shape[1])
        attention = every_image.gather(1, own_image).squeeze(1).float()  # (R, L)
        inside = _inside(maps, sizes)[images]
        if self.softmax:
            attention = attention.masked_fill(~inside, -torch.inf).softmax(dim=1)
        values = pointwise(maps.features, self.value.weight, self.value.bias).relu_()
        values = _cells(pointwise(values, self.output.weight)).contiguous()  # (B, L, C)
        shares = inside / inside.sum(dim=1, keepdim=True)
        if torch.jit.is_tracing():  # A graph holds no loop, and scores one image.
            outputs = (attention[:, :, None] * values + self.output.bias).relu()  # (R, L, C)
            return (shares[:, None] @ outputs).squeeze(1)
        with torch.autocast(keys.device.type, enabled=False):
            return _PooledReLU.apply(attention, values.float(), self.output.bias, images, shares)


def pointwise(maps: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer on (B, C, H, W) maps, as a 1x1 convolution: on some CPUs that is faster."""
    return F.conv2d(maps, weight[:, :, None, None], bias)


def _cells(maps: Tensor) -> Tensor:
    """Return (B, L, C); of channels-last maps, and their gradients, without a copy."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def _inside(maps: Maps, sizes: Tensor) -> Tensor:
    """Return the (B, L) cells that are not padding."""
    rows, columns = (
        torch.arange(cells, device=sizes.device) * maps.stride < sizes[:, axis, None]
        for cells, axis in zip(maps.features.shape[2:], (1, 0), strict=True)
    )
    return (rows[:, :, None] & columns[:, None, :]).flatten(1)


class _PooledReLU(torch.autograd.Function):
    """``sum_l shares[r, l] * relu(attention[r, l] * values[images[r], l] + bias)``.

    The (R, L, C) tensor inside takes megabytes per box. It is made a chunk at a time, and
    made again for the backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any, attention: Tensor, values: Tensor, bias: Tensor, images: Tensor, shares: Tensor
    ) -> Tensor:
        ctx.save_for_backward(attention, values, bias, images, shares)
        pooled = values.new_empty(len(images), 1, len(bias))
        for rows, own, scratch in _chunks(values, images):
            torch.addcmul(bias, own, attention[rows, :, None], out=scratch).relu_()
            torch.bmm(shares[rows, None], scratch, out=pooled[rows])
        return pooled.squeeze(1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        attention, values, bias, images, shares = ctx.saved_tensors
        grad_attention = torch.empty_like(attention)
        grad_values, grad_bias = torch.zeros_like(values), torch.zeros_like(bias)
        weights = (attention * shares)[:, :, None]
        for rows, own, passed in _chunks(values, images):
            torch.addcmul(bias, own, attention[rows, :, None], out=passed)
            # ReLU's backward pass, in place: (r, L, C), still without the shares.
            spread = grad[rows, None].expand_as(passed)
            torch.ops.aten.threshold_backward.grad_input(spread, passed, 0, grad_input=passed)
            grad_bias += torch.bmm(shares[rows, None], passed).sum(dim=(0, 1))
            if len(values) == len(own) == 1:
                grad_values.addcmul_(passed, weights[rows])
            else:
                grad_values.index_add_(0, images[rows], passed * weights[rows])
            grad_attention[rows] = passed.mul_(own).sum(dim=2) * shares[rows]
        return grad_attention, grad_values, grad_bias, None, None


def _chunks(values: Tensor, images: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield some boxes' rows, their images' values, and a scratch tensor of that shape."""
    budget = CPU_CHUNK if values.device.type == "cpu" else GPU_CHUNK
    step = max(budget // values[0].numel(), 1)
    scratch = values.new_empty(min(step, len(images)), *values.shape[1:])
    for start in range(0, len(images), step):
        own = images[start : start + step]
        # A batch of one image, as in the paper, needs no copy.
        chunk = values.expand(len(own), -1, -1) if len(values) == 1 else values.index_select(0, own)
        yield slice(start, start + step), chunk, scratch[: len(own)]
