from pathlib import Path

import torch

from mmhoi.perception.detectors.building import build_detector
from mmhoi.perception.detectors.weights import read_detector_weights
from tests.commands import run_ranks
from tests.model_makers import (
    SCENE_CLASSES,
    save_detector,
    small_detector,
    weights_of,
    write_config,
)

OPTIONS = ("--cfg-options", "data.count=40", "train_dataloader.batch_size=8")


def test_fine_tuning_takes_its_classes_from_the_file_and_keeps_the_other_weights(mmhoi, tmp_path):
    start = save_detector(tmp_path / "start.pth", classes=("cat", "dog"))
    frozen = ("train_cfg.max_epochs=1", "optim_wrapper.optimizer.lr=0", f"load_from={start}")
    mmhoi("train", "mmhoi::scenes/detector.py", "--work-dir", "w", *OPTIONS, *frozen)
    before, after = map(read_detector_weights, (str(start), "w/last_checkpoint"))
    assert after.classes == SCENE_CLASSES
    assert after.config["test_cfg"]["pipeline"][1]["scale"] == (96, 96)
    assert len(after.tensors["roi_head.bbox_head.fc_cls.bias"]) == len(SCENE_CLASSES) + 1
    assert after.tensors["backbone.conv1.weight"].equal(before.tensors["backbone.conv1.weight"])
    assert "do not fit" in mmhoi("test", "mmhoi::scenes/detector.py", start, *OPTIONS, status=1)


def test_a_detector_trains_and_resumes_on_two_ranks(tmp_path):
    train = ("train", "mmhoi::scenes/detector.py", "--work-dir", tmp_path, "--resume", *OPTIONS)
    for epochs in (1, 2):
        run_ranks(2, *train, f"train_cfg.max_epochs={epochs}", log=tmp_path / "log")
    assert "Resumed at iteration 2" in (tmp_path / "log").read_text()
    assert Path((tmp_path / "last_checkpoint").read_text()).name == "epoch_2.pth"
    assert all(torch.isfinite(weight).all() for weight in weights_of(tmp_path).values())


def test_a_trained_detr_rebuilds_from_its_checkpoint_alone(mmhoi):
    config = write_config(
        "c.py", "scenes/detector.py", model=dict(small_detector("detr"), _delete_=True)
    )
    mmhoi("train", config, "--work-dir", "w", *OPTIONS, "train_cfg.max_epochs=1")
    assert build_detector(None, "w/last_checkpoint")[0].classes == SCENE_CLASSES
