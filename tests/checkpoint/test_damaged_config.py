"""A stored config that builds, and once failed with a traceback only at the first image."""

from functools import reduce
from operator import getitem
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError

CHECKPOINT = Path(__file__).parents[1] / "data" / "format1" / "faster_rcnn_three_branch.pth"
IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("model.detector_classes", [0.5] * 13, r"a\.pth: .*Expected `str`.*detector_classes\[0\]"),
        ("model.vocabulary.subjects", [13], "refers to a class or a verb that it lacks"),
        ("model.vocabulary.subjects", [-1], "refers to a class or a verb that it lacks"),
        ("model.vocabulary.verbs", ["hold"] * 7, "has a class or a verb twice"),
        ("model.instances.nms_iou", 1e39, r"damaged.*instances\.nms_iou"),
        ("model.instances.max_per_image", 0.5, r"damaged.*instances\.max_per_image"),
        ("model.instances.object_threshold", None, r"damaged.*instances\.object_threshold"),
        ("model.detector.test_cfg.rcnn", {}, "the detector cannot run.*score_thr"),
        ("model.detector.test_cfg.rpn.nms.type", "RPNHead", "the detector cannot run.*NameError"),
        ("model.head.roi_size", "9", "head cannot run as it is configured"),
        ("pipeline", [{"type": "PackHOIInputs"}] * 2, "test pipeline cannot run.*KeyError"),
        ("pipeline", [{"type": "LoadImage"}], "does not end in PackHOIInputs"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, key, value, cause):
    checkpoint = torch.load(CHECKPOINT)
    *parents, last = key.split(".")
    reduce(getitem, parents, checkpoint["meta"])[last] = value
    torch.save(checkpoint, tmp_path / "a.pth")
    with pytest.raises(InputError, match=cause):
        HOIInferencer(tmp_path / "a.pth", "cpu")(IMAGE)


def test_a_gpu_that_is_out_of_memory_is_not_blamed_on_the_config():
    inferencer = HOIInferencer(CHECKPOINT, "cpu")
    full = patch.object(inferencer.model.detector.model, "test_step")
    with full as test_step, pytest.raises(torch.OutOfMemoryError):
        test_step.side_effect = torch.OutOfMemoryError()
        inferencer(IMAGE)
