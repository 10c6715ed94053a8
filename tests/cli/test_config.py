"""`mmhoi config`, and the modules that a config imports."""

import sys
from pathlib import Path

import pytest
from mmengine.config import Config

from mmhoi.config_files import read_config
from mmhoi.engine.overrides import resolve_data_overrides
from tests.model_makers import write_config


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    yield
    for name in ("here", "beside"):
        sys.modules.pop(name, None)


def test_the_printed_config_stands_alone_and_means_the_same(mmhoi):
    write_config("mine.py", "scenes/cadg_jsd.py", data=dict(count=50))
    options = ("train_cfg.max_iters=3", "test_dataloader.dataset.count=70")
    Path("whole.py").write_text(mmhoi("config", "mine.py", "--cfg-options", *options))
    assert "_base_" not in Path("whole.py").read_text()
    whole = resolve_data_overrides(Config.fromfile("whole.py"))
    assert whole.model == read_config("mmhoi::scenes/cadg_jsd.py").model
    loaders = (whole.train_dataloader, whole.test_dataloader)
    assert [{**one.dataset, **whole.data}["count"] for one in loaders] == [50, 70]
    assert whole.train_cfg.max_iters == 3
    assert "did you mean" in mmhoi("config", "mine.py", "--cfg-options", "max_epochs=1", status=1)


def test_modules_in_the_working_folder_and_beside_the_config_are_imported(mmhoi):
    Path("configs").mkdir()
    Path("here.py").touch()
    Path("configs/beside.py").touch()
    Path("configs/c.py").write_text("custom_imports = dict(imports=['here', 'beside'])")
    mmhoi("config", "configs/c.py")
    assert {"here", "beside"} <= set(sys.modules)


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("\nimport not_installed", ["No module named 'not_installed'", "here.py, line 2"]),
        ("def f():\n    return 1 / 0\nf()", ["ZeroDivisionError", "here.py, line 2"]),
        ("def f(:", ["SyntaxError", "here.py, line 1"]),
        ("from json import nothing", ["cannot import name 'nothing'", "here.py, line 1"]),
        (None, ["here: no such module is installed, or lies in"]),
    ],
)
def test_a_module_that_fails_gives_its_real_cause(mmhoi, source, parts):
    if source is not None:
        Path("here.py").write_text(source)
    Path("c.py").write_text("custom_imports = dict(imports='here')")
    for command in (("train", "c.py"), ("detect", "a.jpg", "--out", "o", "--imports", "here")):
        (line,) = mmhoi(*command, status=1).splitlines()
        assert all(part in line for part in parts), line


def test_an_import_that_may_fail_does_not_stop_the_run(mmhoi):
    Path("c.py").write_text("custom_imports = dict(imports=['here'], allow_failed_imports=True)")
    assert "custom_imports" in mmhoi("config", "c.py")
