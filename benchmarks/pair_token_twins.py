"""UPT's and PViC's heads in the structure of their authors' code, to compare ours with.

They loop over images, attention heads and branches, and join each pair's inputs. Their weights
have the names and shapes of the released files.
"""

# mypy: disable-error-code="union-attr, operator, index"

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.swin_transformer import SwinTransformerBlockV2
from torchvision.ops import FeaturePyramidNetwork, box_iou

from mmhoi.structures.batch import HOIBatch

HEADS = 8
BRANCHES = 16


class Image(NamedTuple):
    """One image's n boxes, in the detector's pixels, and the (P,) two ends of its pairs."""

    boxes: Tensor
    size: Tensor
    tokens: Tensor
    subjects: Tensor
    objects: Tensor


def images_of(batch: HOIBatch) -> Iterator[tuple[int, Image]]:
    """Yield the images that have pairs, with their indices."""
    for index, size in enumerate(batch.named_features["input_size"]):
        rows = (batch.instance_images == index).nonzero()[:, 0]
        pairs = batch.pairs[batch.pair_images == index]
        if len(pairs):
            boxes = batch.boxes[rows] * (size / batch.sizes[index]).repeat(2)
            yield index, Image(boxes, size, batch.features[rows], *(pairs - rows[0]).T)


def all_spatial_features(image: Image) -> Tensor:
    """Return (n, n, 36)."""
    count = len(image.boxes)
    first, second = image.boxes.repeat_interleave(count, 0), image.boxes.repeat(count, 1)
    width, height = image.size
    (x1, y1), (x2, y2) = ((box[:, :2] + box[:, 2:]).T / 2 for box in (first, second))
    (w1, h1), (w2, h2) = ((box[:, 2:] - box[:, :2]).T for box in (first, second))
    across, down = (x2 - x1).abs() / (w1 + 1e-10), (y2 - y1).abs() / (h1 + 1e-10)
    values = [
        *(x1 / width, y1 / height, x2 / width, y2 / height),
        *(w1 / width, h1 / height, w2 / width, h2 / height),
        *(w1 * h1 / (width * height), w2 * h2 / (width * height), w2 * h2 / (w1 * h1 + 1e-10)),
        *(w1 / (h1 + 1e-10), w2 / (h2 + 1e-10), box_iou(first, second).diag()),
        *((x2 > x1) * across, (x2 < x1) * across, (y2 > y1) * down, (y2 < y1) * down),
    ]
    table = torch.stack(values, dim=1).view(count, count, -1)
    return torch.cat([table, (table + 1e-10).log()], dim=2)


def attention(query: Tensor, key: Tensor, value: Tensor, dropout: nn.Dropout) -> Tensor:
    """Multi-head attention on (rows, C) tensors, with its weights written out."""
    query, key, value = (x.unflatten(1, (HEADS, -1)).transpose(0, 1) for x in (query, key, value))
    weights = (query @ key.transpose(1, 2) / math.sqrt(query.shape[2])).softmax(dim=2)
    return (dropout(weights) @ value).transpose(0, 1).flatten(1)


def layers(*widths: int) -> nn.Sequential:
    """Return linear layers, each with a ReLU."""
    pairs = pairwise(widths)
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


def linears(count: int, inputs: int, outputs: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(inputs, outputs) for _ in range(count))


