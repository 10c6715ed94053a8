"""Detectors of `transformers`, in the forms in which people have saved them."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers

from mmhoi.errors import InputError
from mmhoi.perception.detectors import TransformersDetector
from mmhoi.perception.detectors.building import build_detector
from tests.perception.stock_detectors import save_transformers_detector

IMAGE = np.random.default_rng(0).integers(0, 256, (67, 101, 3), np.uint8)
NAMES = {0: "person", 1: "cup"}
SMALL = dict(d_model=16, encoder_ffn_dim=16, decoder_ffn_dim=16, encoder_layers=1, decoder_layers=1)


def boxes_of(detector):
    return detector.eval()([IMAGE])[0].instances.boxes


def load(folder, scale=None):
    return build_detector(None, str(folder), scale)[0]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_run_in_float32(tmp_path, dtype):
    model, processor = save_transformers_detector(tmp_path / "full")
    model.to(dtype).save_pretrained(tmp_path / "half")
    processor.save_pretrained(tmp_path / "half")
    model.float().save_pretrained(tmp_path / "full")
    detector = load(tmp_path / "half")
    np.testing.assert_array_equal(boxes_of(detector), boxes_of(load(tmp_path / "full")))

    stored, _ = build_detector(detector.config, classes=detector.classes)
    stored.load_state_dict(detector.state_dict())
    np.testing.assert_array_equal(boxes_of(stored), boxes_of(detector))


@pytest.fixture
def sharded(tmp_path):
    model, processor = save_transformers_detector(tmp_path / "whole")
    model.save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    processor.save_pretrained(tmp_path / "sharded")
    return tmp_path / "sharded"


def test_shards_give_the_boxes_of_one_file(tmp_path, sharded):
    shards = sorted(sharded.glob("*.safetensors"))
    assert len(shards) > 1
    np.testing.assert_array_equal(boxes_of(load(sharded)), boxes_of(load(tmp_path / "whole")))
    shards[1].unlink()
    with pytest.raises(InputError, match=f"it has no {shards[1].name}"):
        load(sharded)


def test_a_shard_is_a_safetensors_file_beside_its_index(sharded):
    edit_json(sharded / "model.safetensors.index.json", weight_map={"a": "../weights.bin"})
    with pytest.raises(InputError, match=r"index\.json: Expected `str` matching"):
        load(sharded)


@pytest.mark.parametrize("fixed_size", [None, [64, 64]])
def test_rt_detr_takes_any_scale(tmp_path, fixed_size):
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_hidden_dim=16,
        encoder_in_channels=[8] * 3,
        decoder_in_channels=[16] * 3,
        num_queries=10,
        id2label=NAMES,
        anchor_image_size=fixed_size,
        **SMALL,
    )
    transformers.RTDetrForObjectDetection(config).save_pretrained(tmp_path)
    transformers.RTDetrImageProcessor(size=dict(height=64, width=64)).save_pretrained(tmp_path)
    boxes = boxes_of(load(tmp_path, (100, 70)))
    assert len(boxes)
    np.testing.assert_array_equal(boxes, boxes_of(load(tmp_path, (128, 96))))


@pytest.fixture
def offline(monkeypatch):
    refuse = Mock(side_effect=AssertionError("the hub was asked"))
    monkeypatch.setattr("huggingface_hub.HfApi.repo_exists", refuse)


def test_a_timm_backbone_as_transformers_4_saved_it_needs_no_network(tmp_path, offline):
    arguments = dict(in_chans=3, out_indices=[1, 2])
    backbone = transformers.TimmBackboneConfig(backbone="resnet10t", **arguments)
    config = transformers.DetrConfig(backbone_config=backbone, id2label=NAMES, **SMALL)
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path)
    size = dict(shortest_edge=64, longest_edge=96)
    transformers.DetrImageProcessor(size=size).save_pretrained(tmp_path)
    expected = boxes_of(load(tmp_path))

    old = dict(backbone="resnet10t", backbone_config=None, use_timm_backbone=True)
    edit_json(tmp_path / "config.json", backbone_kwargs=arguments, **old)
    np.testing.assert_array_equal(boxes_of(load(tmp_path)), expected)


@pytest.mark.parametrize(
    "config",
    [
        dict(model_type="detr", backbone="gpt2", use_timm_backbone=False),
        dict(model_type="rt_detr", backbone="gpt2"),
        dict(model_type="detr", backbone_config=dict(model_type="rt_detr", backbone="gpt2")),
    ],
)
def test_a_backbones_name_is_never_looked_up_on_the_hub(offline, config):
    with pytest.raises((RuntimeError, ValueError), match=r"gpt2|RTDetrConfig"):
        TransformersDetector(config, dict(image_processor_type="DetrImageProcessor"), ["person"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(model_type="other"), "transformers cannot load it.*other"),
        (dict(id2label={"a": "cup"}), "id2label: Expected `int`"),
        (dict(id2label={}), "id2label: Expected `object` of length >= 1"),
    ],
)
def test_a_config_that_cannot_be_built_is_named_with_the_cause(tmp_path, changes, cause):
    save_transformers_detector(tmp_path)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(InputError, match=cause):
        load(tmp_path)
