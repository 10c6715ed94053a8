"""PViC, of Zhang, Yuan, Campbell, Zhong and Gould (ICCV 2023).

"Exploring Predicate Visual Context in Detecting of Human-Object Interactions",
https://arxiv.org/abs/2308.06202. It computes what the authors' code does.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.swin_transformer import SwinTransformerBlockV2

from mmhoi.compat.devices import copy_to
from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.base import HeadOutput
from mmhoi.models.heads.cpu_kernels import Dropout, Linear
from mmhoi.models.heads.pair_tokens import (
    ATTENTION_HEADS,
    PairLinear,
    PairTokenHead,
    SpatialEncoder,
    attend,
    channels_of,
    in_heads,
)
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

POINT_CHANNELS = 256  # Of the sine embedding of a point: y, then x.
TEMPERATURE = 20
WINDOW = 8
SMALLEST_SIDE = 1e-6  # As a share of the image's. Embeddings are divided by a box's sides.


class Context(NamedTuple):
    """The L cells of all images' feature maps.

    Attributes:
        features: (L, K).
        positions: (L, `POINT_CHANNELS`).
        counts: (B,) each image's number of cells, on the CPU.
    """

    features: Tensor
    positions: Tensor
    counts: Tensor


@MODELS.register_module()
class PViCHead(PairTokenHead):
    """Each pair is a query that attends to the other pairs, and to the image around its boxes.

    It reads the features of `GridFeatures`. Loss hooks may read ``pair``, the classifier's input,
    or ``query``, the decoder's input. Every decoder layer has a loss; the last gives the scores.

    Args:
        channels: The width of a pair's query.
        context_channels: The width of the image's features, as the decoder reads them.
        stochastic_depth: Of the Swin block.
    """

    layer_options = MappingProxyType(
        {"channels": 384, "context_channels": 256, "encoder_layers": 2, "decoder_layers": 2}
    )

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder_channels: Mapping[str, int],
        channels: int = 384,
        context_channels: int = 256,
        encoder_layers: int = 2,
        decoder_layers: int = 2,
        dropout: float = 0.1,
        stochastic_depth: float = 0.16,
        alpha: float = 0.5,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(alpha, gamma)
        grid_channels = channels_of(encoder_channels, "grid")
        box_channels = encoder_channels["box"]
        if any(width % ATTENTION_HEADS for width in (channels, context_channels, box_channels)):
            raise InputError(f"PViCHead's widths must be multiples of {ATTENTION_HEADS}")
        if decoder_layers < 1:
            raise InputError("PViCHead needs at least one of decoder_layers")
        self.context = ContextEncoder(grid_channels, context_channels, stochastic_depth)
        self.reference_sides = nn.Sequential(
            Linear(box_channels, box_channels), nn.ReLU(), Linear(box_channels, 2)
        )
        self.encoder = nn.ModuleList(
            EncoderLayer(box_channels, dropout) for _ in range(encoder_layers)
        )
        self.spatial = SpatialEncoder(channels)
        self.fusion = Fusion(box_channels, channels)
        self.decoder = nn.ModuleList(
            DecoderLayer(channels, context_channels, dropout) for _ in range(decoder_layers)
        )
        for weight in self.decoder.parameters():
            if weight.ndim > 1:
                nn.init.xavier_uniform_(weight)
        self.norm = nn.LayerNorm(channels)
        self.classifier = Linear(channels, len(vocabulary.verbs))
        self.pair_channels = {"pair": channels, "query": channels}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        context = self.context(batch.named_features["grid"], batch.named_features["grid_shape"])
        positions, centres = self._embed_boxes(batch)
        boxes = batch.features  # (N, D)
        for layer in self.encoder:
            boxes = layer(boxes, positions, batch.instance_counts)

        queries = self.fusion(boxes, batch.pairs, self.spatial(batch, batch.pairs))  # (P, C)
        tokens = queries
        outputs = []
        for layer in self.decoder:
            tokens = layer(tokens, positions, centres, context, batch)
            outputs.append(self.norm(tokens))
        *earlier, last = outputs
        logits = {f"verb_{index}": self.classifier(one) for index, one in enumerate(earlier)}
        return HeadOutput(
            {"verb": self.classifier(last), **logits}, {"pair": last, "query": queries}
        )

    def _embed_boxes(self, batch: HOIBatch) -> tuple[Tensor, Tensor]:
        """Return the (N, 512) embeddings of centre and sides, and the (N, 256) modulated centres.

        The modulation makes the attention as wide and as high as the box is.
        """
        boxes = batch.boxes / batch.sizes[batch.instance_images].repeat(1, 2)
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=SMALLEST_SIDE)
        centres = sine_embedding((boxes[:, :2] + boxes[:, 2:]) / 2)
        positions = torch.cat([centres, sine_embedding(sides)], dim=1)
        scales = self.reference_sides(batch.features).float().sigmoid() / sides  # (N, 2) x, y
        modulated = centres * scales.flip(1)[:, :, None]
        return positions.flatten(1), modulated.flatten(1)


def sine_embedding(points: Tensor) -> Tensor:
    """Return (N, 2, 128), y before x, for (N, 2) points x, y from 0 to 1."""
    steps = torch.arange(POINT_CHANNELS // 4, device=points.device) / (POINT_CHANNELS // 4)
    angles = points.flip(1)[:, :, None] * (2 * math.pi) / TEMPERATURE**steps
    return torch.stack([angles.sin(), angles.cos()], dim=3).flatten(2)


class ContextEncoder(nn.Module):
    """The backbone's last map through a 1x1 and a 3x3 convolution, and one Swin V2 block."""

    def __init__(self, grid_channels: int, channels: int, stochastic_depth: float) -> None:
        super().__init__()
        self.reduce = Linear(grid_channels, channels)
        self.smooth = nn.Conv2d(channels, channels, 3, padding=1)
        for layer in (self.reduce, self.smooth):  # As in a feature pyramid.
            nn.init.kaiming_uniform_(layer.weight, a=1)
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        self.swin = SwinTransformerBlockV2(
            channels, ATTENTION_HEADS, [WINDOW] * 2, [0, 0], stochastic_depth_prob=stochastic_depth
        )
        self.swin.mlp[0] = Linear(channels, 4 * channels)
        self.swin.mlp[3] = Linear(4 * channels, channels)

    def forward(self, cells: Tensor, shapes: Tensor) -> Context:
        """Encode the (L, G) cells of maps with (B, 2) heights and widths."""
        heights, widths = shapes.unbind(dim=1)
        rows, columns = map(torch.arange, shapes.amax(dim=0).unbind())  # type: ignore[arg-type]
        inside = (rows[:, None] < heights[:, None, None]) & (columns < widths[:, None, None])
        image, row, column = inside.nonzero().unbind(dim=1)  # (L,) each
        points = torch.stack([(column + 1) / widths[image], (row + 1) / heights[image]], dim=1)
        places = (image * len(rows) + row) * len(columns) + column
        inside, points, places = (copy_to(one, cells.device) for one in (inside, points, places))

        # The maps are padded with zeros, as the convolution and Swin's windows pad any map.
        reduced = self.reduce(cells)
        padded = reduced.new_zeros(inside.numel(), reduced.shape[1]).index_add(0, places, reduced)
        grids = padded.reshape(*inside.shape, reduced.shape[1]).permute(0, 3, 1, 2)
        grids = self.smooth(grids).permute(0, 2, 3, 1) * inside[..., None]  # (B, H, W, K)
        features = self.swin(grids).flatten(0, 2).index_select(0, places)
        return Context(features, sine_embedding(points).flatten(1), heights * widths)


