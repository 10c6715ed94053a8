import pytest
import torch

from benchmarks.twins import per_pair_context
from mmhoi.models.backbone import Maps
from mmhoi.models.heads import context_attention
from mmhoi.models.heads.context_attention import ContextAttention


@pytest.mark.parametrize("chunk", [1, 700, 2**20])
@pytest.mark.parametrize("softmax", [False, True])
def test_it_is_table_10_on_each_image_without_its_padding(monkeypatch, softmax, chunk):
    monkeypatch.setattr(context_attention, "CPU_CHUNK", chunk)
    torch.manual_seed(0)
    block = ContextAttention(6, 8, softmax)
    features = (3 * torch.randn(2, 6, 5, 7)).requires_grad_()
    appearance = (3 * torch.randn(5, 8)).requires_grad_()
    images, sizes = torch.tensor([0, 0, 1, 1, 1]), torch.tensor([[112, 80], [50, 48]])

    ours = block(appearance, images, Maps(features, 16), sizes)
    theirs = torch.cat(
        [
            per_pair_context(block, appearance[:2], features[0]),
            per_pair_context(block, appearance[2:], features[1, :, :3, :4]),
        ]
    )
    inputs, weights = [features, appearance, *block.parameters()], torch.randn(5, 8)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, weights) for y in (ours, theirs)))


@pytest.mark.parametrize("chunk", [1, 2**20])
def test_a_batch_of_one_image_takes_its_shortcut_to_the_same_result(monkeypatch, chunk):
    monkeypatch.setattr(context_attention, "CPU_CHUNK", chunk)
    block, features = ContextAttention(6, 8), torch.randn(1, 6, 5, 7, requires_grad=True)
    appearance, images = 3 * torch.randn(4, 8), torch.zeros(4, dtype=torch.long)
    ours = block(appearance, images, Maps(features, 16), torch.tensor([[112, 80]]))
    theirs = per_pair_context(block, appearance, features[0])
    inputs = [features, *block.parameters()]
    torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), inputs)) for y in (ours, theirs)))
