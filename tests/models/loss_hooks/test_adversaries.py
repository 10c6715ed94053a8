"""Theorems 1 to 3, on a distribution small enough to sum by hand."""

import math

import pytest
import torch

from mmhoi.models.loss_hooks import ADGKLD, CADGJSD, CADGKLD, DeepC, PairSamples
from mmhoi.structures.vocabulary import Vocabulary

# How often each of three features occurs with each verb and object.
COUNTS = torch.tensor([[[8, 1, 1], [1, 4, 1], [1, 1, 2]], [[1, 2, 5], [3, 1, 1], [0, 0, 0]]])
COMBINATIONS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1))
VOCABULARY = Vocabulary(
    ("a", "b", "c"),
    ("v", "w"),
    (0,),
    COMBINATIONS,
    tuple(int(COUNTS[c].sum()) for c in COMBINATIONS),
)
JOINT = COUNTS / COUNTS.sum()  # (verbs, objects, features)


def samples_of(counts):
    verbs, objects, kinds = counts.nonzero().repeat_interleave(counts[counts > 0], dim=0).T
    return PairSamples(torch.eye(4)[kinds], verbs, objects)


def optimum(kind, counts=COUNTS, **settings):
    """Return V once the discriminator is trained, and the divergence that the hook logs."""
    torch.manual_seed(0)
    hook, samples = kind(VOCABULARY, 4, **settings), samples_of(counts)
    optimizer = torch.optim.Adam(hook.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    for _ in range(400):
        optimizer.zero_grad()
        hook(samples).backward()
        optimizer.step()
        schedule.step()
    return -hook(samples).item(), hook.network_loss(samples, torch.tensor(1))["divergence"].item()


def entropy(joint):
    return -torch.xlogy(joint, joint).sum().item()


def kl(p, q):
    return (torch.xlogy(p, p) - torch.xlogy(p, q)).sum().item()


def jsd(p, q):
    return (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2


def conditional(divergence, joint):
    """Equations 10 and 13."""
    return sum(
        own.sum().item() * divergence(own / own.sum(), verb.sum(0) / verb.sum())
        for verb in joint
        for own in verb
        if own.sum() > 0
    )


def test_theorem_1():
    value, logged = optimum(ADGKLD)
    expected = conditional(kl, JOINT.sum(0, keepdim=True))
    assert [value + entropy(JOINT.sum((0, 2))), logged] == pytest.approx([expected] * 2, abs=2e-3)


def test_theorem_2():
    value, logged = optimum(CADGKLD)
    object_given_verb = entropy(JOINT.sum(2)) - entropy(JOINT.sum((1, 2)))
    expected = conditional(kl, JOINT)
    assert [value + object_given_verb, logged] == pytest.approx([expected] * 2, abs=2e-3)


def test_theorem_3():
    value, logged = optimum(CADGJSD)
    expected = conditional(jsd, JOINT)
    assert expected > 0.04
    assert [(value + math.log(4)) / 2, logged] == pytest.approx([expected] * 2, abs=1e-3)


def test_deepc_is_theorem_2_with_every_combination_alike():
    even = COUNTS / COUNTS.sum(2, keepdim=True).clamp(min=1) / len(COMBINATIONS)
    assert optimum(DeepC)[1] == pytest.approx(conditional(kl, even), abs=2e-3)


def test_the_printed_jsd_discriminator_is_blind():
    value, logged = optimum(CADGJSD, hidden=(), projection=False, normalize=False)
    assert [(value + math.log(4)) / 2, logged] == pytest.approx([0, 0], abs=1e-4)


@pytest.mark.parametrize("kind", [CADGKLD, CADGJSD])
def test_features_that_hide_the_object_give_no_divergence(kind):
    assert optimum(kind, COUNTS.sum(2, keepdim=True).expand(-1, -1, 3))[1] == pytest.approx(
        0, abs=1e-3
    )


def test_deepc_weights_are_not_renormalised_in_a_batch():
    hook, samples = DeepC(VOCABULARY, 4), samples_of(COUNTS)
    first = PairSamples(samples.features[:1], samples.verbs[:1], samples.objects[:1])
    assert hook(first).item() == pytest.approx(33 / (5 * 10) * math.log(3))


def test_scaling_the_features_does_not_fool_the_discriminator():
    hook, samples = CADGKLD(VOCABULARY, 4), samples_of(COUNTS)
    torch.nn.init.normal_(hook.discriminator.output.weight)
    inflated = PairSamples(30 * samples.features, samples.verbs, samples.objects)
    assert hook(inflated).item() == pytest.approx(hook(samples).item(), rel=1e-3)


def test_glove_embeddings_stay_fixed(tmp_path):
    (tmp_path / "glove.txt").write_text("".join(f"{w} {n} 1\n" for n, w in enumerate("abcvw")))
    discriminator = CADGJSD(VOCABULARY, 4, embeddings=str(tmp_path / "glove.txt")).discriminator
    assert discriminator.objects.weight.tolist() == [[0, 1], [1, 1], [2, 1]]
    assert not discriminator.sample.verbs.weight.requires_grad
