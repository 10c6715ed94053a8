import sys

import pytest
import torch
import torchvision

from mmhoi.compat.mmcv_ops import StandInOps, supply_mmcv_ops, use_pytorch_fallbacks
from mmhoi.errors import InputError

supply_mmcv_ops()
from mmcv import ops  # noqa: E402

COMPILED = not isinstance(sys.modules["mmcv._ext"], StandInOps)


def random_boxes(count):
    corners = torch.rand(count, 2, generator=torch.manual_seed(count)) * 40 - 4
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 20], dim=1)


def test_batched_nms_keeps_what_torchvision_does():
    boxes, scores, labels = random_boxes(200), torch.rand(200), torch.randint(3, (200,))
    _, kept = ops.batched_nms(boxes, scores, labels, dict(type="nms", iou_threshold=0.3))
    assert kept.tolist() == torchvision.ops.batched_nms(boxes, scores, labels, 0.3).tolist()


@pytest.mark.parametrize(("samples", "aligned"), [(0, True), (2, True), (2, False)])
def test_roi_align_agrees_in_outputs_and_gradients(samples, aligned):
    maps = torch.rand(2, 3, 12, 14, requires_grad=True)
    rois = torch.cat([torch.randint(2, (9, 1)), random_boxes(9)], dim=1)
    ours = ops.RoIAlign((3, 4), 0.25, samples, aligned=aligned)(maps, rois)
    theirs = torchvision.ops.roi_align(maps, rois, (3, 4), 0.25, samples, aligned)
    weights = torch.rand_like(ours)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, maps, weights) for y in (ours, theirs)))


@pytest.mark.skipif(COMPILED, reason="the compiled ops are there")
def test_any_other_op_is_an_error_that_names_it():
    with pytest.raises(InputError, match="deform_conv_forward"):
        ops.DeformConv2dPack(2, 2, 3)(torch.rand(1, 2, 5, 5))


@pytest.mark.skipif(not COMPILED, reason="needs a compiled mmcv")
def test_the_stand_in_agrees_with_the_compiled_ops(monkeypatch):
    maps = torch.rand(2, 8, 12, 14, requires_grad=True)
    boxes, scores = random_boxes(500), torch.rand(500)
    rois = torch.cat([torch.randint(2, (500, 1)), boxes], dim=1)

    def results():
        pooled = [ops.RoIAlign(7, 0.25, samples)(maps, rois) for samples in (0, 2)]
        kept = [ops.nms(boxes, scores, iou, offset)[1] for iou in (0.3, 0.7) for offset in (0, 1)]
        return [*kept, *pooled, *(torch.autograd.grad(y.square().mean(), maps)[0] for y in pooled)]

    compiled = results()
    for module in ("mmcv.ops.nms", "mmcv.ops.roi_align"):
        monkeypatch.setattr(sys.modules[module], "ext_module", StandInOps("stand-in"))
    torch.testing.assert_close(results(), compiled)


class OnGpu(torch.Tensor):
    """Sends upstream code down the branch that it takes on a GPU."""

    is_cuda = True


def test_focal_loss_needs_no_compiled_op_on_a_gpu(monkeypatch):
    from mmdet.models.losses import FocalLoss

    logits, labels, weights = torch.randn(7, 3), torch.arange(7) % 4, torch.rand(7)
    expected = FocalLoss()(logits, labels, weights, avg_factor=3)
    if not COMPILED:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        logits = logits.as_subclass(OnGpu)
    assert FocalLoss()(logits, labels, weights, avg_factor=3).item() == pytest.approx(expected)


@pytest.mark.skipif(COMPILED, reason="the compiled ops are there")
def test_deformable_attention_needs_no_compiled_op_on_a_gpu(monkeypatch):
    module = sys.modules["mmcv.ops.multi_scale_deform_attn"]
    monkeypatch.setattr(module, "IS_CUDA_AVAILABLE", True)
    use_pytorch_fallbacks()
    attention = ops.MultiScaleDeformableAttention(8, 2, 1, 2, batch_first=True).eval()
    query = torch.rand(1, 6, 8)
    where = dict(reference_points=torch.rand(1, 6, 1, 2), spatial_shapes=torch.tensor([[2, 3]]))
    found = attention(query.as_subclass(OnGpu), **where, level_start_index=torch.tensor([0]))
    assert found.equal(attention(query, **where))
