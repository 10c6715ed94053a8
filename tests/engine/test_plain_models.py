"""A plain MMEngine model, as docs/extending.md shows it, under our runner."""

import json
import re
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from mmengine.model import BaseModel
from torch import nn

from mmhoi.apis import init_model
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.registry import MODELS
from tests.commands import ROOT, run_ranks
from tests.model_makers import small_run, weights_of

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
SOURCE, CONFIG = (block for block in BLOCKS if "PairMLP" in block)
SHOWN = dict(custom_imports=dict(imports=["my_model"]), model=dict(_delete_=True, type="PairMLP"))
BY_EPOCH = dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=2)
BY_ITER = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=12, val_interval=12)
STOCK_WRAPPER = dict(_delete_=True, optimizer=dict(type="SGD", lr=0.1))


@MODELS.register_module()
class Careless(BaseModel):
    """Takes no vocabulary, asks for the batch, logs a number, and predicts nothing."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def forward(self, inputs, data_samples, batch, mode):
        loss = self.layer(batch.to(self.data_preprocessor.device).boxes).square().mean()
        return {"loss": loss} if mode == "loss" else data_samples

    def train_step(self, data, optim_wrapper):
        return {**super().train_step(data, optim_wrapper), "images_seen": len(data["inputs"])}


@pytest.fixture
def plain_run(tmp_path):
    (tmp_path / "my_model.py").write_text(SOURCE)
    return lambda **own: small_run(tmp_path, 12, "scenes/baseline.py", **deepcopy(SHOWN | own))


def test_the_manuals_model_learns_and_its_predictions_score_the_same(mmhoi, plain_run):
    Path("mine.py").write_text(CONFIG)
    options = ("--cfg-options", "data.count=300", "optim_wrapper.optimizer.lr=0.03")
    mmhoi("train", "mine.py", *options, "train_cfg.max_epochs=20", "param_scheduler=None")
    output = mmhoi(
        "test", "mine.py", "work_dirs/mine/best_checkpoint", "--out", "p.jsonl", *options
    )
    assert float(re.search(r"hico/full: (\S+)", output)[1]) > 50
    lines = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert len({line["file_name"] for line in lines}) == 30
    assert type(init_model(None, "work_dirs/mine/best_checkpoint")).__name__ == "PairMLP"
    detect = ("detect", ROOT / "docs/example.jpg", "--out", "o", "--model")
    assert "finds_boxes" in mmhoi(*detect, "work_dirs/mine/best_checkpoint", status=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"custom_hooks": [dict(type="LeakProbeHook")]},
        {"param_scheduler": dict(_delete_=True, network=[dict(type="StepLR", step_size=1)])},
        {"optim_wrapper": dict(STOCK_WRAPPER, type="AmpOptimWrapper")},
        {"optim_wrapper": STOCK_WRAPPER, "train_cfg": BY_EPOCH},
        {"optim_wrapper": STOCK_WRAPPER, "train_cfg": BY_ITER},
        {"default_scope": "mmdet", "model.type": "mmhoi.PairMLP"},
    ],
)
def test_it_trains_and_tests_under_our_parts_and_mmengines(mmhoi, plain_run, settings):
    config = plain_run(**settings)
    mmhoi("train", config, "--work-dir", "w")
    assert read_checkpoint("w/last_checkpoint")["meta"]["iter"] == 4 + 8 * ("train_cfg" in settings)
    assert "predcls/R@1" in mmhoi("test", config, "w/best_checkpoint", "--show-dir", "shown")
    assert len(list(Path("shown").glob("*.jpg"))) == 12
    refused = ("test", config, "w/best_checkpoint", "--cfg-options", "allow_trained_images=False")
    assert "was trained on 12" in mmhoi(*refused, status=1)


def test_with_no_runner_named_and_nothing_to_score_it_still_gets_its_classes(mmhoi, plain_run):
    config = plain_run()
    settings = json.loads(config.read_text())
    left_out = ("runner_type", "val_", "test_")
    config.write_text(json.dumps({k: v for k, v in settings.items() if not k.startswith(left_out)}))
    mmhoi("train", config, "--work-dir", "w")
    assert init_model(config, "w/last_checkpoint").dataset_meta["verbs"][0] == "hold"
    error = mmhoi("test", "mmhoi::scenes/baseline.py", "w/last_checkpoint", status=1)
    assert "no HOIDetector" in error


@pytest.mark.parametrize("by_epoch", [False, True])
def test_it_resumes_exactly_on_two_ranks(plain_run, tmp_path, by_epoch):
    config = plain_run(param_scheduler=None, **({"train_cfg": BY_EPOCH} if by_epoch else {}))
    length = "train_cfg.max_epochs" if by_epoch else "train_cfg.max_iters"
    for folder, count in (("stopped", 1), ("stopped", 2), ("straight", 2)):
        options = ("--work-dir", tmp_path / folder, "--cfg-options", f"{length}={count}")
        run_ranks(2, "train", config, "--resume", *options, log=tmp_path / "log")
    assert "Resumed at iteration" in (tmp_path / "log").read_text()
    weights = (weights_of(tmp_path / folder) for folder in ("stopped", "straight"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_it_takes_a_files_boxes_and_no_detectors(mmhoi, plain_run):
    config = plain_run()
    mmhoi("train", config, "--work-dir", "w")
    mmhoi("test", config, "w/last_checkpoint", "--out", "p.jsonl")
    test = ("test", config, "w/last_checkpoint", "--cfg-options")
    assert "Instances: p.jsonl" in mmhoi(*test, "data.boxes_file=p.jsonl")
    assert "needs an HOIDetector" in mmhoi(*test, "data.instances=detected", status=1)


def test_weights_of_other_classes_are_refused_and_bare_weights_load(mmhoi, plain_run):
    config = plain_run()
    mmhoi("train", config, "--work-dir", "w")
    torch.save(weights_of("w"), "bare.pth")
    mmhoi("test", config, "bare.pth")
    truth = json.loads(Path("scenes/annotations.json").read_text())
    truth["verbs"][0]["name"] = "carry"
    Path("scenes/annotations.json").write_text(json.dumps(truth))
    error = mmhoi("train", config, "--cfg-options", "load_from=w/last_checkpoint", status=1)
    assert "its classes are not the data's" in error


def test_a_model_without_predictions_trains_and_is_told_what_the_metric_needs(mmhoi, plain_run):
    config = plain_run(model=dict(_delete_=True, type="Careless"))
    assert "ImagePrediction as its `prediction`" in mmhoi("train", config, status=1)
    assert read_checkpoint("work_dirs/config/last_checkpoint")["meta"]["iter"] == 4
    calibrate = ("calibrate", config, "work_dirs/config/last_checkpoint", "--seen-cost", 1)
    assert "only an HOIDetector" in mmhoi(*calibrate, "--out", "c.pth", status=1)
