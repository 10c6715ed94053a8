import pytest
import torch
import torch.nn.functional as F

from mmhoi.models.heads import cpu_kernels


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "LEAST_PRODUCTS", 1)
    torch.manual_seed(0)


def assert_same_with_gradients(ours, stock, inputs):
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(one.relu_().square().sum(), inputs) for one in (ours, stock))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("shape", [(7, 5), (1, 5), (0, 5), (2, 3, 4, 5)])
def test_a_linear_layer_is_pytorchs(shape):
    layer, rows = cpu_kernels.Linear(5, 3), torch.randn(shape, requires_grad=True)
    stock = F.linear(rows, layer.weight, layer.bias)
    assert_same_with_gradients(layer(rows).clone(), stock, [rows, *layer.parameters()])


def test_attention_is_pytorchs_where_nothing_is_dropped():
    shapes = (1, 2, 7, 6), (1, 2, 9, 6), (1, 2, 9, 3)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    stock = F.scaled_dot_product_attention(*inputs).clone()
    assert_same_with_gradients(cpu_kernels.attention(*inputs, dropout=1e-9), stock, inputs)


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_dropout_drops_its_share_in_every_column_and_follows_the_seed(share):
    layer, ones = cpu_kernels.Dropout(share), torch.ones(50_001, 4)
    dropped = layer(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-3)
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([share] * 4, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(layer(ones), dropped) and not torch.equal(layer(ones), dropped)
    assert torch.equal(layer.eval()(ones), ones)
