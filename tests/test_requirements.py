"""What pyproject.toml declares, against what the code needs."""

import ast
import re
import sys
from importlib.metadata import packages_distributions

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from torch.torch_version import TorchVersion

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.errors import InputError
from tests.commands import ROOT


def declared():
    text = (ROOT / "pyproject.toml").read_text()
    listed = re.search(r"^dependencies = (\[.*?^\])", text, re.MULTILINE | re.DOTALL)[1]
    requirements = map(Requirement, ast.literal_eval(listed))
    return {canonicalize_name(one.name): one.specifier for one in requirements}


def imported():
    for path in (ROOT / "mmhoi").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_package_that_mmhoi_imports_is_declared():
    providers = packages_distributions()
    names = declared().keys()
    modules = set(imported()) - sys.stdlib_module_names - {"mmhoi"}
    for module in modules:
        # Python 3.10 does not know the provider of every module.
        assert names & set(map(canonicalize_name, providers.get(module, [module]))), module


@pytest.mark.parametrize(
    ("package", "version"),
    [
        pytest.param("av", "16.1.0", id="no video is read"),
        pytest.param("pillow", "11.2.1", id="no AVIF is read"),
        pytest.param("torch", "2.9.1", id="a checkpoint can run code"),
    ],
)
def test_a_version_that_breaks_a_promise_is_not_allowed(package, version):
    assert version not in declared()[package]


def test_no_checkpoint_is_opened_by_a_pytorch_that_it_could_make_run_code(tmp_path, monkeypatch):
    write_checkpoint({"meta": {}}, tmp_path / "a.pth")
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.9.1+cu128"))
    with pytest.raises(InputError, match=r"a\.pth: not opened.*Install PyTorch 2\.10"):
        read_checkpoint(tmp_path / "a.pth")


def test_heic_is_read_without_the_package_that_holds_a_gpl_encoder():
    assert "pillow-heif" not in declared()
    assert "pillow_heif" not in set(imported())
