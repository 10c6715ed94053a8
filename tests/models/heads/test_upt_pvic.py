from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from benchmarks.graphs import VOCABULARY, graph_batch
from benchmarks.pair_token_heads import CHANNELS, detected
from mmhoi.checkpoint.released_weights import as_our_checkpoint
from mmhoi.errors import InputError
from mmhoi.models.heads import HeadOutput, PViCHead, UPTHead
from mmhoi.structures.data_sample import unlabelled_batch
from mmhoi.structures.instances import Pairing
from mmhoi.structures.joining import PairedImage
from tests.released_makers import released_file, twin_of

HEADS = pytest.mark.parametrize("kind", [UPTHead, PViCHead])
# People, other objects, and the map's shape. Three of the images have no pair.
MIXED = [(2, 3, (9, 4)), (0, 2, (3, 3)), (0, 0, (2, 2)), (1, 0, (1, 1)), (1, 1, (5, 17))]


def batch_of(*images):
    random = np.random.default_rng(0)
    return graph_batch([detected(*counts, random, shape) for *counts, shape in images], random)


def small(kind, **settings):
    torch.manual_seed(0)
    return kind(VOCABULARY, CHANNELS, channels=32, **settings)


@HEADS
def test_released_weights_give_the_logits_and_gradients_of_the_slow_twin(kind):
    twin = twin_of(kind.__name__, 117)
    weights = as_our_checkpoint(released_file(twin), kind.__name__, "")["state_dict"]
    head = kind(VOCABULARY, CHANNELS).eval()
    head.load_state_dict(
        {k.removeprefix("network.head."): w for k, w in weights.items() if "network.head." in k}
    )
    batch = batch_of(*MIXED)
    tokens = batch.features.requires_grad_()
    ours, theirs = torch.stack(list(head(None, batch).logits.values())), torch.stack(twin(batch))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)
    gradients = [torch.autograd.grad(one.square().sum(), tokens)[0] for one in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3 * gradients[1].abs().max().item(), rtol=0)


@HEADS
@pytest.mark.parametrize("images", [MIXED, MIXED[1:4], MIXED[2:3]])
def test_every_weight_gets_a_finite_gradient_even_without_pairs(kind, images):
    head, batch = small(kind), batch_of(*images)
    output = head(None, batch)
    sum(head.loss(output, batch).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in head.parameters())
    shapes = {name: feature.shape for name, feature in output.features.items()}
    assert shapes == {name: (len(batch.pairs), width) for name, width in head.pair_channels.items()}


@HEADS
def test_boxes_without_area_or_off_the_image_have_finite_scores(kind):
    batch = batch_of((2, 2, (3, 3)))
    boxes = torch.tensor([[5.0, 5, 5, 5], [5, 5, 5, 5], [-50, -40, -9, -9], [0, 0, 900, 0]])
    assert small(kind)(None, replace(batch, boxes=boxes)).logits["verb"].isfinite().all()


def test_a_subject_that_acts_alone_reads_its_own_encoding():
    found = detected(2, 1, np.random.default_rng(0))
    head = small(UPTHead).eval()
    pairs = Pairing(VOCABULARY, acts_alone=True)(found.labels)
    image = PairedImage((480, 640), found.boxes, found.labels, found.scores, pairs, found.features)
    batch = unlabelled_batch([image, image])
    seen = []
    head.pair_fusion.register_forward_hook(lambda _, inputs, __: seen.append(inputs[1]))
    head(None, batch)
    assert batch.objectless.sum() == 4
    torch.testing.assert_close(seen[0], head.spatial(batch, batch.pairs))


def test_the_loss_is_focal_on_the_product_with_both_box_scores_for_each_positive():
    batch = batch_of((2, 3, (2, 2)))
    torch.manual_seed(0)
    ignored = torch.rand(batch.positive.shape) < 0.3
    batch = replace(batch, scores=torch.tensor([1, 0.9, 1, 0.5, 0.1]), ignored=ignored)
    logits = torch.randn(batch.positive.shape)
    product = logits.sigmoid() * batch.scores[batch.pairs].prod(dim=1, keepdim=True)
    terms = sigmoid_focal_loss(product.logit(), batch.positive.float(), alpha=0.5, gamma=0.1)
    expected = terms[~ignored].sum() / (batch.positive & ~ignored).sum()
    head = small(PViCHead)
    losses = head.loss(HeadOutput({"verb": logits, "verb_0": logits}, {}), batch)
    torch.testing.assert_close(sum(losses.values()), expected, rtol=1e-4, atol=0)
    extreme = (logits * 1000).requires_grad_()
    head.loss(HeadOutput({"verb": extreme}, {}), batch)["loss_verb"].backward()
    assert extreme.grad.isfinite().all()


@HEADS
def test_wrong_settings_are_named(kind):
    with pytest.raises(InputError, match="GridFeatures"):
        kind(VOCABULARY, {"box": 256})
    with pytest.raises(InputError, match="multiple"):
        kind(VOCABULARY, CHANNELS, channels=20)
