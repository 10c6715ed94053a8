"""Every shipped config trains, and its checkpoint alone detects in a JPEG."""

import json
import re
from pathlib import Path

import cv2
import pytest
from mmengine.config import Config
from mmengine.fileio import load

from mmhoi.checkpoint.paths import SHIPPED
from mmhoi.perception.detectors import building
from mmhoi.registry import MODELS
from tests.commands import ROOT
from tests.model_makers import ANY_BOX, SCENE_CLASSES, save_detector, small_run

NAMES = sorted(
    path.relative_to(ROOT / "configs").as_posix()
    for path in (ROOT / "configs").rglob("*.py")
    if "_base_" not in path.parts and not path.name.startswith(("detector", "qpic"))
)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return str(save_detector(tmp_path_factory.mktemp("detector") / "d.pth"))


def shrunk(config, detector):
    """Settings that swap in a small detector, small pictures and narrow layers, and no more."""
    model = dict(instances=ANY_BOX)
    if config.model.get("detector_checkpoint") or config.load_from:
        model |= dict(detector=None, detector_checkpoint=detector)
    if config.model.get("encoder", {}).get("min_worth"):
        model["encoder"] = dict(min_worth=0)  # A random detector's boxes would get no crop.
    if config.model.get("word_vectors"):
        model["word_channels"] = 8
    if config.model.head.type != "FrequencyHead" and not config.load_from:
        model["head"] = dict(channels=16)
    settings = {"model": model, "train_cfg.max_iters": 1, "log_level": "ERROR"}
    for stage in ("train", "test"):
        steps = config.to_dict()[f"{stage}_dataloader"]["dataset"]["pipeline"]
        steps = [{**step, "size": 64} if "size" in step else step for step in steps]
        settings[f"{stage}_dataloader"] = dict(num_workers=0, dataset=dict(pipeline=steps))
    # Scoring has its own tests, and the zero-shot protocols need HICO-DET's classes.
    off = dict.fromkeys(["val_dataloader", "val_cfg", "val_evaluator"])
    return settings | off | {"data.zero_shot": None, "data.coco": None, "data.subset": None}


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_alone_detects(mmhoi, tmp_path, monkeypatch, detector, name, request):
    if name.startswith(("language/", "custom/from_default")):
        request.getfixturevalue("tiny_siglip")
    monkeypatch.setattr(
        "mmengine.config.config.FormatCode", lambda text, **_: (text, False)
    )  # Slow.
    settings = shrunk(Config.fromfile(ROOT / "configs" / name), detector)
    mmhoi("train", small_run(tmp_path, 16, name, **settings), "--work-dir", "w")

    Path("empty").mkdir()
    Path("w/iter_1.pth").rename("empty/m.pth")
    cv2.imwrite("empty/a.jpg", cv2.imread("scenes/scene_000001.png"))
    monkeypatch.chdir("empty")
    monkeypatch.setattr(building, "DETR_WEIGHTS", detector)
    monkeypatch.setattr(building, "detector_config", lambda _: None)
    mmhoi("detect", "a.jpg", "--model", "m.pth", "--out", "o", "--threshold", 0)
    record = json.loads(Path("o/predictions.jsonl").read_text())
    assert record["interactions"] and Path("o/a.jpg").exists()
    assert {instance["label"] for instance in record["instances"]} <= set(SCENE_CLASSES)


@pytest.mark.parametrize(
    ("name", "width"), [("cadg_jsd_r50.py", 1024), ("detr/vsgat_detr_r50.py", 256)]
)
def test_the_real_detectors_build(name, width):
    from benchmarks.graphs import VOCABULARY

    vocabulary = VOCABULARY.to_dict() | {"train_counts": [1] * len(VOCABULARY.combinations)}
    supplied = dict(vocabulary=vocabulary, detector_classes=VOCABULARY.objects, word_channels=8)
    model = MODELS.build({**Config.fromfile(ROOT / "configs" / name).model, **supplied})
    assert model.detector.map_channels()["box"] == width
    assert model.network.backbone is None or model.network.backbone.channels == 1024


def test_the_model_index_names_files_that_exist_and_the_shipped_weights():
    index = load(ROOT / "model-index.yml")
    models, collections = index["Models"], {one["Name"]: one for one in index["Collections"]}
    for model in models:
        assert (ROOT / model["Config"]).is_file()
        assert (ROOT / collections[model["In Collection"]]["README"]).is_file()
    assert {one["Name"]: ROOT / one["Weights"] for one in models if "Weights" in one} == SHIPPED


def test_the_model_index_has_every_config_of_the_page_of_models():
    indexed = {model["Config"] for model in load(ROOT / "model-index.yml")["Models"]}
    page = (ROOT / "docs" / "models.md").read_text()
    cells = re.findall(r"^\|[^|]*\| `(?:\{(\S+)\})?(\S+\.py)` \|", page, re.MULTILINE)
    named = {f"configs/{start}{end}" for starts, end in cells for start in starts.split(",")}
    assert len(named) > 10 and named <= indexed
