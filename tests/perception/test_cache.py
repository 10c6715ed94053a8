import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmhoi.io import images
from mmhoi.io.images import ImageFile
from mmhoi.perception import cache
from mmhoi.perception.shards import Shards, digest
from tests.model_makers import ANY_BOX, save_detector, small_run


def test_shards_read_back_and_damaged_ones_do_not_count(tmp_path):
    shards, rows = Shards(tmp_path, [digest(name) for name in "abcd"]), np.arange(6).reshape(3, 2)
    shards.add({2: dict(rows=rows.T, half=np.float16([1.5])), 0: dict(rows=rows[:0])})
    (first,) = tmp_path.glob("*.records")
    shards.add({1: dict(rows=rows)})
    shards.refresh()
    assert shards.missing().tolist() == [3] and shards[0]["rows"].shape == (0, 2)
    assert shards[2]["rows"].tolist() == rows.T.tolist() and shards[2]["half"].dtype == np.float16
    first.write_bytes(first.read_bytes()[:-1])
    shards.refresh()
    assert shards.missing().tolist() == [0, 2, 3]


@pytest.fixture
def config(tmp_path):
    model = dict(detector_checkpoint=str(save_detector(tmp_path / "d.pth")), word_channels=4)
    return small_run(tmp_path, 6, "custom/vsgat.py", model=dict(model, instances=ANY_BOX))


@pytest.fixture
def read(monkeypatch):
    """The names of the images whose pixels were read."""
    names, read_pixels = [], ImageFile.read
    monkeypatch.setattr(
        ImageFile, "read", lambda file, _: names.append(Path(file.path).name) or read_pixels(file)
    )
    return names


def test_each_image_is_seen_once_until_it_or_the_detector_changes(mmhoi, config, read, tmp_path):
    mmhoi("extract", config)
    output = mmhoi("train", config, "--work-dir", "w") + mmhoi("test", config, "w/last_checkpoint")
    assert len(read) == 6
    assert "Instances: FasterRCNN" in output and "subject_threshold=0" in output

    shutil.copyfile("scenes/scene_000001.png", "scenes/scene_000002.png")
    mmhoi("extract", config)
    assert read[6:] == ["scene_000002.png"]
    mmhoi("extract", config, "--cfg-options", "model.instances.nms_iou=0.4")
    save_detector(tmp_path / "d.pth", seed=1)
    mmhoi("extract", config)
    assert len(read) == 19


def test_an_interrupted_extraction_goes_on(mmhoi, config, read, monkeypatch):
    read_image = images.read_image

    def interrupted(path, *options):
        if path.endswith("6.png"):
            raise KeyboardInterrupt
        return read_image(path, *options)

    with monkeypatch.context() as patch:
        patch.setattr(images, "read_image", interrupted)
        mmhoi("extract", config, status=130)
    mmhoi("extract", config)
    assert read[6:] == ["scene_000005.png", "scene_000006.png"]


def test_workers_and_batches_change_nothing(mmhoi, config, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "IMAGES_PER_WORKER", 1)
    mmhoi("train", config, "--work-dir", "w")
    boxes = []
    for size in (1, 4):
        monkeypatch.setenv("MMHOI_CACHE", str(tmp_path / f"cache{size}"))
        options = (f"feature_cache.batch_size={size}", f"feature_cache.num_workers={size // 2}")
        mmhoi("test", config, "w/last_checkpoint", "--out", "p.jsonl", "--cfg-options", *options)
        lines = map(json.loads, Path("p.jsonl").read_text().splitlines())
        boxes.append([one["bbox"] for line in lines for one in line["instances"]])
    np.testing.assert_allclose(*boxes, atol=0.02)


def test_true_boxes_get_the_detectors_features_too(mmhoi, config, read):
    options = ("--cfg-options", "data.instances=annotated_pairs")
    output = mmhoi("train", config, "--work-dir", "w", *options)
    assert "Instances: true boxes (annotated pairs)" in output and len(read) == 6


def test_boxes_may_come_from_a_predictions_file(mmhoi, config):
    boxes = [dict(label=n, bbox=[1, 2, 30, 40], score=0.9) for n in ("Person", "kite", "zebra")]
    line = dict(file_name="scene_000002.png", instances=boxes, interactions=[])
    Path("other.jsonl").write_text(json.dumps(line))
    mmhoi("train", config, "--work-dir", "w")
    mmhoi(
        "test",
        config,
        "w/last_checkpoint",
        "--out",
        "p.jsonl",
        "--cfg-options",
        "data.boxes_file=other.jsonl",
    )
    lines = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert [len(line["instances"]) for line in lines] == [0, 2, 0, 0, 0, 0]
    assert lines[1]["instances"][1]["bbox"] == [1, 2, 30, 40] and lines[1]["interactions"]
    assert lines[1]["detector"].startswith("other.jsonl (")
