"""Theorems 1 to 3, on a distribution small enough to sum by hand."""

import math

import pytest
import torch

from mmhoi.adg import ADGKLD, CADGJSD, CADGKLD, DeepC

# How often each of three features occurs with each verb and object.
COUNTS = torch.tensor([[[8, 1, 1], [1, 4, 1], [1, 1, 2]], [[1, 2, 5], [3, 1, 1], [0, 0, 0]]])
TABLE = COUNTS.sum(2)
JOINT = COUNTS / COUNTS.sum()  # (verbs, objects, features)


def samples_of(counts):
    verbs, objects, kinds = counts.nonzero().repeat_interleave(counts[counts > 0], dim=0).T
    return torch.eye(4)[kinds], verbs, objects


def optimum(kind, counts=COUNTS, **settings):
    """Return V once the discriminator is trained, and the divergence that is logged."""
    torch.manual_seed(0)
    adversary = kind(4, TABLE, **settings)
    samples = samples_of(counts)
    optimizer = torch.optim.Adam(adversary.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    for _ in range(400):
        optimizer.zero_grad()
        adversary(*samples).backward()
        optimizer.step()
        schedule.step()
    return -adversary.discriminator_terms(*samples).mean().item(), adversary.divergence.item()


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
    even = COUNTS / COUNTS.sum(2, keepdim=True).clamp(min=1) / TABLE.count_nonzero()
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
    first = [column[:1] for column in samples_of(COUNTS)]
    loss = DeepC(4, TABLE).discriminator_terms(*first)
    assert loss.item() == pytest.approx(33 / (5 * 10) * math.log(3))


def test_scaling_the_features_does_not_fool_the_discriminator():
    adversary = CADGKLD(4, TABLE)
    torch.nn.init.normal_(adversary.discriminator.output.weight)
    features, verbs, objects = samples_of(COUNTS)
    usual = adversary.discriminator_terms(features, verbs, objects)
    inflated = adversary.discriminator_terms(30 * features, verbs, objects)
    assert inflated.mean().item() == pytest.approx(usual.mean().item(), rel=1e-3)
