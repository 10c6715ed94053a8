"""The built wheel, used from outside the checkout."""

import os
import shutil
import subprocess
import sys

from tests.commands import ROOT


def test_the_wheel_has_every_file_and_trains_an_inheriting_config(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("mmhoi", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, source], check=True, capture_output=True)
    assert [f for f in files if not (site / f).exists() and not (site / "mmhoi" / f).exists()] == []

    (tmp_path / "mine.py").write_text(
        "_base_ = ['mmhoi::scenes/cadg_jsd.py']\n"
        "data = dict(count=100)\ntrain_cfg = dict(max_iters=1)\n"
        "origin = __import__('mmhoi').config_path('frequency.py')"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, "-m", "mmhoi", "train", "mine.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (dumped,) = tmp_path.glob("work_dirs/mine/*/config.py")
    assert str(site / "mmhoi/configs/frequency.py") in dumped.read_text()
    assert (tmp_path / "work_dirs/mine/last_checkpoint").exists()
