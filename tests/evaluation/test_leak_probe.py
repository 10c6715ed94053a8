import math

import pytest
import torch
import torch.nn.functional as F

from mmhoi.evaluation.leak_probe import probe_leak


@pytest.mark.parametrize(("shown", "nats"), [("objects", math.log(2)), ("verbs", 0)])
def test_only_what_the_verb_does_not_tell_is_a_leak(shown, nats):
    torch.manual_seed(0)
    verbs = torch.randint(3, (3000,))
    labels = dict(verbs=verbs, objects=2 * verbs + torch.randint(2, verbs.shape))
    faint = 1e-3 * F.one_hot(labels[shown], 6) + 1e-4 * torch.randn(3000, 6)
    leak = probe_leak(
        torch.cat([faint, torch.randn(3000, 4)], 1), **labels, images=torch.arange(3000)
    )
    assert leak.nats == pytest.approx(nats, abs=0.03)
    assert leak.verb_accuracy == pytest.approx(50, abs=6)
