"""MMDetection's DETR, rebuilt for a CPU: its ResNet in int8, and its transformer in floats."""

from typing import Any

from torch import Tensor, nn

from mmhoi.perception.int8.resnet import Int8ResNet, Scales
from mmhoi.perception.layers import PackedLinear, attend
from mmhoi.perception.precision import fastest_float


def use_int8(detr: Any, scales: Scales) -> None:
    """Replace the costly layers of a DETR. It then takes no padded batch."""
    detr.backbone = Int8ResNet(detr.backbone, scales)
    for layer in detr.decoder.layers:
        layer.cross_attn.attn = Attention(layer.cross_attn.attn)
    for layer in [*detr.encoder.layers, *detr.decoder.layers]:
        layer.self_attn.attn = Attention(layer.self_attn.attn)
        (widen, *_), narrow, _ = layer.ffn.layers
        layer.ffn.layers = nn.Sequential(
            PackedLinear(widen.weight, widen.bias, fastest_float(), "relu"),
            PackedLinear(narrow.weight, narrow.bias, fastest_float()),
        )


class Attention(nn.Module):
    """Stands for an `nn.MultiheadAttention` without masks. Its tensors are (L, B, D)."""

    def __init__(self, layer: nn.MultiheadAttention) -> None:
        super().__init__()
        self.heads = layer.num_heads
        parts = zip(layer.in_proj_weight.chunk(3), layer.in_proj_bias.chunk(3), strict=True)
        self.projections = nn.ModuleList(PackedLinear(*part, fastest_float()) for part in parts)
        self.merge = PackedLinear(layer.out_proj.weight, layer.out_proj.bias, fastest_float())

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: None, key_padding_mask: None
    ) -> tuple[Tensor, None]:
        assert attn_mask is None and key_padding_mask is None, "in int8, DETR takes no padding"
        both = zip(self.projections, (query, key, value), strict=True)
        query, key, value = (project(tokens.transpose(0, 1)) for project, tokens in both)
        return self.merge(attend(query, key, value, self.heads)).transpose(0, 1), None
