import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.inference.loading import load_checkpoint, load_predictor
from mmhoi.perception.layers import FrozenLinear, attend
from tests.export_makers import everyone_model, model_with, save_model
from tests.model_makers import SMALL_THREE_BRANCH
from tests.video_makers import picture


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_frozen_linear_layer_is_the_plain_one(dtype):
    layer = torch.nn.Linear(32, 8).requires_grad_(False)
    inputs = torch.randn(2, 5, 32)
    found = FrozenLinear(layer.weight, layer.bias, dtype, "gelu")(inputs)
    expected = F.gelu(layer(inputs), approximate="tanh")
    assert found.dtype == dtype
    torch.testing.assert_close(found.float(), expected, atol=8 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_is_the_plain_one(dtype):
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 5, 16), torch.randn(2, 7, 16), torch.randn(2, 7, 16)
    heads = zip(*(part.chunk(4, dim=2) for part in (query, key, value)), strict=True)
    expected = torch.cat([(q @ k.mT / 2).softmax(dim=2) @ v for q, k, v in heads], dim=2)
    found = attend(query.to(dtype), key.to(dtype), value.to(dtype), heads=4)
    torch.testing.assert_close(found.float(), expected, atol=8 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("has_int8", [False, True])
def test_auto_lowers_only_the_default_model_and_only_on_hardware_for_it(
    monkeypatch, tiny_siglip, tmp_path, has_int8
):
    monkeypatch.setattr("mmhoi.perception.precision.CPU_HAS_INT8", has_int8)
    own = save_model(everyone_model(tmp_path), tmp_path / "own.pth")
    chosen = [load_checkpoint(name, "cpu", "auto").precision for name in (None, "layout", own)]
    assert chosen == ["int8" if has_int8 else "float32", "float32", "float32"]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("reads", ["crops", "pixels"])
def test_sixteen_bits_give_nearly_the_same_scores(tmp_path, tiny_siglip, precision, reads):
    model = (
        everyone_model(tmp_path) if reads == "crops" else model_with(tmp_path, **SMALL_THREE_BRANCH)
    )
    path = save_model(model, tmp_path / "model.pth")
    names = model.vocabulary.objects
    boxes = [
        dict(label=names[0], bbox=[10, 4, 50, 60]),
        dict(label=names[1], bbox=[40, 20, 80, 60]),
    ]
    full, half = (HOIInferencer(path, precision=name) for name in ("float32", precision))
    expected, found = (
        np.sort(one(picture(), boxes=boxes, threshold=0)[0].prediction.scores)
        for one in (full, half)
    )
    assert not np.array_equal(found, expected)
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert len(half(picture())[0].prediction.boxes)


def test_a_stopped_run_does_not_go_on_at_another_precision(tmp_path, tiny_siglip, capsys):
    path = save_model(everyone_model(tmp_path), tmp_path / "model.pth")
    for precision in ("float32", "bfloat16"):
        results = HOIInferencer(path, precision=precision).stream(
            [picture()] * 2, out_dir=tmp_path / "out"
        )
        next(results)
        results.close()
    assert "Going on" not in capsys.readouterr().err


def test_an_unknown_precision_is_refused():
    with pytest.raises(
        InputError, match="one of auto, float32, bfloat16, float16, int8, not 'half'"
    ):
        load_predictor("layout", "cpu", "half")
