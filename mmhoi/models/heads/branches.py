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


class AppearanceBranch(nn.Module):
    """Stages P0 to P2 of Table 10, on the union box or on the human box.

    Attributes:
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
    ) -> None:
        super().__init__()
        self.roi_size = roi_size
        self.blocks = blocks
        self.box_channels = blocks.channels if isinstance(blocks, LastStage) else channels
        self.context = ContextAttention(map_channels, channels, softmax, self.box_channels)
        self.dropout = nn.Dropout(dropout)
        self.layers = _two_layers(self.box_channels + channels, channels)

    def forward(
        self, maps: Maps, boxes: Tensor, images: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return ``fc1`` (R, D), ``[fc1, fc3]`` (R, D + C) and ``fc4`` (R, C) of (R, 4) boxes."""
        appearance = self.pool(maps, boxes, images)
        joined = torch.cat([appearance, self.context(appearance, images, maps, sizes)], dim=1)
        return appearance, joined, self.layers(self.dropout(joined))

    def pool(self, maps: Maps, boxes: Tensor, images: Tensor) -> Tensor:
        """RoIAlign and stage P0."""
        features = maps.features.float().contiguous()

        def pooled(rois: Tensor) -> Tensor:
            crops = roi_align(features, rois, self.roi_size, 1 / maps.stride, 2, aligned=True)
            return self.blocks(crops).mean(dim=(2, 3))

        fc1 = in_chunks(pooled, torch.cat([images[:, None], boxes], dim=1))
        # The scale of a borrowed stage's features depends on the detector that it is from.
        return F.layer_norm(fc1, [self.box_channels]) if isinstance(self.blocks, LastStage) else fc1


class SpatialBranch(nn.Module):
    """iCAN's: two convolutions on a drawing of the boxes, joined by the human's appearance.

    The drawing shows nothing of the boxes' size and place in the image; ``layout`` does.
    """

    def __init__(
        self,
        human_channels: int,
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
        joined = mask_channels // 2 * side**2 + human_channels + layout * channels
        self.layers = _two_layers(joined, channels)

    def forward(self, subjects: Tensor, objects: Tensor, sizes: Tensor, human: Tensor) -> Tensor:
        """Return (P, C) features of (P, 4) boxes, given (P, 2) image sizes and (P, D) ``fc1``."""
        masks = pair_masks(subjects, objects, self.mask_size)
        drawn = self.convolutions(masks.contiguous(memory_format=torch.channels_last))
        parts = [drawn, self.dropout(human)]
        if self.layout is not None:
            parts.append(self.layout(layout_features(subjects, objects, sizes)))
        return self.layers(torch.cat(parts, dim=1))
