"""UPT, the unary-pairwise transformer of Zhang, Campbell and Gould (CVPR 2022).

"Efficient Two-Stage Detection of Human-Object Interactions with a Novel Unary-Pairwise
Transformer", https://arxiv.org/abs/2112.01838. It computes what the authors' code does.
"""

from collections.abc import Mapping
from types import MappingProxyType

import torch
from torch import Tensor, nn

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

BRANCHES = 16
NORM_EPSILON = 1e-12  # Of the feed-forward blocks and the competitive layer.


@MODELS.register_module()
class UPTHead(PairTokenHead):
    """Boxes exchange messages, each pair becomes a token, and the tokens compete.

    It reads the features of ``GridFeatures(mean_only=True)``. Loss hooks may read ``pair``, the
    classifier's input, or ``fused``, the tokens before they compete.

    Args:
        channels: The width of a pairwise encoding. A pair's token is twice as wide.
        cooperative_layers: The number of layers on the boxes.
    """

    layer_options = MappingProxyType({"channels": 512, "cooperative_layers": 2})

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder_channels: Mapping[str, int],
        channels: int = 512,
        cooperative_layers: int = 2,
        dropout: float = 0.1,
        alpha: float = 0.5,
        gamma: float = 0.2,
    ) -> None:
        super().__init__(alpha, gamma)
        if channels % BRANCHES:
            raise InputError(f"UPTHead's channels must be a multiple of {BRANCHES}")
        image_channels = channels_of(encoder_channels, "grid_mean")
        box_channels = encoder_channels["box"]
        self.spatial = SpatialEncoder(channels)
        self.cooperative = nn.ModuleList(
            CooperativeLayer(box_channels, channels, dropout) for _ in range(cooperative_layers)
        )
        self.pair_appearance = PairLinear(box_channels, channels)
        self.pair_fusion = MultiBranchFusion(channels)
        self.image_appearance = Linear(image_channels, channels)
        self.image_fusion = MultiBranchFusion(channels)
        self.competitive = CompetitiveLayer(2 * channels, dropout)
        self.classifier = Linear(2 * channels, len(vocabulary.verbs))
        self.pair_channels = {"pair": 2 * channels, "fused": 2 * channels}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        # Every two boxes of an image, both ways, and then each box with itself.
        itself = torch.arange(len(batch.boxes), device=batch.boxes.device)
        ends = torch.cat([batch.edges.ends, torch.stack([itself, itself], dim=1)])  # (E, 2)
        encodings = self.spatial(batch, ends)  # (E, C)

        boxes = batch.features  # (N, D)
        for layer in self.cooperative:
            boxes = layer(boxes, encodings, ends)

        spatial = encodings.index_select(0, _edges_of_pairs(batch))  # (P, C)
        pair = self.pair_appearance(boxes, batch.pairs)  # (P, C)
        image = self.image_appearance(batch.named_features["grid_mean"])  # (B, C)
        image = image.index_select(0, batch.pair_images)  # (P, C)
        fused = torch.cat([self.pair_fusion(pair, spatial), self.image_fusion(image, spatial)], 1)
        tokens = self.competitive(fused, batch.pair_counts)  # (P, 2C)
        return HeadOutput({"verb": self.classifier(tokens)}, {"pair": tokens, "fused": fused})


class CooperativeLayer(nn.Module):
    """The modified encoder layer: attention among boxes that reads how each two of them lie.

    The paper's attention logit is linear in ``[sender, receiver, pair]``. The receiver's term and
    the bias are the same for all senders, and cancel in the softmax, so they are left out. The
    attention sums to 1, so the messages' linear layer runs after their sum, once per box.
    """

    def __init__(self, box_channels: int, channels: int, dropout: float) -> None:
        super().__init__()
        width = channels // ATTENTION_HEADS
        self.unary = Linear(box_channels, channels)
        self.pairwise = Linear(channels, channels)
        self.sender_attention = _like_linear(3 * width, ATTENTION_HEADS, width)
        self.pair_attention = _like_linear(3 * width, ATTENTION_HEADS, width)
        self.message_weight = _like_linear(width, ATTENTION_HEADS, width, width)
        self.message_bias = _like_linear(width, ATTENTION_HEADS, width)
        self.aggregate = Linear(channels, box_channels)
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(box_channels)
        self.feed_forward = FeedForward(box_channels, 4 * box_channels, dropout)

    def forward(self, boxes: Tensor, encodings: Tensor, ends: Tensor) -> Tensor:
        """Return (N, D) from (N, D) boxes, and the (E, C) encodings of (E, 2) sender, receiver."""
        senders, receivers = ends.unbind(dim=1)
        unary = in_heads(self.unary(boxes).relu())  # (N, H, L)
        pairwise = in_heads(self.pairwise(encodings).relu_())  # (E, H, L)
        logits = (unary * self.sender_attention).sum(dim=2).index_select(0, senders)
        logits = logits + (pairwise * self.pair_attention).sum(dim=2)  # (E, H)
        attention = _softmax_by_receiver(logits.float(), receivers, len(boxes))

        weighted = attention[:, :, None] * unary.index_select(0, senders) * pairwise  # (E, H, L)
        received = weighted.new_zeros(unary.shape).index_add(0, receivers, weighted)  # (N, H, L)
        messages = torch.einsum("nhl,hml->nhm", received, self.message_weight) + self.message_bias
        update = self.aggregate(messages.flatten(1).relu())
        return self.feed_forward(self.norm(boxes + self.dropout(update)))


