"""VS-GATs: a visual and a semantic graph, combined, then read out for each pair."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models import geometry
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.models.heads.graph_attention import EdgeLinear, Edges, GraphAttention, SemanticAttention
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

GRAPHS = ("visual", "semantic", "unified", "combined")
BOX_CHANNELS = 7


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
        word_channels = word_vectors.shape[1]
        if standardize_words:
            centred = word_vectors - word_vectors.mean(dim=0)
            word_vectors = centred / centred.square().mean().sqrt().clamp(min=1e-6)
        # The row of zeros is for classes that are not in the vocabulary.
        self.register_buffer("words", torch.cat([word_vectors, torch.zeros(1, word_channels)]))
        self.reads_features = feature_channels > 0
        self.readout_spatial = readout_spatial
        self.crowd_discount = crowd_discount
        self.dropout = nn.Dropout(dropout)
        self.layout = _layout_encoder(layout_channels) if layout_channels else None
        spatial = (
            geometry.LAYOUT_CHANNELS + layout_channels
            if layout_channels
            else geometry.SPATIAL_CHANNELS
        )

        self.project: nn.Module = nn.Identity()
        node_channels = feature_channels or BOX_CHANNELS + word_channels
        if node_channels != channels and {"visual", "unified"} & set(graphs):
            self.project = nn.Sequential(nn.Linear(node_channels, channels), nn.ReLU(inplace=True))

        self.graphs, width = nn.ModuleDict(), 0
        if "visual" in graphs:
            self.graphs["visual"] = GraphAttention(channels, spatial, channels, attention)
            width += channels
        if "semantic" in graphs:
            updated = semantic_channels or word_channels
            self.graphs["semantic"] = SemanticAttention(word_channels, channels, updated, attention)
            width += updated
        if "unified" in graphs:
            both = channels + word_channels
            self.graphs["unified"] = GraphAttention(both, spatial, channels, attention)
            width += channels
        if "combined" in graphs:
            self.graphs["combined"] = GraphAttention(width, spatial, width, attention)

        self.readout = EdgeLinear(width, spatial if readout_spatial else 0, channels)
        self.readout.edge.requires_grad_(readout_spatial)
        self.deeper = nn.Sequential()
        for _ in range(readout_layers - 1):
            self.deeper.extend(nn.Sequential(nn.Linear(channels, channels), nn.ReLU(inplace=True)))
        self.classifier = nn.Linear(channels, len(vocabulary.verbs))
        self.pair_channels = {"readout": channels}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        """Equation 14, before its sigmoid."""
        nodes, _ = self.pass_messages(
            batch, Edges.complete(batch.instance_counts, self.words.device)
        )
        subjects, subject_of = batch.subjects
        ends = torch.stack([subject_of, batch.pairs[:, 1]], dim=1)
        spatial = self._spatial(batch, batch.pairs) if self.readout_spatial else None
        feature = self.deeper(self.readout(nodes.index_select(0, subjects), nodes, ends, spatial))
        return HeadOutput({"verb": self.classifier(self.dropout(feature))}, {"readout": feature})

    def label_weights(self, batch: HOIBatch) -> Tensor:
        weights = super().label_weights(batch)
        if not self.crowd_discount:
            return weights
        return weights * _group_sizes(batch.pair_images).float()[:, None] ** -self.crowd_discount

    def pass_messages(self, batch: HOIBatch, edges: Edges) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the (N, D) nodes of the combined graph, and each graph's (E,) attention."""
        labels = batch.labels.clamp(max=len(self.words) - 1)
        inputs: dict[str, tuple[Tensor, Tensor]] = {"semantic": (self.words, labels)}
        if set(self.graphs) != {"semantic"}:
            spatial = self._spatial(batch, edges.ends)
            visual = self.project(self._visual_nodes(batch, labels))
            inputs["visual"] = visual, spatial
            if "unified" in self.graphs:
                inputs["unified"] = torch.cat([visual, self.words[labels]], dim=1), spatial
        updated: list[Tensor] = []
        attention = {}
        for name, graph in self.graphs.items():
            if name == "combined":
                inputs[name], updated = (torch.cat(updated, dim=1), spatial), []
            nodes, attention[name] = graph(*inputs[name], edges)
            updated.append(self.dropout(nodes))
        return torch.cat(updated, dim=1), attention

    def _visual_nodes(self, batch: HOIBatch, labels: Tensor) -> Tensor:
        if not self.reads_features:
            scale = geometry.relative_scale(batch.boxes, batch.sizes[batch.instance_images])
            # Attention averages, so it cannot count: how many share the image, and the class.
            kinds = batch.instance_images * len(self.words) + labels
            counts = [_group_sizes(keys) for keys in (batch.instance_images, kinds)]
            return torch.cat([scale, torch.stack(counts, dim=1).log(), self.words[labels]], dim=1)
        if not batch.features.shape[1]:
            raise InputError("this head reads the detector's features: use instances='detected'")
        return batch.features

    def _spatial(self, batch: HOIBatch, ends: Tensor) -> Tensor:
        first, second = batch.boxes[ends].unbind(dim=1)
        sizes = batch.sizes[batch.instance_images[ends[:, 0]]]
        if self.layout is None:
            return geometry.spatial_features(first, second, sizes)
        layout = geometry.layout_features(first, second, sizes)
        return torch.cat([layout, self.layout(layout)], dim=1)


def _group_sizes(keys: Tensor) -> Tensor:
    """Return, for each of (N,) keys, how many of them equal it."""
    return keys.bincount()[keys]


def _layout_encoder(channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(geometry.LAYOUT_CHANNELS, channels),
        nn.ReLU(inplace=True),
        nn.Linear(channels, channels),
        nn.ReLU(inplace=True),
    )
