import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmhoi.engine import extraction
from mmhoi.engine.feature_cache import FeatureCache, digest
from mmhoi.structures.instances import Instances
from tests.model_makers import ANY_BOX, save_detector, small_run


def instances(count):
    features = np.arange(2 * count, dtype=np.float32).reshape(count, 2)
    return Instances(np.ones((count, 4), np.float32), np.arange(count), np.ones(count), features)


def test_shards_read_back_and_damaged_ones_do_not_count(tmp_path):
    cache = FeatureCache(tmp_path, [digest(name) for name in "abcd"], 2)
    cache.add([2, 0], [instances(3), instances(0)], [(5, 6), (7, 8)])
    (first,) = tmp_path.glob("*.records")
    cache.add([1], [instances(1)], [(1, 1)])
    cache.refresh()
    assert cache.missing().tolist() == [3] and cache[0][0].features.shape == (0, 2)
    assert cache[2][0].features.tolist() == [[0, 1], [2, 3], [4, 5]] and cache[2][1] == (5, 6)
    first.write_bytes(first.read_bytes()[:-1])
    cache.refresh()
    assert cache.missing().tolist() == [0, 2, 3]


@pytest.fixture
def config(tmp_path):
    model = dict(detector_checkpoint=str(save_detector(tmp_path / "d.pth")), word_channels=4)
    return small_run(tmp_path, 6, "custom/vsgat.py", model=dict(model, instances=ANY_BOX))


@pytest.fixture
def read(monkeypatch):
    """The names of the images whose pixels were read."""
    names, read_image = [], extraction.read_image
    monkeypatch.setattr(
        extraction, "read_image", lambda p, *a: names.append(Path(p).name) or read_image(p, *a)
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
    monkeypatch.setattr(extraction, "SHARD_IMAGES", 2)
    whole = Path("scenes/scene_000006.png").read_bytes()
    Path("scenes/scene_000006.png").write_bytes(b"")
    assert "scene_000006.png" in mmhoi("extract", config, status=1)
    Path("scenes/scene_000006.png").write_bytes(whole)
    mmhoi("extract", config)
    assert read[6:] == ["scene_000005.png", "scene_000006.png"]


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
