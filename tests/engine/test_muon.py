import pytest
import torch
from torch import nn

from mmhoi.engine import Float32Muon


def stepped(optimizer_type, start, gradients, **settings):
    weight = nn.Parameter(start.clone())
    optimizer = optimizer_type([weight], lr=0.1, **settings)
    for weight.grad in gradients:
        optimizer.step()
    return weight.detach()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_it_agrees_with_pytorchs_on_matrices(shape):
    start, *gradients = torch.randn(5, *shape, generator=torch.manual_seed(0))
    ours = stepped(Float32Muon, start, gradients)
    theirs = stepped(torch.optim.Muon, start, gradients, adjust_lr_fn="match_rms_adamw")
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()  # Theirs rounds to bfloat16.


@pytest.mark.parametrize("shape", [(), (7,), (4, 3, 2, 2)])
def test_a_weight_of_any_shape_steps_downhill_whatever_the_gradients_size(shape):
    gradient, start = torch.randn(shape, generator=torch.manual_seed(0)), torch.zeros(shape)
    small, large = (stepped(Float32Muon, start, [gradient * scale]) for scale in (1e-6, 1e3))
    torch.testing.assert_close(small, large, rtol=1e-3, atol=1e-5)
    assert (small * gradient).sum() < 0
    assert small.square().mean().sqrt() == pytest.approx(0.1 * 0.2, rel=0.35)


def test_a_zero_gradient_only_decays_and_no_gradient_changes_nothing():
    start = torch.ones(3, 2)
    torch.testing.assert_close(stepped(Float32Muon, start, [0 * start]), 0.99 * start)
    assert stepped(Float32Muon, start, [None]).equal(start)
