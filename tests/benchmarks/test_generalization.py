import inspect

import numpy as np
import pytest
import torch
from mmengine.config import Config
from torch import nn

from benchmarks.generalization import _write_config, pooled_head, resnet_features, studies
from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.registry import MODELS
from mmhoi.structures.data_sample import collate
from mmhoi.structures.instances import Instances


@pytest.mark.parametrize("setting", studies.STUDIES)
def test_a_model_is_its_base_with_its_changes(tmp_path, setting):
    study = studies.STUDIES[setting]()
    assert next(iter(study.models)) == "baseline"
    config = Config.fromfile(_write_config(tmp_path / "c.py", study.models["cadg_jsd"]))
    assert {hook.type for hook in config.model.loss_hooks} == {"CADGJSD"} and config.test_dataloader


def test_the_cures_start_from_the_default_weights():
    for kind, weight in studies.ADVERSARIES.values():
        parameters = inspect.signature(
            MODELS.get("CADGKLD" if kind == "DeepC" else kind)
        ).parameters
        assert parameters["weight"].default == weight


def test_each_pair_reads_the_features_of_its_own_union():
    encoder, random = resnet_features.ResNetFeatures("unused"), np.random.default_rng(0)
    vars(encoder)["stages"] = nn.AvgPool2d(32)
    picture, items, expected = random.integers(256, size=(320, 320, 3), dtype=np.uint8), [], []
    for count in (3, 2, 4):
        boxes = np.sort(random.uniform(0, 320, (count, 2, 2)), axis=1).reshape(-1, 4)
        features = encoder(picture, Instances.from_boxes(boxes, np.zeros(count)), {})
        found = Instances(boxes, np.zeros(count, int), np.ones(count), features)
        pairs = np.array([[0, count - 1], [count - 1, count - 2]])
        fields = dict(instances=found, bboxes=boxes, pairs=pairs, img_shape=(320, 320))
        items.append(PackHOIInputs()(dict(fields, file_name="")))
        unions = np.hstack([boxes[pairs].min(axis=1)[:, :2], boxes[pairs].max(axis=1)[:, 2:]])
        expected.append(encoder(picture, Instances.from_boxes(unions, np.zeros(2)), {})["box"])
    batch = collate(items)["batch"]
    rows = batch.named_features["union"][pooled_head._union_rows(batch)]
    assert torch.equal(rows, torch.from_numpy(np.concatenate(expected)))
