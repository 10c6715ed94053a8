"""The shipped configs on real annotations and photographs."""

import re
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from benchmarks import layout


def table_of(output):
    rows = re.findall(r"^(\w+)((?: +[\d.]+){4})\s*$", output, re.MULTILINE)
    return {part: [float(figure) for figure in figures.split()] for part, figures in rows}


def test_frequency_is_near_table_3(real_data, mmhoi):
    table = table_of(mmhoi("test", "mmhoi::frequency.py"))
    assert table["trainval"][:2] == pytest.approx([43.04, 95.25], abs=6)
    assert table["trainval"][2:] == pytest.approx([54.23, 69.58], abs=8)
    assert table["test"][0] == 0


def test_the_shipped_layout_model(real_data):
    result = layout.run(Namespace())
    assert result["hico/full"] == pytest.approx(48.9, abs=0.1) and result["checkpoint_mb"] <= 5
    assert result["frequency/full"] == pytest.approx(22.6, abs=1.5)


def test_full_size_cadg_jsd_trains_and_tests_with_no_preparation(
    real_data, hub, mmhoi, monkeypatch
):
    source, folder = real_data / "hico_20160224_det", Path("data/hico_20160224_det")
    present = sorted(path.name for path in source.glob("images/*/*.jpg"))[:16]
    mat = loadmat(source / "anno_bbox.mat")
    for key in ("bbox_train", "bbox_test"):
        mat[key] = mat[key][:, np.isin([name[0] for name in mat[key]["filename"][0]], present)]
    folder.mkdir(parents=True)
    savemat(folder / "anno_bbox.mat", {key: mat[key] for key in mat if not key.startswith("_")})
    (folder / "images").symlink_to(source.absolute() / "images")
    monkeypatch.delenv("MMHOI_DATA")

    config = "mmhoi::detr/cadg_jsd_detr_r50.py"
    mmhoi("train", config, "--work-dir", "w", "--cfg-options", "train_cfg.max_iters=2")
    assert list(table_of(mmhoi("test", config, "w/last_checkpoint"))) == [
        "trainval",
        "testval",
        "test",
    ]
