import json
from pathlib import Path

import numpy as np
import torch

from mmhoi.datasets.live import LiveLabelling
from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.structures.instances import Instances, Pairing
from tests.model_makers import VOCABULARY, save_detector, small_detector, small_run


def test_detected_pairs_take_the_labels_of_the_true_pairs_that_they_overlap():
    true = Instances.from_boxes(np.array([[0, 0, 10, 10], [20, 0, 30, 10]]), np.array([0, 1]))
    truth = PackHOIInputs()(
        dict(
            file_name="a.jpg",
            img_shape=(20, 40),
            ori_shape=(40, 120),
            instances=true,
            bboxes=true.boxes,
            pairs=np.array([[0, 1]] * 3),
            positive=np.diag([True, True, False]),
            ignored=np.diag([False, False, True]),
        )
    )["data_samples"]
    # A person; the gear; the gear taken for a wrench, which is never turned; another gear.
    boxes = np.array([[0, 0, 10, 9], [20, 0, 30, 6], [20, 0, 30, 10], [20, 0, 30, 4]])
    found = Instances.from_boxes(boxes, np.array([0, 1, 2, 1]))
    invalid = np.zeros((4, 3), bool)
    invalid[2, 1] = True
    sample = LiveLabelling(Pairing(VOCABULARY), 0.5, invalid)(truth, found)
    assert sample.pairs.indices.tolist() == [[0, 1], [0, 2], [0, 3]]
    assert sample.pairs.positive.tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert sample.pairs.ignored.tolist() == [[0, 0, 1], [0, 1, 1], [0, 0, 0]]
    assert sample.ori_boxes[0].tolist() == [0, 0, 30, 18] and sample.live is None


def test_a_live_run_trains_and_then_tests_as_the_cache_does(mmhoi, tmp_path):
    detector = torch.load(save_detector(tmp_path / "d.pth", small_detector("detr")))
    detector["state_dict"]["bbox_head.fc_cls.bias"][0] = 3  # It finds people.
    torch.save(detector, tmp_path / "d.pth")
    model = dict(
        detector=dict(model=small_detector("detr"), nms_iou=1),
        detector_checkpoint=str(tmp_path / "d.pth"),
        instances=dict(max_per_kind=3),
        valid_only=False,
        head=dict(channels=16, context_channels=16),
    )
    steps = [dict(type="LoadImage"), dict(type="RandomMirror"), dict(type="PackHOIInputs")]
    settings = {
        "train_cfg.max_iters": 2,
        "train_dataloader": dict(num_workers=0, dataset=dict(pipeline=steps)),
        "test_dataloader.num_workers": 0,
        "test_evaluator.image_labels": None,
        "data.subset": None,
    }
    config = small_run(tmp_path, 4, "pvic/pvic_r50_hico.py", model=model, **settings)
    mmhoi("train", config, "--work-dir", "w")
    test = ("test", config, "w/last_checkpoint", "--out")
    mmhoi(*test, "live.jsonl")
    mmhoi(*test, "cached.jsonl", "--cfg-options", "data.instances=detected")
    live, cached = (
        [json.loads(line) for line in Path(name).read_text().splitlines()]
        for name in ("live.jsonl", "cached.jsonl")
    )
    scores = [
        [one["score"] for line in run for one in line["interactions"]] for run in (live, cached)
    ]
    assert scores[0] and live[0]["detector"] == cached[0]["detector"]
    np.testing.assert_allclose(*scores, rtol=1e-3)
