"""Every entry point, on a GPU or on the stand-in for one."""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from mmengine.config import Config

from mmhoi.apis import HOIInferencer
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.compat.devices import set_up_torch
from mmhoi.perception.detectors.building import build_detector
from mmhoi.perception.encoders import crops, siglip
from mmhoi.registry import RUNNERS
from tests import second_device
from tests.answers import coloured_blocks
from tests.commands import forking, run_command
from tests.model_makers import (
    ANY_BOX,
    SMALL_THREE_BRANCH,
    save_detector,
    small_detector,
    small_run,
    write_config,
)
from tests.perception.stock_detectors import save_stock_detector, save_transformers_detector

FORMAT_1 = Path(__file__).parent / "data" / "format1"
HOOKS = [dict(type=kind) for kind in ("ADGKLD", "CADGKLD", "CADGJSD", "DeepC")]
MODELS = {
    "three_branch": dict(SMALL_THREE_BRANCH, loss_hooks=HOOKS),
    "vsgat": dict(head=dict(type="VSGATHead", channels=16), word_channels=6, loss_hooks=HOOKS),
    "geometry": dict(head=dict(type="GeometryHead"), loss_hooks=HOOKS),
    "language": dict(
        head=dict(type="LanguageHead", channels=8),
        encoder=dict(type="CropEncoder", model="hf://owner/siglip@" + "0" * 40),
        loss_hooks=HOOKS,
    ),
    "frequency": dict(head=dict(type="FrequencyHead")),
    "upt": dict(
        head=dict(type="UPTHead", channels=16),
        encoder=dict(type="GridFeatures", mean_only=True),
        loss_hooks=HOOKS,
    ),
    "pvic": dict(
        head=dict(type="PViCHead", channels=16, context_channels=16),
        encoder=dict(type="GridFeatures"),
        loss_hooks=HOOKS,
    ),
}
NO_WORKERS = {f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")}


@pytest.fixture(scope="module")
def process():
    if second_device.NAME == "cuda":
        yield None
    elif not second_device.CAN_STAND_IN:
        pytest.skip("there is no GPU, and this PyTorch is too old for the stand-in")
    else:
        with ProcessPoolExecutor(1, forking(), second_device.install) as pool:
            yield pool


@pytest.fixture
def on_device(process, tiny_siglip, tmp_path, monkeypatch):
    """Calls a function in the process that has the device, in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def call(function, *arguments):
        if process is None:
            return function(*arguments)
        setting = dict(os.environ), tmp_path, tiny_siglip.source
        return process.submit(_call, *setting, function, *arguments).result()

    return call


def _call(environment, folder, siglip_folder, function, *arguments):
    torch.set_num_threads(1)
    os.environ.update(environment)
    os.chdir(folder)
    crops.shared_siglip = lambda _: siglip.shared_siglip(siglip_folder)
    return function(*arguments)


def config_of(name, **settings):
    model = dict(_delete_=True, _scope_="mmhoi", type="HOIDetector", **MODELS[name])
    if name in ("upt", "pvic"):
        weights = save_detector(Path("d.pth").absolute(), small_detector("detr"))
        detector = dict(type="OriginalDETR", model=small_detector("detr"))
        model |= dict(detector=detector, detector_checkpoint=str(weights))
        settings["data.pipeline"] = [dict(type="PackHOIInputs")]
    return small_run(Path.cwd(), 6, model=model, **settings)


@pytest.mark.parametrize("name", MODELS)
def test_each_head_and_hook_trains_validates_saves_resumes_and_tests(on_device, name):
    config = config_of(name)
    train = ("train", config, "--work-dir", "w", "--resume", "--cfg-options")
    assert on_device(run_command, *train, "train_cfg.max_iters=1") == 0
    assert on_device(run_command, *train, "train_cfg.max_iters=2") == 0
    assert on_device(run_command, "test", config, "w/best_checkpoint", "--out", "p.jsonl") == 0
    checkpoint = torch.load(Path("w/last_checkpoint").read_text(), weights_only=True)
    assert checkpoint["meta"]["iter"] == 2 and len(Path("p.jsonl").read_text().splitlines()) == 6
    assert {weight.device.type for weight in checkpoint["state_dict"].values()} <= {"cpu"}


def test_qpic_trains_in_mixed_precision_tests_and_detects(on_device):
    config = small_run(Path.cwd(), 6, "scenes/qpic.py", model=dict(valid_only=False))
    assert on_device(run_command, "train", config, "--work-dir", "w", "--amp") == 0
    assert on_device(run_command, "test", config, "w/best_checkpoint") == 0
    device, _ = on_device(detect, "w/best_checkpoint", None)  # So untrained, it may find no pair.
    assert device == second_device.NAME


@pytest.mark.parametrize(
    ("kind", "base"), [("faster_rcnn", "three_branch"), ("retinanet", "vsgat"), ("detr", "vsgat")]
)
def test_a_detector_extracts_and_its_model_trains_and_explains(on_device, kind, base):
    detector = save_detector(Path("d.pth").absolute(), small_detector(kind))
    model = dict(detector_checkpoint=str(detector), instances=ANY_BOX, word_channels=6)
    model["head"] = SMALL_THREE_BRANCH["head"] if base == "three_branch" else dict(channels=16)
    settings = {"train_cfg.max_iters": 1, **NO_WORKERS}
    config = small_run(Path.cwd(), 2, f"custom/{base}.py", model=model, **settings)
    assert on_device(run_command, "extract", config) == 0
    assert on_device(run_command, "train", config, "--work-dir", "w") == 0
    assert read_checkpoint("w/best_checkpoint")["meta"]["iter"] == 1


def detect(model, device):
    inferencer = HOIInferencer(model, device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        (result,) = inferencer(coloured_blocks(), threshold=0)
    return next(inferencer.model.parameters()).device.type, result.prediction.scores


@pytest.mark.parametrize(
    "name", ["faster_rcnn_vsgat", "faster_rcnn_three_branch", "retinanet_vsgat", "detr_vsgat"]
)
def test_detecting_takes_the_device_by_default_and_gives_the_hosts_scores(on_device, name):
    device, scores = on_device(detect, FORMAT_1 / f"{name}.pth", None)
    assert device == second_device.NAME
    np.testing.assert_allclose(scores, detect(FORMAT_1 / f"{name}.pth", "cpu")[1], rtol=1e-2)


@pytest.mark.parametrize("name", ["faster_rcnn_three_branch", "faster_rcnn_vsgat"])
def test_detect_and_explain_draw(on_device, name):
    model, picture = FORMAT_1 / f"{name}.pth", "scenes/scene_000001.png"
    config_of("frequency")
    options = ("--model", model, "--threshold", 0)
    assert on_device(run_command, "detect", picture, "--out", "found", *options) == 0
    assert on_device(run_command, "explain", model, picture, "--out", "why") == 0
    assert list(Path("found").glob("*.jpg")) and list(Path("why").glob("*.jpg"))


def boxes_found(config, weights):
    detector = build_detector(config, weights)[0].to(set_up_torch(None))
    (found,) = detector([np.random.RandomState(0).randint(0, 256, (67, 101, 3), np.uint8)])
    features = found.maps["box"](torch.tensor([[5.0, 5, 40, 40]], device=second_device.NAME))
    return len(found.instances.boxes), features.device.type


@pytest.mark.parametrize("name", ["dino", "retinanet", "yolox", "transformers"])
def test_a_detector_follows_the_plain_module_that_holds_it(on_device, tmp_path, name):
    if name == "transformers":
        save_transformers_detector(tmp_path)
        config, weights = None, str(tmp_path)
    else:
        config, weights, _ = save_stock_detector(name, tmp_path)
    count, device = on_device(boxes_found, config, weights)
    assert count and device == second_device.NAME


def test_retinanet_trains(on_device):
    model = dict(small_detector("retinanet"), _delete_=True)
    model["bbox_head"]["anchor_generator"]["strides"] = [8, 16, 32, 64, 128]
    config = write_config("c.py", "scenes/detector.py", model=model)
    options = ("--cfg-options", "data.count=10", "train_cfg.max_epochs=1")
    assert on_device(run_command, "train", config, "--work-dir", "w", *options) == 0
    assert read_checkpoint("w/best_checkpoint")["meta"]["epoch"] == 1


def test_the_default_model_detects(on_device, hub):
    photograph = get_sample_data("grace_hopper.jpg", asfileobj=False)
    assert on_device(run_command, "detect", photograph, "--out", "o") == 0
    assert json.loads(Path("o/predictions.jsonl").read_text())["instances"]


def waits_of_a_step(config):
    runner = RUNNERS.build(Config({**Config.fromfile(config).to_dict(), "work_dir": "w"}))
    runner.train()
    runner.train_loop.max_iters = 9  # So that the next step is not the last, which saves.
    batch = next(iter(runner.train_dataloader))
    with second_device.counted_waits() as places:
        runner.train_loop.run_iter(batch)
    return places


@pytest.mark.parametrize("wrapper", ["OptimWrapper", "AmpOptimWrapper"])
@pytest.mark.parametrize("name", ["three_branch", "vsgat", "geometry", "language", "upt", "pvic"])
def test_the_host_waits_once_in_a_step(on_device, name, wrapper):
    config = config_of(name, **{"optim_wrapper.type": wrapper, "train_cfg.max_iters": 1})
    places = on_device(waits_of_a_step, config)
    assert len(places) == 1 and "logs.py" in places[0], places