def named(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


class SlowUPT(nn.Module):
    def __init__(self, verbs: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.interaction_head = named(
            spatial_head=layers(36, 128, 256, 512),
            coop_layer=named(mod_enc=nn.ModuleList(_Cooperative(dropout) for _ in range(2))),
            mbf=_Branches(512),
            mbf_g=_Branches(2048),
            comp_layer=_Competitive(dropout),
            box_pair_predictor=nn.Linear(1024, verbs),
        )

    def forward(self, batch: HOIBatch) -> list[Tensor]:
        """Return the (P, V) logits that have a loss."""
        head = self.interaction_head
        results = []
        for index, image in images_of(batch):
            encodings = head.spatial_head(all_spatial_features(image))
            tokens = image.tokens
            for layer in head.coop_layer.mod_enc:
                tokens = layer(tokens, encodings)
            joined = torch.cat([tokens[image.subjects], tokens[image.objects]], dim=1)
            spatial = encodings[image.subjects, image.objects]
            whole = batch.named_features["grid_mean"][index, None]
            pairs = torch.cat([head.mbf(joined, spatial), head.mbf_g(whole, spatial)], dim=1)
            results.append(head.comp_layer(pairs))
        return [head.box_pair_predictor(torch.cat(results))]


class _Branches(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.fc_1 = linears(BRANCHES, inputs, 32)
        self.fc_2 = linears(BRANCHES, 512, 32)
        self.fc_3 = linears(BRANCHES, 32, 512)

    def forward(self, appearance: Tensor, spatial: Tensor) -> Tensor:
        branches = zip(self.fc_1, self.fc_2, self.fc_3, strict=True)
        outputs = [last((one(appearance) * two(spatial)).relu()) for one, two, last in branches]
        return torch.stack(outputs).sum(dim=0).relu()


class _FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.ffn = nn.Sequential(
            nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width), nn.Dropout(dropout)
        )
        self.norm = nn.LayerNorm(width, 1e-12)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.ffn(tokens))


class _Cooperative(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.unary = nn.Linear(256, 512)
        self.pairwise = nn.Linear(512, 512)
        self.attn = linears(HEADS, 192, 1)
        self.message = linears(HEADS, 64, 64)
        self.aggregate = nn.Linear(512, 256)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(256)
        self.ffn = _FeedForward(256, 1024, dropout)

    def forward(self, tokens: Tensor, encodings: Tensor) -> Tensor:
        rows = torch.arange(len(tokens), device=tokens.device)
        i, j = torch.meshgrid(rows, rows, indexing="ij")
        unary = self.unary(tokens).relu().unflatten(-1, (HEADS, -1)).movedim(-2, 0)
        pairwise = self.pairwise(encodings).relu().unflatten(-1, (HEADS, -1)).movedim(-2, 0)
        joined = torch.cat([unary[:, i], unary[:, j], pairwise], dim=3)  # (H, n, n, 3L)
        senders = unary[:, :, None].repeat(1, 1, len(tokens), 1)
        heads = zip(self.attn, self.message, joined, senders, pairwise, strict=True)
        received = [
            (logit(inputs).softmax(dim=0) * message(sender * pair)).sum(dim=0)
            for logit, message, inputs, sender, pair in heads
        ]
        update = self.aggregate(torch.cat(received, dim=1).relu())
        return self.ffn(self.norm(tokens + self.dropout(update)))


class _Competitive(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.attention = named(
            attention=named(**{name: nn.Linear(1024, 1024) for name in ("query", "key", "value")}),
            output=named(aggregate=nn.Linear(1024, 1024), norm=nn.LayerNorm(1024, 1e-12)),
        )
        self.dropout = nn.Dropout(dropout)
        self.ffn = _FeedForward(1024, 2048, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (layer(tokens) for layer in self.attention.attention.values())
        output = self.attention.output
        update = output.aggregate(attention(query, key, value, self.dropout))
        return self.ffn(output.norm(tokens + self.dropout(update)))


def sines(x: Tensor, y: Tensor) -> Tensor:
    """Return (N, 256) for (N,) coordinates from 0 to 1."""
    channel = torch.arange(128, device=x.device)
    angles = [2 * math.pi * one[:, None] / 20 ** (2 * (channel // 2) / 128) for one in (y, x)]
    return torch.cat([torch.where(channel % 2 == 0, a.sin(), a.cos()) for a in angles], dim=1)


class SlowPViC(nn.Module):
    def __init__(self, verbs: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.ho_matcher = named(
            ref_anchor_head=layers(256, 256, 2)[:-1],
            spatial_head=layers(36, 128, 256, 384),
            encoder=named(layers=nn.ModuleList(_BoxLayer(dropout) for _ in range(2))),
            mmf=named(
                fc1=nn.Linear(512, 384),
                fc2=nn.Linear(384, 384),
                ln1=nn.LayerNorm(384),
                ln2=nn.LayerNorm(384),
                mlp=layers(768, 576, 384),
            ),
        )
        block = SwinTransformerBlockV2(256, HEADS, [8, 8], [0, 0])
        self.feature_head = named(
            fpn=FeaturePyramidNetwork([2048], 256),
            layers=nn.ModuleList([nn.Identity(), named(blocks=nn.Sequential(block))]),
        )
        self.decoder = named(
            layers=nn.ModuleList(_PairLayer(dropout) for _ in range(2)), norm=nn.LayerNorm(384)
        )
        self.binary_classifier = nn.Linear(384, verbs)

    def forward(self, batch: HOIBatch) -> list[Tensor]:
        """Return the (P, V) logits that have a loss, the last layer's first."""
        matcher = self.ho_matcher
        results = []
        for index, image in images_of(batch):
            ends = image.subjects, image.objects
            x1, y1, x2, y2 = (image.boxes / image.size.repeat(2)).T
            centres = sines((x1 + x2) / 2, (y1 + y2) / 2)
            boxes = torch.cat([centres, sines(x2 - x1, y2 - y1)], dim=1)
            width, height = matcher.ref_anchor_head(image.tokens).sigmoid().T
            scales = torch.stack([height / (y2 - y1), width / (x2 - x1)], dim=1)
            centres = centres * scales.repeat_interleave(128, dim=1)
            tokens = image.tokens
            for layer in matcher.encoder.layers:
                tokens = layer(tokens, boxes)
            tokens, boxes, centres = (
                torch.cat([rows[end] for end in ends], dim=1) for rows in (tokens, boxes, centres)
            )
            spatial = matcher.spatial_head(all_spatial_features(image))[ends]
            mmf = matcher.mmf
            joined = torch.cat([mmf.ln1(mmf.fc1(tokens)), mmf.ln2(mmf.fc2(spatial))], dim=1)
            queries = mmf.mlp(joined.relu())
            cells, places = self._context(batch, index)
            outputs = []
            for layer in self.decoder.layers:
                queries = layer(queries, boxes, centres, cells, places)
                outputs.append(self.decoder.norm(queries))
            results.append(torch.stack(outputs[::-1]))
        return list(self.binary_classifier(torch.cat(results, dim=1)))

    def _context(self, batch: HOIBatch, index: int) -> tuple[Tensor, Tensor]:
        shapes = batch.named_features["grid_shape"]
        height, width = shapes[index].tolist()
        grid = batch.named_features["grid"].split(shapes.prod(dim=1).tolist())[index]
        grid = self.feature_head.fpn({"last": grid.T.reshape(1, -1, height, width)})["last"]
        cells = self.feature_head.layers[1].blocks(grid.permute(0, 2, 3, 1)).flatten(0, 2)
        ones = cells.new_ones(height, width)
        x, y = ones.cumsum(1) / (width + 1e-6), ones.cumsum(0) / (height + 1e-6)
        return cells, sines(x.flatten(), y.flatten())


def _relu_feed_forward(width: int, dropout: float) -> nn.Sequential:
    wide = 4 * width
    return nn.Sequential(
        nn.Linear(width, wide), nn.ReLU(), nn.Dropout(dropout), nn.Linear(wide, width)
    )


class _BoxLayer(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = linears(3, 256, 256)
        self.qpos_proj, self.kpos_proj = linears(2, 512, 256)
        self.attn = named(out_proj=nn.Linear(256, 256))
        self.ffn = _relu_feed_forward(256, dropout)
        self.ln1, self.ln2 = (nn.LayerNorm(256) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, boxes: Tensor) -> Tensor:
        query = self.q_proj(tokens) + self.qpos_proj(boxes)
        key = self.k_proj(tokens) + self.kpos_proj(boxes)
        update = self.attn.out_proj(attention(query, key, self.v_proj(tokens), self.dropout))
        tokens = self.ln1(tokens + self.dropout(update))
        return self.ln2(tokens + self.dropout(self.ffn(tokens)))


class _PairLayer(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.q_attn_q_proj, self.q_attn_k_proj, self.q_attn_v_proj = linears(3, 384, 384)
        self.q_attn_qpos_proj, self.q_attn_kpos_proj = linears(2, 1024, 384)
        self.qk_attn_q_proj = nn.Linear(384, 384)
        self.qk_attn_qpos_proj = nn.Linear(512, 384)
        self.qk_attn_k_proj, self.qk_attn_v_proj, self.qk_attn_kpos_proj = linears(3, 256, 384)
        self.q_attn, self.qk_attn = (named(out_proj=nn.Linear(384, 384)) for _ in range(2))
        self.ffn = _relu_feed_forward(384, dropout)
        self.ln1, self.ln2, self.ln3 = (nn.LayerNorm(384) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, pairs: Tensor, boxes: Tensor, centres: Tensor, cells: Tensor, places: Tensor
    ) -> Tensor:
        def joined(*parts: Tensor) -> Tensor:
            return torch.cat([part.unflatten(1, (HEADS, -1)) for part in parts], dim=2).flatten(1)

        query = self.q_attn_q_proj(pairs) + self.q_attn_qpos_proj(boxes)
        key = self.q_attn_k_proj(pairs) + self.q_attn_kpos_proj(boxes)
        update = attention(query, key, self.q_attn_v_proj(pairs), self.dropout)
        pairs = self.ln1(pairs + self.dropout(self.q_attn.out_proj(update)))
        query = joined(self.qk_attn_q_proj(pairs), self.qk_attn_qpos_proj(centres))
        key = joined(self.qk_attn_k_proj(cells), self.qk_attn_kpos_proj(places))
        update = attention(query, key, self.qk_attn_v_proj(cells), self.dropout)
        pairs = self.ln2(pairs + self.dropout(self.qk_attn.out_proj(update)))
        return self.ln3(pairs + self.dropout(self.ffn(pairs)))
