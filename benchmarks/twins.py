"""The papers' forms of our fast paths, written straight from them. Tests compare the two."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.models.geometry import spatial_features
from mmhoi.models.heads import VSGATHead
from mmhoi.models.heads.context_attention import ContextAttention, pointwise
from mmhoi.models.heads.graph_attention import EdgeLinear
from mmhoi.structures.batch import HOIBatch


def per_pair_context(block: ContextAttention, appearance: Tensor, image_map: Tensor) -> Tensor:
    """Table 10's stage P1, line by line, for (R, C) boxes of one (C, H, W) map."""

    def conv(layer: nn.Linear, maps: Tensor) -> Tensor:
        """Conv 1x1 and ReLU, with the channels last."""
        return (
            pointwise(maps.permute(0, 3, 1, 2), layer.weight, layer.bias)
            .relu_()
            .permute(0, 2, 3, 1)
        )

    features = image_map.permute(1, 2, 0)[None]
    fc2 = block.query(appearance).relu()
    conv1, conv2 = conv(block.key, features), conv(block.value, features)
    attention = (fc2[:, None, None] * conv1).mean(dim=3)
    if block.softmax:
        attention = attention.flatten(1).softmax(dim=1).view_as(attention)
    return conv(block.output, attention[..., None] * conv2).mean(dim=(1, 2))


def joined_linear(split: EdgeLinear) -> nn.Linear:
    """Return the one layer on ``[h_i, s_ij, h_j]`` that an `EdgeLinear` stands for."""
    weight = torch.cat([split.first, split.edge, split.second], dim=1).detach()
    layer = nn.Linear(*weight.shape[::-1])
    layer.load_state_dict({"weight": weight, "bias": split.bias})
    return layer


class PerEdgeVSGAT(nn.Module):
    """Equations 7 to 14 with a head's weights, batched over B graphs of n nodes each."""

    def __init__(self, head: VSGATHead) -> None:
        super().__init__()
        self.words = head.words
        visual, semantic = head.graphs["visual"], head.graphs["semantic"]
        self.edge, self.word_edge, self.readout = (
            joined_linear(layer)  # type: ignore[arg-type]
            for layer in (visual.edge, semantic.edge, head.readout)
        )
        self.attention, self.update = _copy(visual.attention), _copy(visual.update)
        self.word_attention, self.word_update = _copy(semantic.attention), _copy(semantic.update)
        self.classifier = _copy(head.classifier)

    def forward(self, batch: HOIBatch) -> Tensor:
        h, w, n = batch.features, self.words[batch.labels], int(batch.instance_counts[0])
        i, j = (~torch.eye(n, dtype=torch.bool, device=h.device)).nonzero().T
        firsts = torch.arange(0, len(h), n, device=h.device)[:, None]
        i, j = (firsts + i).flatten(), (firsts + j).flatten()

        def spatial(a: Tensor, b: Tensor) -> Tensor:
            sizes = batch.sizes[batch.instance_images[a]]
            return spatial_features(batch.boxes[a], batch.boxes[b], sizes)

        def aggregate(logits: Tensor, messages: Tensor) -> Tensor:
            alpha = F.leaky_relu(logits, 0.2).view(len(h), 1, n - 1).softmax(dim=2)  # 7
            return (alpha @ messages.view(len(h), n - 1, -1)).squeeze(1)

        h_j, w_j = h[j], w[j]
        h_e = self.edge(torch.cat([h[i], spatial(i, j), h_j], dim=1)).relu_()  # 8
        z_h = aggregate(self.attention(h_e), h_j + h_e)  # 9
        h_new = self.update(torch.cat([h, z_h], dim=1)).relu_()  # 10
        w_e = self.word_edge(torch.cat([w[i], w_j], dim=1)).relu_()
        z_w = aggregate(self.word_attention(w_e), w_j)  # 11, 12
        w_new = self.word_update(torch.cat([w, z_w], dim=1)).relu_()  # 13
        gamma, (s, o) = torch.cat([h_new, w_new], dim=1), batch.pairs.T
        a = torch.cat([gamma.index_select(0, s), spatial(s, o), gamma.index_select(0, o)], dim=1)
        return self.classifier(self.readout(a).relu_())  # 14


def _copy(layer: object) -> nn.Linear:
    assert isinstance(layer, nn.Linear)
    twin = nn.Linear(layer.in_features, layer.out_features)
    twin.load_state_dict(layer.state_dict())
    return twin
