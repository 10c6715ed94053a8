"""VS-GATs' graph attention (equations 7 to 13), over all graphs of a batch at once."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.structures.batch import Edges


def edge_softmax(edges: Edges, logits: Tensor) -> Tensor:
    """Equation 7: normalise (E,) logits over the edges of each node."""
    i, logits = edges.ends[:, 0], logits.float()
    per_node = logits.new_zeros(len(edges.offsets))
    highest = per_node.scatter_reduce(0, i, logits.detach(), "amax", include_self=False)
    weights = (logits - highest[i]).exp()
    return weights / per_node.index_add(0, i, weights).index_select(0, i)


def weighted_sum(edges: Edges, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return each node's sum of ``weights * table[rows]``, never making that (E, D) tensor."""
    if torch.__version__ < "2.6" and not table.requires_grad:
        table = table.detach().requires_grad_()  # Or the PyTorch of compiled mmcv crashes.
    return F.embedding_bag(
        rows, table.float(), edges.offsets, mode="sum", per_sample_weights=weights
    )


class EdgeLinear(nn.Module):
    """A linear layer and a ReLU on ``[h_i, s_ij, h_j]``, with the wide products made per node."""

    def __init__(self, node_channels: int, edge_channels: int, channels: int) -> None:
        super().__init__()
        whole = nn.Linear(2 * node_channels + edge_channels, channels)
        parts = whole.weight.detach().split([node_channels, edge_channels, node_channels], dim=1)
        self.first, self.edge, self.second = (nn.Parameter(part.clone()) for part in parts)
        self.bias = whole.bias

    def forward(self, first: Tensor, second: Tensor, ends: Tensor, edges: Tensor | None) -> Tensor:
        """Return (E, channels).

        Args:
            first: The features of the nodes that ``ends[:, 0]`` indexes.
            second: The features of the nodes that ``ends[:, 1]`` indexes.
            edges: (E, edge_channels), if there are any.
        """
        products = torch.cat(
            [F.linear(first, self.first, self.bias), F.linear(second, self.second)]
        )
        rows = torch.stack([ends[:, 0], ends[:, 1] + len(first)], dim=1)
        summed = F.embedding_bag(rows, products.float(), mode="sum")
        if edges is not None:
            summed = summed.addmm_(edges.float(), self.edge.T)
        return summed.relu_()


class GraphAttention(nn.Module):
    """The visual graph, equations 8 to 10: edges carry features, and join the messages.

    Args:
        attention: False averages the neighbours instead (equation 5).
    """

    def __init__(self, channels: int, edge_channels: int, out_channels: int, attention: bool):
        super().__init__()
        self.edge = EdgeLinear(channels, edge_channels, channels)
        self.attention = nn.Linear(channels, 1) if attention else None
        self.update = nn.Linear(2 * channels, out_channels)

    def forward(self, nodes: Tensor, spatial: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Return the (N, out_channels) updated nodes and the (E,) attention."""
        features = self.edge(nodes, nodes, edges.ends, spatial)
        if self.attention is None:
            weights = edge_softmax(edges, features.new_zeros(len(features)))
        else:
            weights = edge_softmax(edges, F.leaky_relu(self.attention(features), 0.2).squeeze(1))
        every_edge = torch.arange(len(features), device=features.device)
        context = weighted_sum(edges, nodes, edges.ends[:, 1].contiguous(), weights)
        context = context + weighted_sum(edges, features, every_edge, weights)
        return self.update(torch.cat([nodes, context], dim=1)).relu_(), weights


class SemanticAttention(nn.Module):
    """The semantic graph, equations 11 to 13. An edge depends only on its two classes."""

    def __init__(self, word_channels: int, channels: int, out_channels: int, attention: bool):
        super().__init__()
        self.edge = EdgeLinear(word_channels, 0, channels) if attention else None
        self.attention = nn.Linear(channels, 1) if attention else None
        self.update = nn.Linear(2 * word_channels, out_channels)
        if self.edge is not None:
            self.edge.edge.requires_grad_(False)  # It has no columns, and gets no gradient.

    def forward(self, words: Tensor, labels: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Return the (N, out_channels) updated nodes and the (E,) attention.

        Args:
            words: (classes, word_channels) vectors.
            labels: (N,) the class of each node.
        """
        logits = words.new_zeros(len(edges.ends))
        if self.edge is not None and self.attention is not None:
            ends = edges.kinds.clamp(max=len(words) - 1)
            logits = F.leaky_relu(self.attention(self.edge(words, words, ends, None)), 0.2)
            logits = logits.squeeze(1).index_select(0, edges.kind_of)
        weights = edge_softmax(edges, logits)
        context = weighted_sum(edges, words, labels[edges.ends[:, 1]], weights)
        return self.update(torch.cat([words[labels], context], dim=1)).relu_(), weights
