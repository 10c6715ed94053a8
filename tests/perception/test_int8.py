import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from matplotlib.cbook import get_sample_data
from mmcv.cnn import fuse_conv_bn

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.inference.loading import load_checkpoint
from mmhoi.perception.int8.detr import Attention
from mmhoi.perception.int8.linear import ZERO_POINTS, Int8Linear, linear_scales
from mmhoi.perception.int8.resnet import FloatBlock
from mmhoi.perception.int8.rounding import round_weights
from mmhoi.perception.precision import CPU_HAS_INT8
from mmhoi.registry import MODELS
from mmhoi.structures.boxes import box_iou
from tests.commands import ROOT
from tests.export_makers import everyone_model, save_model

pytestmark = pytest.mark.skipif(not CPU_HAS_INT8, reason="needs an x86 CPU with AVX2")


@pytest.mark.parametrize("role", ZERO_POINTS)
def test_a_layer_is_near_the_float_one_despite_a_large_channel(role):
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 48).requires_grad_(False)
    inputs = torch.randn(1, 20, 64) + 3
    inputs[..., 5] *= 100
    layer.weight[:, 5] /= 100
    moments = torch.stack([inputs[0].mean(dim=0), inputs[0].square().mean(dim=0)])
    scales = linear_scales(moments, layer.weight, role)
    expected = F.gelu(layer(inputs), approximate="tanh") if role == "widen" else layer(inputs)
    activation = "gelu" if role == "widen" else "none"
    found = Int8Linear(layer.weight, layer.bias, scales, role, activation)(inputs)
    assert (found - expected).norm() < 0.015 * expected.norm()


def test_the_attention_and_the_float_blocks_are_mmdetections():
    torch.manual_seed(0)
    layer = torch.nn.MultiheadAttention(32, 4).requires_grad_(False)
    tokens = torch.randn(5, 1, 32), torch.randn(9, 1, 32), torch.randn(9, 1, 32)
    found, expected = Attention(layer)(*tokens, None, None)[0], layer(*tokens)[0]
    assert (found - expected).norm() < 0.02 * expected.norm()

    resnet = MODELS.build(dict(type="mmdet.ResNet", depth=50))
    values = torch.randn(1, 64, 9, 7).contiguous(memory_format=torch.channels_last)
    for block in fuse_conv_bn(resnet.layer1.eval()).requires_grad_(False):
        expected = block(values)
        values = FloatBlock(block)(values)
        torch.testing.assert_close(values, expected, atol=1e-4, rtol=0)


def test_sums_are_exact_for_the_largest_inputs():
    torch.manual_seed(0)
    inputs = torch.full((1, 7, 9, 128), 255, dtype=torch.uint8)
    steps, zeros = torch.ones(64), torch.zeros(64, dtype=torch.int64)
    floats = 1, 0, torch.float32, "none", [], ""

    whole, _ = round_weights(torch.randn(64, 128))
    assert whole.abs().max() > 100
    packed = torch.ops.onednn.qlinear_prepack(whole, None)
    found = torch.ops.onednn.qlinear_pointwise(inputs, 1, 0, packed, steps, zeros, None, *floats)
    assert torch.equal(found, F.linear(inputs.float(), whole.float()))

    inputs = inputs.movedim(-1, 1)
    whole, _ = round_weights(torch.randn(64, 128, 3, 3))
    for stride in (1, 2):
        shape = [stride] * 2, [1, 1], [1, 1], 1
        weights = torch.ops.onednn.qconv_prepack(whole, steps, 1, 0, *shape, None), steps, zeros
        found = torch.ops.onednn.qconv2d_pointwise(inputs, 1, 0, *weights, None, *shape, *floats)
        assert torch.equal(found, F.conv2d(inputs.float(), whole.float(), None, *shape))


@pytest.mark.parametrize("instructions", ["AVX2", "AVX512_CORE"])
def test_nothing_overflows_on_a_cpu_without_vnni(instructions):
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": instructions}
    tests = (
        f"{__file__}::test_a_layer_is_near_the_float_one_despite_a_large_channel",
        f"{__file__}::test_sums_are_exact_for_the_largest_inputs",
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def test_the_default_model_answers_as_in_float32(hub):
    photograph = get_sample_data("grace_hopper.jpg", asfileobj=False)
    find = ["wearing a tie", "eating a tie", "wearing a hat", "swimming"]
    exact, rounded = (
        HOIInferencer(device="cpu", precision=precision)(photograph, find=find, threshold=0)[0]
        for precision in ("float32", "int8")
    )
    for phrase in find:
        best, ours = (
            next(one for one in result.interactions if one.phrase == phrase)
            for result in (exact, rounded)
        )
        assert 0 < abs(ours.score - best.score) < 0.1
        assert box_iou(np.array([ours.subject_box]), np.array([best.subject_box])) > 0.97


def test_other_networks_and_devices_are_refused(tmp_path, tiny_siglip, monkeypatch):
    with pytest.raises(InputError, match="MMDetDetector cannot run in int8"):
        load_checkpoint(save_model(everyone_model(tmp_path), tmp_path / "a.pth"), "cpu", "int8")
    monkeypatch.setattr("mmhoi.perception.precision.CPU_HAS_INT8", False)
    with pytest.raises(InputError, match="int8 needs an x86 CPU"):
        load_checkpoint("default", "cpu", "int8")