class Fusion(nn.Module):
    """Makes a pair's query from its two boxes' features and its spatial encoding."""

    def __init__(self, box_channels: int, channels: int) -> None:
        super().__init__()
        self.appearance = PairLinear(box_channels, channels)
        self.appearance_norm = nn.LayerNorm(channels)
        self.spatial = Linear(channels, channels)
        self.spatial_norm = nn.LayerNorm(channels)
        self.layers = nn.Sequential(
            *(Linear(2 * channels, 3 * channels // 2), nn.ReLU(inplace=True)),
            *(Linear(3 * channels // 2, channels), nn.ReLU(inplace=True)),
        )

    def forward(self, boxes: Tensor, pairs: Tensor, spatial: Tensor) -> Tensor:
        appearance = self.appearance_norm(self.appearance(boxes, pairs))
        spatial = self.spatial_norm(self.spatial(spatial))
        return self.layers(torch.cat([appearance, spatial], dim=1).relu_())


class Attention(nn.Module):
    """The layers of one post-norm attention step, less those that read positions."""

    def __init__(self, channels: int, key_channels: int, dropout: float) -> None:
        super().__init__()
        self.query = Linear(channels, channels)
        self.key = Linear(key_channels, channels)
        self.value = Linear(key_channels, channels)
        self.output = Linear(channels, channels)
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(channels)

    def among(self, tokens: Tensor, query_at: Tensor, key_at: Tensor, counts: Tensor) -> Tensor:
        """Self-attention. The positions are added to the queries and the keys."""
        query = in_heads(self.query(tokens) + query_at)
        key = in_heads(self.key(tokens) + key_at)
        return self._update(tokens, query, key, self.value(tokens), (counts, counts))

    def across(
        self, tokens: Tensor, query_at: Tensor, key_at: Tensor, counts: Tensor, context: Context
    ) -> Tensor:
        """Cross-attention. Within each head, the positions are joined on to the content."""
        query = torch.cat([in_heads(self.query(tokens)), in_heads(query_at)], dim=2)
        key = torch.cat([in_heads(self.key(context.features)), in_heads(key_at)], dim=2)
        value = self.value(context.features)
        return self._update(tokens, query, key, value, (counts, context.counts))

    def _update(
        self,
        tokens: Tensor,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        counts: tuple[Tensor, Tensor],
    ) -> Tensor:
        attended = attend(query, key, in_heads(value), counts, self.dropout.p * self.training)
        return self.norm(tokens + self.dropout(self.output(attended)))


class FeedForward(nn.Module):
    """Two layers with a ReLU, a residual connection, and then a norm."""

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(Linear(channels, 4 * channels), nn.ReLU(inplace=True), Dropout(dropout)),
            *(Linear(4 * channels, channels), Dropout(dropout)),
        )
        self.norm = nn.LayerNorm(channels)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.layers(tokens))


class EncoderLayer(nn.Module):
    """Self-attention among the boxes of an image."""

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.query_position = Linear(2 * POINT_CHANNELS, channels)
        self.key_position = Linear(2 * POINT_CHANNELS, channels)
        self.attention = Attention(channels, channels, dropout)
        self.feed_forward = FeedForward(channels, dropout)

    def forward(self, boxes: Tensor, positions: Tensor, counts: Tensor) -> Tensor:
        at = self.query_position(positions), self.key_position(positions)
        return self.feed_forward(self.attention.among(boxes, *at, counts))


class DecoderLayer(nn.Module):
    """Self-attention among the pairs, then cross-attention that the boxes' centres guide."""

    def __init__(self, channels: int, context_channels: int, dropout: float) -> None:
        super().__init__()
        self.query_position = PairLinear(2 * POINT_CHANNELS, channels)
        self.key_position = PairLinear(2 * POINT_CHANNELS, channels)
        self.attention = Attention(channels, channels, dropout)
        self.centre_position = PairLinear(POINT_CHANNELS, channels)
        self.cell_position = Linear(POINT_CHANNELS, channels)
        self.cross_attention = Attention(channels, context_channels, dropout)
        self.feed_forward = FeedForward(channels, dropout)

    def forward(
        self, tokens: Tensor, positions: Tensor, centres: Tensor, context: Context, batch: HOIBatch
    ) -> Tensor:
        at = self.query_position(positions, batch.pairs), self.key_position(positions, batch.pairs)
        tokens = self.attention.among(tokens, *at, batch.pair_counts)
        at = self.centre_position(centres, batch.pairs), self.cell_position(context.positions)
        tokens = self.cross_attention.across(tokens, *at, batch.pair_counts, context)
        return self.feed_forward(tokens)
