import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.graphs import VOCABULARY, graph_batch, random_instances
from benchmarks.twins import PerEdgeVSGAT
from mmhoi.models.heads import VSGATHead
from mmhoi.models.heads.graph_attention import EdgeLinear
from mmhoi.structures.batch import Edges
from mmhoi.structures.joining import complete_graphs

ABLATIONS = [
    {},
    dict(graphs=["visual"]),
    dict(graphs=["semantic"]),
    dict(attention=False),
    dict(readout_spatial=False),
    dict(graphs=["visual", "semantic", "combined"]),
    dict(graphs=["unified"]),
    dict(semantic_channels=20, layout_channels=4),
    dict(feature_channels=0),
]


def small_head(**settings):
    torch.manual_seed(0)
    settings = {"feature_channels": 12, "channels": 12, "dropout": 0, **settings}
    return VSGATHead(VOCABULARY, torch.randn(80, 5), **settings)


def test_it_has_the_parameters_of_the_authors_release():
    head = VSGATHead(VOCABULARY, torch.zeros(80, 300), feature_channels=1024)
    assert sum(parameter.numel() for parameter in head.parameters()) == 7_859_395


def test_it_agrees_with_equations_7_to_14_in_outputs_and_gradients():
    random, head = np.random.default_rng(0), small_head()
    batch = graph_batch([random_instances(6, random, 12) for _ in range(3)], random)
    batch.features.requires_grad_()
    twin = PerEdgeVSGAT(head)
    ours, theirs = head(None, batch).logits["verb"], twin(batch)
    torch.testing.assert_close(ours, theirs)

    weights = torch.randn_like(ours)
    inputs = [
        torch.autograd.grad(y, batch.features, weights, retain_graph=True) for y in (ours, theirs)
    ]
    torch.testing.assert_close(*inputs)
    ((ours + theirs) * weights).sum().backward()
    visual, semantic = head.graphs.values()
    layers = {
        **dict(edge=visual.edge, attention=visual.attention, update=visual.update),
        **dict(word_edge=semantic.edge, word_attention=semantic.attention),
        **dict(word_update=semantic.update, readout=head.readout, classifier=head.classifier),
    }
    for name, layer in layers.items():
        parts = (
            [layer.first, layer.edge, layer.second]
            if isinstance(layer, EdgeLinear)
            else [layer.weight]
        )
        weight = torch.cat([part.grad for part in parts if part.numel()], dim=1)
        expected = getattr(twin, name)
        torch.testing.assert_close(
            (weight, layer.bias.grad),
            (expected.weight.grad, expected.bias.grad),
            rtol=1e-4,
            atol=1e-4,
        )


@pytest.mark.parametrize("settings", ABLATIONS, ids=str)
def test_graphs_of_any_size_do_not_depend_on_their_batch(settings):
    random, head = np.random.default_rng(0), small_head(**settings)
    graphs = [random_instances(nodes, random, 12) for nodes in (0, 1, 2, 100, 0, 5)]
    together = head(None, graph_batch(graphs, random)).logits["verb"]
    alone = [head(None, graph_batch([graph], random)).logits["verb"] for graph in graphs]
    assert [len(logits) for logits in alone] == [0, 0, 1, 25 * 99, 0, 8]
    torch.testing.assert_close(together, torch.cat(alone), rtol=1e-4, atol=1e-4)
    alone[0].sum().backward()  # Ranks stall unless an empty batch reaches every weight.
    assert all(weight.grad is not None for weight in head.parameters() if weight.requires_grad)


@pytest.mark.parametrize("discount", [0, 0.5, 1])
def test_the_crowd_discount_sets_each_images_share_of_the_loss(discount):
    random, head = np.random.default_rng(0), small_head(crowd_discount=discount)
    batch = graph_batch([random_instances(nodes, random, 12) for nodes in (2, 0, 5)], random)
    output = head(None, batch)
    losses = F.binary_cross_entropy_with_logits(
        output.logits["verb"], batch.positive.float(), reduction="none"
    )
    share = 8 ** (1 - discount)  # Of the image with 8 pairs, beside that with one.
    expected = (losses[:1].mean() + share * losses[1:].mean()) / (1 + share)
    torch.testing.assert_close(head.loss(output, batch)["loss_verb"], expected)

    empty = graph_batch([random_instances(0, random, 12)], random)
    assert head.loss(head(None, empty), empty)["loss_verb"] == 0


def test_the_graph_is_complete_and_directed_with_no_loops():
    edges = Edges(**complete_graphs(np.array([2, 0, 1, 3]), labels := np.array([0, 4, 1, 0, 4, 4])))
    triangle = [[i, j] for i in (3, 4, 5) for j in (3, 4, 5) if i != j]
    assert edges.ends.tolist() == [[0, 1], [1, 0], *triangle]
    assert edges.offsets.tolist() == [0, 1, 2, 2, 4, 6]
    assert len(edges.kinds) == 3 and (edges.kinds[edges.kind_of] == labels[edges.ends]).all()
