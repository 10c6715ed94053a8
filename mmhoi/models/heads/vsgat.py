"""VS-GATs: a visual and a semantic graph, combined, then read out for each pair."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.geometry import (
    LAYOUT_CHANNELS,
    SPATIAL_CHANNELS,
    layout_features,
    relative_scale,
    spatial_features,
)
from mmhoi.models.heads.base import Explanation, HeadOutput, HOIHead, RegionHeatmap
from mmhoi.models.heads.graph_attention import EdgeLinear, GraphAttention, SemanticAttention
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

GRAPHS = ("visual", "semantic", "unified", "combined")
BOX_CHANNELS = 7  # Equation 2's five numbers, and two counts.


@MODELS.register_module()
class VSGATHead(HOIHead):
    """The defaults are those of the authors' release. Its pair feature is ``readout``.

    Args:
        word_vectors: (objects, W), frozen.
        feature_channels: The width of the detector's features. With 0 a visual node is made
            from its box, its word vector and the image's instance counts.
        semantic_channels: The width of the semantic update; W if None.
        graphs: ``visual`` and ``semantic``, or one of them (ablations 01 and 02); ``combined``
            passes messages once more after both (05); ``unified`` replaces both (06).
        attention: False averages the neighbours (03).
        readout_spatial: False leaves the spatial features out of the readout (04).
        layout_channels: If not 0, `layout_features` and a small network on them take the place
            of the 16 spatial numbers.
        standardize_words: Centre the word vectors and scale them to unit variance. A text
            encoder's are so alike that a head with little else to go by learns slowly.
        readout_layers: The readout's hidden layers; the paper has one.
        crowd_discount: In the loss, each of an image's n pairs weighs ``n ** -crowd_discount``.
            With 0 all pairs weigh the same, and with 1 all images.
    """

    words: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        word_vectors: Tensor | None,
        feature_channels: int,
        channels: int = 1024,
        semantic_channels: int | None = None,
        graphs: Sequence[str] = ("visual", "semantic"),
        attention: bool = True,
        readout_spatial: bool = True,
        layout_channels: int = 0,
        standardize_words: bool = False,
        readout_layers: int = 1,
        dropout: float = 0.3,
        crowd_discount: float = 0,
    ) -> None:
        super().__init__()
        if word_vectors is None:
            raise InputError("VS-GAT needs word vectors: set model.word_vectors")
        if not set(graphs) - {"combined"} or not set(graphs) <= set(GRAPHS):
            raise InputError(f"model.head.graphs is {graphs}; choose among {GRAPHS}")
        self.reads_features = feature_channels > 0
        self.readout_spatial = readout_spatial
        self.crowd_discount = crowd_discount
        self.dropout = nn.Dropout(dropout)

        # What the graphs are given: words, the boxes' geometry, and visual nodes.
        self.register_buffer("words", _word_table(word_vectors, standardize_words))
        words = word_vectors.shape[1]
        self.layout = _layout_encoder(layout_channels) if layout_channels else None
        spatial = LAYOUT_CHANNELS + layout_channels if layout_channels else SPATIAL_CHANNELS
        nodes = feature_channels or BOX_CHANNELS + words
        projects = nodes != channels and {"visual", "unified"} & set(graphs)
        self.project = nn.Sequential(*(_layer(nodes, channels) if projects else ()))

        # The graphs. Their nodes are joined, so the widths add up.
        self.graphs, width = nn.ModuleDict(), 0
        if "visual" in graphs:
            self.graphs["visual"] = GraphAttention(channels, spatial, channels, attention)
            width += channels
        if "semantic" in graphs:
            updated = semantic_channels or words
            self.graphs["semantic"] = SemanticAttention(words, channels, updated, attention)
            width += updated
        if "unified" in graphs:
            self.graphs["unified"] = GraphAttention(channels + words, spatial, channels, attention)
            width += channels
        if "combined" in graphs:
            self.graphs["combined"] = GraphAttention(width, spatial, width, attention)

        self.readout = EdgeLinear(width, spatial if readout_spatial else 0, channels)
        self.readout.edge.requires_grad_(readout_spatial)
        self.deeper = nn.Sequential()
        for _ in range(readout_layers - 1):
            self.deeper.extend(_layer(channels, channels))
        self.classifier = nn.Linear(channels, len(vocabulary.verbs))
        self.pair_channels = {"readout": channels}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        """Equation 14, before its sigmoid."""
        nodes, _ = self.pass_messages(batch)
        subjects, subject_of = batch.subjects
        ends = torch.stack([subject_of, batch.pairs[:, 1]], dim=1)
        spatial = self._spatial(batch, batch.pairs) if self.readout_spatial else None
        feature = self.deeper(self.readout(nodes.index_select(0, subjects), nodes, ends, spatial))
        return HeadOutput({"verb": self.classifier(self.dropout(feature))}, {"readout": feature})

    def label_weights(self, batch: HOIBatch) -> Tensor:
        weights = super().label_weights(batch)
        if not self.crowd_discount:
            return weights
        pairs_in_image = _group_sizes(batch.pair_images, len(batch.sizes))
        return weights * pairs_in_image[:, None] ** -self.crowd_discount

    def explain(
        self, maps: Maps | None, batch: HOIBatch, pair: int, verb: int, heatmap: RegionHeatmap
    ) -> list[Explanation]:
        """The subject's attention to the other instances, in each graph."""
        own_edges = batch.edges.ends[:, 0] == batch.pairs[pair, 0]
        neighbours = batch.edges.ends[own_edges, 1].tolist()
        explanations = []
        for graph, weights in self.pass_messages(batch)[1].items():
            attention = dict(zip(neighbours, weights[own_edges].tolist(), strict=True))
            explanations.append(Explanation(f"{graph}_attention", attention=attention))
        return explanations

    def pass_messages(self, batch: HOIBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the (N, D) joined nodes, and each graph's (E,) attention on ``batch.edges``."""
        graphs, edges = self.graphs, batch.edges
        labels = batch.labels.clamp(max=len(self.words) - 1)
        if set(graphs) != {"semantic"}:
            spatial = self._spatial(batch, edges.ends)  # (E, S)
            visual = self.project(self._visual_nodes(batch, labels))  # (N, C)

        results: dict[str, tuple[Tensor, Tensor]] = {}  # Each graph's nodes and attention.
        if "visual" in graphs:
            results["visual"] = graphs["visual"](visual, spatial, edges)
        if "semantic" in graphs:
            results["semantic"] = graphs["semantic"](self.words, labels, edges)
        if "unified" in graphs:
            both = torch.cat([visual, self.words[labels]], dim=1)
            results["unified"] = graphs["unified"](both, spatial, edges)
        nodes = torch.cat([self.dropout(updated) for updated, _ in results.values()], dim=1)
        if "combined" in graphs:
            results["combined"] = graphs["combined"](nodes, spatial, edges)
            nodes = self.dropout(results["combined"][0])
        return nodes, {name: attention for name, (_, attention) in results.items()}

    def _visual_nodes(self, batch: HOIBatch, labels: Tensor) -> Tensor:
        """The detector's features or, for a head with none, what can be said of a box alone."""
        if self.reads_features:
            if not batch.features.shape[1]:
                raise InputError("this head reads the detector's features, but has no detector")
            return batch.features
        images, image_count, classes = batch.instance_images, len(batch.sizes), len(self.words)
        # Attention averages, so it cannot count: how many share the image, and the class too.
        in_image = _group_sizes(images, image_count)
        in_class = _group_sizes(images * classes + labels, image_count * classes)
        counts = torch.stack([in_image, in_class], dim=1).log()
        scale = relative_scale(batch.boxes, batch.sizes[images])
        return torch.cat([scale, counts, self.words[labels]], dim=1)

    def _spatial(self, batch: HOIBatch, ends: Tensor) -> Tensor:
        """Return the (E, S) geometry of (E, 2) pairs of instances."""
        first, second = batch.boxes[ends].unbind(dim=1)
        sizes = batch.sizes[batch.instance_images[ends[:, 0]]]
        if self.layout is None:
            return spatial_features(first, second, sizes)
        layout = layout_features(first, second, sizes)
        return torch.cat([layout, self.layout(layout)], dim=1)


def _word_table(vectors: Tensor, standardize: bool) -> Tensor:
    """Return the objects' vectors, and a row of zeros for classes not in the vocabulary."""
    if standardize:
        centred = vectors - vectors.mean(dim=0)
        vectors = centred / centred.square().mean().sqrt().clamp(min=1e-6)
    return torch.cat([vectors, torch.zeros(1, vectors.shape[1])])


def _group_sizes(keys: Tensor, groups: int) -> Tensor:
    """Return, for each of (N,) keys below ``groups``, how many of them equal it."""
    ones = torch.ones_like(keys, dtype=torch.float32)
    return ones.new_zeros(groups).index_add(0, keys, ones)[keys]  # `bincount` would wait for a GPU.


def _layer(in_channels: int, channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_channels, channels), nn.ReLU(inplace=True))


def _layout_encoder(channels: int) -> nn.Module:
    return _layer(LAYOUT_CHANNELS, channels) + _layer(channels, channels)
