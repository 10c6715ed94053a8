"""The registered adversaries, and one that a user writes."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmhoi import adg
from mmhoi.errors import InputError
from mmhoi.models.loss_hooks import ADGKLD, CADGJSD, LossHook, PairSamples
from mmhoi.registry import MODELS
from tests.model_makers import VOCABULARY, collate, make_item, make_model

NAMES = ("ADGKLD", "CADGKLD", "CADGJSD", "DeepC")
GEOMETRY = dict(head=dict(type="GeometryHead", channels=8))


@MODELS.register_module()
class Undetached(LossHook):
    """Detaches nothing, and reaches its weights through a plain list too."""

    def __init__(self, vocabulary, channels):
        super().__init__()
        self.layer = nn.Linear(channels, len(vocabulary.objects))
        self.layer.bias.requires_grad_(False)
        self.weights = [self.layer.weight]

    def forward(self, samples):
        logits = self.layer(samples.features) + samples.features @ self.weights[0].T
        return F.cross_entropy(logits, samples.objects)

    def network_loss(self, samples, label_count):
        return {"loss": -3 * self(samples)}


@MODELS.register_module()
class Untrained(LossHook):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("settings", [{}, dict(weight=5)])
def test_the_alternating_steps_give_the_gradients_of_the_plain_module(name, settings):
    torch.manual_seed(0)
    hook = MODELS.get(name)(VOCABULARY, 8, per_label=False, **settings)
    for weight in hook.parameters():
        nn.init.normal_(weight, std=0.3)
    plain = getattr(adg, name)(8, VOCABULARY.count_table(), **settings)
    plain.load_state_dict(hook.state_dict())
    verbs, objects = torch.tensor(VOCABULARY.combinations * 4).T
    features = torch.randn(len(verbs), 8, requires_grad=True)
    samples = PairSamples(features, verbs, objects)

    network_loss = hook.network_loss(samples, torch.tensor(60))["loss"]
    expected = torch.autograd.grad(network_loss, features)
    expected += torch.autograd.grad(hook(samples.detach()), list(hook.parameters()))
    loss = plain(features, verbs, objects)
    torch.testing.assert_close(torch.autograd.grad(loss, [features, *plain.parameters()]), expected)

    hook.per_label = True
    per_label = hook.network_loss(samples, torch.tensor(60))["loss"]
    torch.testing.assert_close(per_label, network_loss * 20 / 60)


def test_a_users_adversary_gets_only_its_own_gradient():
    model = make_model(GEOMETRY, loss_hooks=[dict(type="Undetached")])
    layer = model.adversaries.hooks["undetached_pair"].layer
    logs = model(**model.data_preprocessor(collate(make_item([0, 1, 2]))), mode="loss")
    logs["loss_undetached_pair"].backward()
    assert layer.weight.grad is None and model.network.head.layers[0].weight.grad.any()
    assert layer.weight.requires_grad and not layer.bias.requires_grad

    model.zero_grad()
    sum(model.adversaries(model.adversaries.take_samples()).values()).backward()
    assert layer.weight.grad.any()
    assert all(weight.grad is None for weight in model.network.parameters())


@pytest.mark.parametrize("name", [*NAMES, "Undetached"])
@pytest.mark.parametrize("counts", [None, (0,) * 5])
def test_a_vocabulary_without_counts_is_refused(name, counts):
    with pytest.raises(InputError, match="missing or all zero"):
        make_model(GEOMETRY, replace(VOCABULARY, train_counts=counts), loss_hooks=[dict(type=name)])


def test_a_hook_built_by_hand_refuses_it_too():
    with pytest.raises(InputError, match="all are zero"):
        CADGJSD(replace(VOCABULARY, train_counts=None), 8)


def test_weights_that_no_loss_trains_are_refused():
    with pytest.raises(InputError, match="needs a forward"):
        make_model(GEOMETRY, loss_hooks=[dict(type="Untrained")])


def test_glove_embeddings_stay_fixed(tmp_path):
    words = ("person", "gear", "torque", "wrench", *VOCABULARY.verbs)
    glove = tmp_path / "glove.txt"
    glove.write_text("".join(f"{word} {n} 1\n" for n, word in enumerate(words)))
    discriminator = CADGJSD(VOCABULARY, 4, embeddings=glove).discriminator
    assert discriminator.objects.weight.tolist() == [[0, 1], [1, 1], [2.5, 1]]
    assert not discriminator.sample.verbs.weight.requires_grad
    assert ADGKLD(VOCABULARY, 4, embeddings=glove).discriminator.verbs is None
