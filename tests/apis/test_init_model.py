"""`init_model` and `mmhoi profile`."""

import json
from pathlib import Path

import pytest
import torch
from mmdet.apis import inference_detector
from mmengine.config import Config
from mmengine.logging import MMLogger

from mmhoi.apis import init_model
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.structures.hico import hico_vocabulary
from tests.commands import ROOT
from tests.model_makers import SCENE_CLASSES, save_detector, small_run, weights_of, write_config

FORMAT_1 = ROOT / "tests/data/format1"
pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_DATA", str(tmp_path / "absent"))


def test_a_checkpoint_gives_the_weights_and_classes_when_its_data_is_gone(mmhoi, tmp_path):
    config = small_run(tmp_path)
    mmhoi("train", config, "--work-dir", "w")
    Path("scenes").rename("gone")
    trained = {k: v for k, v in weights_of("w").items() if not k.startswith("adversaries.")}
    for named in (config, Config.fromfile(config), None):
        model = init_model(named, "w/last_checkpoint", "cpu")
        assert isinstance(model, HOIDetector) and not model.training
        assert model.dataset_meta["classes"] == SCENE_CLASSES
        torch.testing.assert_close(dict(model.state_dict()), trained, rtol=0, atol=0)
    assert not Path("work_dirs").exists()
    with pytest.raises(InputError, match="do not fit"):
        init_model(config, "w/last_checkpoint", cfg_options={"model.head.channels": 8})


@pytest.mark.parametrize(
    "name",
    ["cadg_jsd_r50.py", "paper/vsgat_r50.py", "custom/three_branch.py", "qpic/qpic_r50_hico.py"],
)
def test_a_config_builds_with_no_data_and_no_download(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it downloads"))
    model = init_model(f"mmhoi::{name}")
    assert model.vocabulary == hico_vocabulary()
    assert sum(weight.numel() for weight in model.parameters()) > 40e6


def test_data_that_is_there_names_the_classes(capfd):
    MMLogger.get_instance("with no file")
    model = init_model("mmhoi::scenes/cadg_jsd.py", cfg_options={"data.count": 100})
    assert model.dataset_meta["classes"] == SCENE_CLASSES and model.cfg.data.count == 100
    assert not capfd.readouterr().out


def test_a_detectors_config_gives_a_model_for_mmdetections_own_inference(tmp_path):
    model = init_model("mmhoi::scenes/detector.py", save_detector(tmp_path / "d.pth"))
    assert model.dataset_meta["classes"] == SCENE_CLASSES
    assert (
        inference_detector(model, str(ROOT / "docs/example.jpg")).pred_instances.labels.max() < 13
    )


def test_profile_counts_what_a_head_computes(mmhoi):
    model = dict(backbone=None, head=dict(_delete_=True, type="BoxHead"))
    settings = dict(custom_imports=dict(imports=["tests.plugin"]), data=dict(count=100))
    write_config("c.py", "scenes/baseline.py", model=model, **settings)
    costs = json.loads(mmhoi("profile", "c.py", "--json", "--boxes", 2, "--batch-size", 3))
    assert list(costs) == ["head", "whole model"]
    products = 8 * 16 + 16 * 7  # Each image has one pair.
    assert costs["head"]["flops"] == 3 * 2 * products
    assert costs["head"]["parameters"] == costs["head"]["trainable"] == products + 16 + 7
    assert costs["head"]["weight_bytes"] == 4 * costs["head"]["parameters"]


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        (FORMAT_1 / "faster_rcnn_three_branch.pth", {"detector", "backbone", "head"}),
        (FORMAT_1 / "detr_vsgat.pth", {"detector", "encoder", "head"}),
        ("mmhoi::scenes/qpic.py", {"detr.backbone", "detr.decoder", "verb_classifier"}),
        ("mmhoi::scenes/detector.py", {"backbone", "neck", "rpn_head"}),
    ],
)
def test_the_parts_add_up_to_the_whole(mmhoi, model, parts):
    options = ("--cfg-options", "data.count=20") if isinstance(model, str) else ()
    costs = json.loads(mmhoi("profile", model, "--json", "--repeats", 1, *options))
    whole = costs.pop("whole model")
    assert parts <= set(costs)
    assert sum(cost["flops"] for cost in costs.values()) == whole["flops"] > 0
    assert 0.99 <= sum(cost["parameters"] for cost in costs.values()) / whole["parameters"] <= 1
    assert 0 < max(cost["peak_bytes"] for cost in costs.values()) <= whole["peak_bytes"]


def test_attention_is_counted_and_a_table_is_printed(mmhoi):
    profile = ("profile", "mmhoi::scenes/qpic.py", "--size", 64, 64)
    options = ("--cfg-options", "data.count=20")
    tokens = width = 64
    linear = tokens * (4 * width * width + 2 * width * 128)
    attention = 2 * tokens * tokens * width
    costs = json.loads(mmhoi(*profile, "--json", *options))
    assert costs["detr.encoder"]["flops"] == 2 * (linear + attention)
    assert "Images/s" in mmhoi(*profile, *options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("absent.py",), "no such config"),
        (("absent.pth",), "no such checkpoint"),
        (("layout", "--cfg-options", "model.a=1"), "is for a config"),
        (("layout", "--boxes", 0), "from 1 up"),
    ],
)
def test_profile_refuses_what_it_cannot_use(mmhoi, arguments, message):
    assert message in mmhoi("profile", *arguments, status=1)