class MultiBranchFusion(nn.Module):
    """The sum of 16 narrow branches, each ``fc3(relu(fc1(appearance) * fc2(spatial)))``.

    Laid side by side, the branches are three full-width layers. The head applies ``fc1``, once for
    each box or image.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spatial = Linear(channels, channels)
        self.output = Linear(channels, channels)
        with torch.no_grad():  # Start as the separate branches do, whose fan-in is narrow.
            self.output.weight.mul_(BRANCHES**0.5)
            self.output.bias.mul_(BRANCHES)

    def forward(self, appearance: Tensor, spatial: Tensor) -> Tensor:
        """Return (P, C) from the (P, C) ``fc1(appearance)`` and the (P, C) pairwise encodings."""
        return self.output((appearance * self.spatial(spatial)).relu_()).relu_()


class CompetitiveLayer(nn.Module):
    """A plain post-norm encoder layer over the pairs of each image."""

    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.query = Linear(channels, channels)
        self.key = Linear(channels, channels)
        self.value = Linear(channels, channels)
        self.aggregate = Linear(channels, channels)
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(channels, NORM_EPSILON)
        self.feed_forward = FeedForward(channels, 2 * channels, dropout)

    def forward(self, tokens: Tensor, counts: Tensor) -> Tensor:
        """Return (P, C) from (P, C) tokens, of which the images have (B,) ``counts``."""
        query, key, value = (in_heads(one(tokens)) for one in (self.query, self.key, self.value))
        attended = attend(query, key, value, (counts, counts), self.dropout.p * self.training)
        return self.feed_forward(self.norm(tokens + self.dropout(self.aggregate(attended))))


class FeedForward(nn.Module):
    """Two layers with a GELU, a residual connection, and then a norm."""

    def __init__(self, channels: int, hidden_channels: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Linear(channels, hidden_channels),
            nn.GELU(),
            Linear(hidden_channels, channels),
            Dropout(dropout),
        )
        self.norm = nn.LayerNorm(channels, NORM_EPSILON)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.layers(tokens))


def _edges_of_pairs(batch: HOIBatch) -> Tensor:
    """Return each pair's (P,) row among the edges, or among the loops that follow them."""
    subjects, objects = batch.pairs.unbind(dim=1)
    first_boxes = batch.instance_counts.cumsum(0) - batch.instance_counts
    first_box = copy_to(first_boxes, subjects.device)[batch.pair_images]
    edges = batch.edges.offsets[subjects] + objects - first_box - (objects > subjects).long()
    return torch.where(batch.objectless, len(batch.edges.ends) + subjects, edges)


def _softmax_by_receiver(logits: Tensor, receivers: Tensor, box_count: int) -> Tensor:
    """Normalise (E, H) logits over the senders of each box."""
    zeros = logits.new_zeros(box_count, ATTENTION_HEADS)
    rows = receivers[:, None].expand_as(logits)
    highest = zeros.scatter_reduce(0, rows, logits.detach(), "amax", include_self=False)
    weights = (logits - highest.index_select(0, receivers)).exp()
    return weights / zeros.index_add(0, receivers, weights).index_select(0, receivers)


def _like_linear(fan_in: int, *shape: int) -> nn.Parameter:
    """Return weights that start as those of an `nn.Linear` with ``fan_in`` inputs."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
