import re
from pathlib import Path

import numpy as np
import pytest

from mmhoi import config_path
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.inference.loading import load_predictor
from mmhoi.structures.instances import Instances

OPTIONS = ("--work-dir", "w", "--cfg-options", "log_level=ERROR")


def write_config(base):
    """The labels of the generated scenes stand in for HICO-DET's."""
    Path("c.py").write_text(
        f"_base_ = [{config_path(base)!r}]\n"
        "for __name in ('train', 'val', 'test'):\n"
        "    _base_[f'{__name}_dataloader'].dataset.pop('ann_file')\n"
        "    _base_[f'{__name}_dataloader'].dataset.update(type='SceneDataset', image_dir='')\n"
        "data = dict(count=300)\n"
    )
    return "c.py"


def curve_of(output):
    rows = re.findall(r"^(as it is|at most \d+)((?: +-?[\d.]+){3})\s*$", output, re.MULTILINE)
    return {name: [float(figure) for figure in figures.split()[1:]] for name, figures in rows}


def stored_bias(path):
    return read_checkpoint(path)["meta"]["model"]["unseen_bias"]


def test_training_leaves_the_bias_in_its_checkpoints(mmhoi):
    config = write_config("layout/unseen.py")
    mmhoi("train", config, *OPTIONS)
    assert stored_bias("w/last_checkpoint") == stored_bias("w/best_checkpoint") != 0
    curve = curve_of(mmhoi("test", config, "w/last_checkpoint", *OPTIONS))
    assert curve["as it is"][0] >= curve["at most 0"][0] - 4


def test_a_finished_checkpoint_is_calibrated_for_testing_and_detecting(mmhoi):
    config = write_config("layout/geometry.py")
    mmhoi("train", config, *OPTIONS)
    command = ("calibrate", config, "w/last_checkpoint", "--out", "c.pth")
    assert "from 0 to 100" in mmhoi(*command, "--seen-cost", -1, status=1)
    assert "trained on" in mmhoi(
        *command, "--seen-cost", 1, *OPTIONS, "data.split_seed=1", status=1
    )
    output = mmhoi(*command, "--seen-cost", 100, *OPTIONS)
    seen, unseen = (list(map(float, pair)) for pair in re.findall(r"([\d.]+) -> ([\d.]+)", output))
    assert unseen[1] > unseen[0] and seen[1] < seen[0]
    assert curve_of(mmhoi("test", config, "c.pth", *OPTIONS))["as it is"][0] == seen[1]

    given = [Instances.from_boxes(np.array([[9, 9, 40, 80], [30, 20, 60, 50]]), np.array([0, 1]))]
    before, after = (
        load_predictor(path, "cpu")([np.zeros((96, 96, 3), np.uint8)], given=given)[
            0
        ].scores.astype(float)
        for path in ("w/last_checkpoint", "c.pth")
    )
    gains = np.log(after / (1 - after)) - np.log(before / (1 - before))
    assert (gains.min(), gains.max()) == pytest.approx((0, stored_bias("c.pth")), abs=0.01)


def test_the_vision_language_head_is_calibrated_too(mmhoi, tiny_siglip):
    config = write_config("language/unseen.py")
    small = ("data.count=100", "train_cfg.max_iters=2", "model.detector_checkpoint=None")
    workers = (f"{stage}_dataloader.num_workers=0" for stage in ("train", "val"))
    mmhoi("train", config, *OPTIONS, *small, "model.detector=None", *workers)
    assert stored_bias("w/best_checkpoint") != 0
