"""What a config feeds its model, and the drawings of a test run."""

import json
import re
from pathlib import Path

import numpy as np

from mmhoi.engine.visualization_hook import _targets
from mmhoi.formats import read_annotations
from mmhoi.io.images import read_image
from tests.model_makers import ANY_BOX, save_detector, small_run


def browse(mmhoi, config, *options):
    python = config.with_suffix(".py")
    python.write_text(f"_base_ = [{config.name!r}]")
    mmhoi("browse", python, "--out", "seen", *options)
    text = Path("seen/index.html").read_text()
    return json.loads(re.search('id="data">(.*?)</script>', text)[1])["scenes"]


def test_a_config_shows_its_augmented_images_and_boxes(mmhoi, tmp_path):
    steps = [dict(type="LoadImage"), dict(type="RandomMirror", prob=1), dict(type="PackHOIInputs")]
    config = small_run(tmp_path, **{"train_dataloader.dataset.pipeline": steps})
    scenes, truth = browse(mmhoi, config, "--limit", 3), read_annotations("scenes/annotations.json")
    assert [scene[0][0] for scene in scenes] == truth.file_names[::4].tolist()
    (name, width, _, address), boxes, _, links, _ = scenes[0]
    assert abs(boxes[0][0] - (width - truth.boxes[0, 2])) < 0.1
    assert links[0][:3] == [0, 1, truth.verbs[0]]
    shown, original = read_image(f"seen/{address}").astype(int), read_image(f"scenes/{name}")
    assert np.abs(shown - original[:, ::-1]).mean() < np.abs(shown - original).mean() / 1.5
    assert "--cfg-options" in mmhoi("browse", "a.py", "--out", "x", "--images", ".", status=1)


def test_only_the_images_shown_go_through_the_detector(mmhoi, tmp_path):
    model = dict(detector_checkpoint=str(save_detector(tmp_path / "d.pth")), instances=ANY_BOX)
    config = small_run(tmp_path, base="scenes/three_branch_detected.py", model=model)
    first = read_annotations("scenes/annotations.json").file_names[0]
    for path in Path("scenes").rglob(f"*{Path(first).suffix}"):
        if not path.as_posix().endswith(first):
            path.write_text("broken")
    ((_, boxes, _, _, note),) = browse(mmhoi, config, "--limit", 1)
    assert boxes and "pairs" in note and not Path("work_dirs").exists()


def test_show_dir_has_the_truth_beside_the_prediction(mmhoi, tmp_path):
    config = small_run(tmp_path, images=2, **{"train_cfg.max_iters": 1})
    mmhoi("train", config, "--work-dir", "w")
    mmhoi("test", config, "w/last_checkpoint", "--show-dir", "shown")
    name = Path(read_annotations("scenes/annotations.json").file_names[0]).with_suffix(".jpg")
    truth, prediction = np.hsplit(read_image("shown" / name).astype(int), 2)
    assert truth.shape[0] == truth.shape[1] and np.abs(truth - prediction)[40:].max() > 100
    names = ["a.jpg", "A.png", "../up/b.JPG", "/c"]
    assert list(map(str, _targets(Path(), names))) == ["a.jpg", "A~2.jpg", "up/b.jpg", "c.jpg"]
