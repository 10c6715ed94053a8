import numpy as np
import pytest
import torch
from mmengine.config import Config
from torch import nn

from benchmarks.generalization import (
    _write_config,
    cached_stages,
    pooled_head,
    resnet_features,
    studies,
)
from mmhoi import config_path
from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.registry import MODELS
from mmhoi.structures.data_sample import collate
from mmhoi.structures.instances import Instances
from tests.model_makers import VOCABULARY


@pytest.mark.parametrize("setting", studies.STUDIES)
def test_a_model_is_its_base_with_its_changes(tmp_path, setting):
    study = studies.STUDIES[setting]()
    assert next(iter(study.models)) == "baseline"
    config = Config.fromfile(_write_config(tmp_path / "c.py", study.models["cadg_jsd"]))
    assert {hook.type for hook in config.model.loss_hooks} == {"CADGJSD"} and config.test_dataloader


@pytest.mark.parametrize("setting", ["labels", "scenes"])
def test_the_ladder_leads_from_the_papers_configs_to_our_default(tmp_path, setting):
    rungs = {
        name.removeprefix("ladder_"): Config.fromfile(_write_config(tmp_path / f"{name}.py", model))
        for name, model in studies.STUDIES[setting]().further.items()
        if name.startswith("ladder_")
    }
    paper = Config.fromfile(config_path("paper/cadg_jsd_r50.py"))
    (hook,) = rungs["weight"].model.loss_hooks
    printed = {"feature": "union", "weight": 100, "per_label": False}
    assert [{**hook, **printed}] == paper.model.loss_hooks
    assert rungs["weight"].optim_wrapper.adversaries == paper.optim_wrapper.adversaries

    top = list(rungs.values())[-1].model.loss_hooks[0]
    default = MODELS.get("CADGJSD")(VOCABULARY, 8)
    assert top.pop("weight") == default.leak_price * default.leak_per_value
    assert top.pop("hidden") == (default.discriminator.sample.output.in_features,)
    assert all(top[key] == getattr(default, key) for key in top.keys() - {"type", "feature"})


def test_each_image_gets_its_own_cached_map(tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_CACHE", str(tmp_path))
    step = cached_stages.FrozenStageMap("hf://owner/model")
    step.stages = pooling = nn.AvgPool2d(16, ceil_mode=True)
    random = np.random.default_rng(0)
    wide = random.integers(256, size=(40, 64, 3), dtype=np.uint8)
    images = [wide, wide[:, ::-1], wide.reshape(64, 40, 3)]

    def maps():
        boxes = np.array([[0.0, 0, 9, 9]])
        fields = dict(instances=Instances.from_boxes(boxes, np.zeros(1)), bboxes=boxes)
        fields |= dict(pairs=np.zeros((0, 2), int), file_name="")
        items = [step(dict(fields, img=image, img_shape=image.shape[:2])) for image in images]
        return cached_stages.padded_maps(collate(list(map(PackHOIInputs(), items)))["batch"])

    computed = maps().features
    for image, padded in zip(images, computed, strict=True):
        (expected,) = pooling(resnet_features.resnet_input(image.copy()))
        height, width = expected.shape[1:]
        torch.testing.assert_close(padded[:, :height, :width], expected, atol=1e-3, rtol=0)
    step.stages = None
    assert torch.equal(maps().features, computed)


def test_each_pair_reads_the_features_of_its_own_union():
    encoder = resnet_features.ResNetFeatures("unused")
    random = np.random.default_rng(0)
    vars(encoder)["stages"] = nn.AvgPool2d(32)
    image = random.integers(256, size=(320, 320, 3), dtype=np.uint8)
    items = []
    expected = []
    for count in (3, 2, 4):
        boxes = np.sort(random.uniform(0, 320, (count, 2, 2)), axis=1).reshape(-1, 4)
        features = encoder(image, Instances.from_boxes(boxes, np.zeros(count)), {})
        found = Instances(boxes, np.zeros(count, int), np.ones(count), features)
        pairs = np.array([[0, count - 1], [count - 1, count - 2]])
        fields = dict(instances=found, bboxes=boxes, pairs=pairs, img_shape=(320, 320))
        items.append(PackHOIInputs()(dict(fields, file_name="")))
        unions = np.hstack([boxes[pairs].min(axis=1)[:, :2], boxes[pairs].max(axis=1)[:, 2:]])
        expected.append(encoder(image, Instances.from_boxes(unions, np.zeros(2)), {})["box"])
    batch = collate(items)["batch"]
    rows = batch.named_features["union"][pooled_head._union_rows(batch)]
    assert torch.equal(rows, torch.from_numpy(np.concatenate(expected)))
