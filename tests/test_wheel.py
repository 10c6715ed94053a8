"""The two ways to install, used from outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.commands import ROOT

MIM_SCRIPTS = "mmhoi/.mim/tools"  # Where `mim train` and `mim test` look, in site-packages.


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for name in ("mmhoi", "configs", "tools"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


def install(*arguments):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, *arguments], check=True, capture_output=True)


def test_the_wheel_has_every_file_and_trains_an_inheriting_config(source, tmp_path):
    site = tmp_path / "site"
    paths = (path for name in ("mmhoi", "configs") for path in (source / name).rglob("*"))
    files = {path.relative_to(source) for path in paths if path.is_file()}
    install("--target", site, source)
    assert [f for f in files if not (site / f).exists() and not (site / "mmhoi" / f).exists()] == []

    (tmp_path / "mine.py").write_text(
        "_base_ = ['mmhoi::scenes/cadg_jsd.py']\n"
        "data = dict(count=100)\ntrain_cfg = dict(max_iters=1)\n"
        "origin = __import__('mmhoi').config_path('frequency.py')"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, site / MIM_SCRIPTS / "train.py", "mine.py", "--launcher", "none"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (dumped,) = tmp_path.glob("work_dirs/mine/*/config.py")
    assert str(site / "mmhoi/configs/frequency.py") in dumped.read_text()
    assert (tmp_path / "work_dirs/mine/last_checkpoint").exists()


def test_an_editable_install_has_mims_scripts_and_they_do_not_hide_the_package(source, tmp_path):
    site = tmp_path / "site"
    install("--target", site, "--editable", source)
    assert {path.name for path in (site / MIM_SCRIPTS).iterdir()} == {"train.py", "test.py"}
    program = (
        f"import importlib.util, site; site.addsitedir({str(site)!r}); "
        "print(importlib.util.find_spec('mmhoi').origin)"
    )
    origin = subprocess.check_output([sys.executable, "-I", "-S", "-c", program], text=True)
    assert origin.strip() == str(source / "mmhoi/__init__.py")
