"""The branches of the ADG paper's model: from boxes and a map to one feature for each."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck
from torchvision.ops import roi_align

from mmhoi.models.backbone import LastStage, Maps
from mmhoi.models.geometry import LAYOUT_CHANNELS, layout_features, pair_masks
from mmhoi.models.heads.context_attention import ContextAttention

CHUNK = 64  # Boxes at a time; a full-size RoI takes 0.8 MB before its first block.


def in_chunks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply a function to `CHUNK` rows at a time."""
    if torch.jit.is_tracing():  # An exported model is given its pairs a chunk at a time.
        return function(*inputs)
    parts = zip(*(tensor.split(CHUNK) for tensor in inputs), strict=True)
    return torch.cat([function(*part) for part in parts])


def _layer(in_channels: int, channels: int) -> tuple[nn.Module, nn.Module]:
    linear = nn.Linear(in_channels, channels)
    nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
    return linear, nn.ReLU(inplace=True)


def _two_layers(in_channels: int, channels: int) -> nn.Sequential:
    return nn.Sequential(*_layer(in_channels, channels), *_layer(channels, channels))


def table_10_blocks(map_channels: int, channels: int, count: int) -> nn.Sequential:
    """Return stage P0 as printed: ``count`` new bottlenecks."""
    # Group norm, because a box's result must not depend on the others in its batch.
    norm = partial(nn.GroupNorm, max(channels // 32, 1))
    shortcut = nn.Sequential(nn.Conv2d(map_channels, channels, 1, 2, bias=False), norm(channels))
    blocks = nn.Sequential(
        Bottleneck(map_channels, channels // 4, 2, shortcut, norm_layer=norm),
        *(Bottleneck(channels, channels // 4, norm_layer=norm) for _ in range(count - 1)),
    )
    for block in blocks:  # Each starts as its shortcut, and keeps the backbone's features.
        nn.init.zeros_(block.get_parameter("bn3.weight"))
    return blocks


def cell_shares(boxes: Tensor, parts: Tensor, side: int) -> Tensor:
    """Return (R, side, side): the share of each (R, 4) part in each cell of a grid on its box."""
    steps = torch.linspace(0, 1, side + 1, device=boxes.device)
    edges = boxes[:, :2, None] + steps * (boxes[:, 2:] - boxes[:, :2])[..., None]  # (R, xy, side+1)
    ends = edges[..., 1:].minimum(parts[:, 2:, None])
    lengths = (ends - edges[..., :-1].maximum(parts[:, :2, None])).clamp(min=0)
    across, down = (lengths / lengths.sum(dim=2, keepdim=True).clamp(min=1e-6)).unbind(dim=1)
    return down[:, :, None] * across[:, None, :]


class AppearanceBranch(nn.Module):
    """Stages P0 to P2 of Table 10, on the union box or on the human box.

    Args:
        pool_part: Let ``fc1`` also hold the mean of the cells under one part of each box.

    Attributes:
        block_channels: The width of the blocks' output.
        box_channels: D, the width of ``fc1``.
    """

    def __init__(
        self,
        blocks: nn.Module,
        map_channels: int,
        channels: int,
        roi_size: int,
        softmax: bool,
        dropout: float,
        pool_part: bool,
    ) -> None:
        super().__init__()
        self.roi_size = roi_size
        self.pool_part = pool_part
        self.blocks = blocks
        self.block_channels = blocks.channels if isinstance(blocks, LastStage) else channels
        self.box_channels = (1 + pool_part) * self.block_channels
        self.context = ContextAttention(map_channels, channels, softmax, self.box_channels)
        self.dropout = nn.Dropout(dropout)
        self.layers = _two_layers(self.box_channels + channels, channels)

    def forward(
        self, maps: Maps, boxes: Tensor, images: Tensor, sizes: Tensor, parts: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return ``fc1`` (R, D), ``[fc1, fc3]`` (R, D + C) and ``fc4`` (R, C) of (R, 4) boxes."""
        appearance = self.pool(maps, boxes, images, parts)
        joined = torch.cat([appearance, self.context(appearance, images, maps, sizes)], dim=1)
        return appearance, joined, self.layers(self.dropout(joined))

    def pool(
        self, maps: Maps, boxes: Tensor, images: Tensor, parts: Tensor | None = None
    ) -> Tensor:
        """RoIAlign and stage P0. The (R, 4) ``parts`` are by default the whole boxes."""
        features = maps.features.float().contiguous()

        def pooled(rois: Tensor, parts: Tensor) -> Tensor:
            crops = roi_align(features, rois, self.roi_size, 1 / maps.stride, 2, aligned=True)
            cells = self.blocks(crops)
            means = [cells.mean(dim=(2, 3))]
            if self.pool_part:
                shares = cell_shares(rois[:, 1:], parts, cells.shape[-1])
                means.append((cells * shares[:, None]).sum(dim=(2, 3)))
            return torch.cat([self._normalise(mean) for mean in means], dim=1)

        rois = torch.cat([images[:, None], boxes], dim=1)
        return in_chunks(pooled, rois, boxes if parts is None else parts)

    def _normalise(self, rows: Tensor) -> Tensor:
        """The scale of a borrowed stage's features depends on the detector that it is from."""
        is_borrowed = isinstance(self.blocks, LastStage)
        return F.layer_norm(rows, [self.block_channels]) if is_borrowed else rows


class SpatialBranch(nn.Module):
    """iCAN's: two convolutions on a drawing of the boxes, joined by the human's appearance.

    The drawing shows nothing of the boxes' size and place in the image; ``layout`` does.
    """

    def __init__(
        self,
        look_channels: int,
        channels: int,
        mask_size: int,
        mask_channels: int,
        layout: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.mask_size = mask_size
        self.convolutions = nn.Sequential(
            nn.Conv2d(2, mask_channels, 5),
            nn.MaxPool2d(2),
            nn.ReLU(inplace=True),
            nn.Conv2d(mask_channels, mask_channels // 2, 5),
            nn.MaxPool2d(2),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        side = ((mask_size - 4) // 2 - 4) // 2
        self.layout = nn.Sequential(*_layer(LAYOUT_CHANNELS, channels)) if layout else None
        self.dropout = nn.Dropout(dropout)
        joined = mask_channels // 2 * side**2 + look_channels + layout * channels
        self.layers = _two_layers(joined, channels)

    def forward(self, subjects: Tensor, objects: Tensor, sizes: Tensor, looks: Tensor) -> Tensor:
        """Return (P, C) features of (P, 4) boxes, given (P, 2) image sizes and (P, D) looks."""
        masks = pair_masks(subjects, objects, self.mask_size)
        drawn = self.convolutions(masks.contiguous(memory_format=torch.channels_last))
        parts = [drawn, self.dropout(looks)]
        if self.layout is not None:
            parts.append(self.layout(layout_features(subjects, objects, sizes)))
        return self.layers(torch.cat(parts, dim=1))
