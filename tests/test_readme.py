"""The README's commands, as printed and in turn, on stand-ins for the data and the downloads."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import cv2
import numpy as np
from scipy.io import savemat

from mmhoi.perception.detectors import MMDetDetector
from mmhoi.perception.detectors.building import PinnedDetector
from mmhoi.structures.coco import COCO_OBJECTS
from tests.commands import NO_GPU, ROOT, free_port
from tests.formats.test_benchmark_layouts import structs
from tests.model_makers import save_detector, small_detector, write_config

BLOCK = re.search(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
USING, RESEARCH, SET_UP = (
    [shlex.split(line, comments=True) for line in paragraph.splitlines()]
    for paragraph in BLOCK.split("\n\n")
)


def write_hico(folder, count=60):
    """Write HICO-DET's layout: noise, with one pair of some class in each image."""
    random = np.random.default_rng(0)
    person = structs(dict(x1=2, x2=20, y1=2, y2=30))
    obj = structs(dict(x1=15, x2=40, y1=10, y2=28))
    subsets = {}
    for subset in ("train", "test"):
        (folder / f"images/{subset}2015").mkdir(parents=True)
        records = []
        for number in range(count):
            name = f"HICO_{subset}2015_{number:08d}.jpg"
            pixels = random.integers(0, 256, (32, 48, 3), np.uint8)
            cv2.imwrite(str(folder / f"images/{subset}2015" / name), pixels)
            boxes = dict(bboxhuman=person, bboxobject=obj, connection=np.array([[1, 1]]))
            hoi = structs(dict(id=random.integers(1, 601), **boxes, invis=0))
            records.append(dict(filename=name, size=dict(width=48, height=32, depth=3), hoi=hoi))
        subsets[f"bbox_{subset}"] = structs(*records)
    savemat(folder / "anno_bbox.mat", subsets)


def test_it_trains_tests_and_evaluates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_hico(Path("data/hico_20160224_det"))
    shutil.copytree(ROOT / "tools", "tools")
    Path("configs").mkdir()
    detector = dict(detector=None, detector_checkpoint=str(save_detector(tmp_path / "d.pth")))
    write_config(
        "configs/cadg_jsd_r50.py",
        "cadg_jsd_r50.py",
        model=dict(detector, head=dict(channels=16)),
        data=dict(pipeline=[dict(type="LoadImage"), dict(type="PackHOIInputs")]),
        train_cfg=dict(max_iters=1),
        **{f"{stage}_dataloader": dict(num_workers=0) for stage in ("train", "val", "test")},
    )
    environment = {**os.environ, **NO_GPU, "PYTHONPATH": str(ROOT), "PORT": str(free_port())}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment.pop("MMHOI_DATA", None)
    outputs = []
    for command in RESEARCH:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout)
    _, tested, _, evaluated = outputs
    recalls = re.search(r"\ntest +(\S+) +(\S+)", tested).groups()
    assert recalls == tuple(re.search(rf"predcls/R@{k} +(\S+)", evaluated)[1] for k in (1, 5))
    assert "of which 0 have no predictions" in evaluated


def test_it_detects_and_exports(mmhoi, monkeypatch, tiny_siglip):
    detector = MMDetDetector(small_detector("detr"), COCO_OBJECTS).eval()
    monkeypatch.setattr(PinnedDetector, "as_published", lambda _: deepcopy(detector))
    monkeypatch.setattr("mmhoi.perception.precision.CPU_HAS_INT8", False)  # It needs the real one.
    shutil.copy(ROOT / "docs/example.jpg", "photo.jpg")
    shutil.copy(ROOT / "tests/data/release_0.2.0/inputs/clip.mp4", "clip.mp4")
    install, *commands = USING
    assert install == ["pip", "install", "."]  # test_wheel.py does that.
    for program, *arguments in commands:
        assert program == "mmhoi"
        mmhoi(*arguments)
    assert all(Path(name).exists() for name in ("results/photo.jpg", "exported/model.json"))


def test_its_set_up_scripts_exist():
    assert all(os.access(ROOT / script, os.X_OK) for (script,) in SET_UP)
