import subprocess
import sys

import pytest
from mmengine.config import Config

from mmhoi.errors import InputError


@pytest.mark.parametrize(
    ("first", "base"),
    [
        ("import mmhoi", "'mmhoi::cadg_jsd_r50.py'"),
        ("import mmengine, mmhoi", "'mmhoi::detr/cadg_jsd_detr_r50.py'"),
        ("", "__import__('mmhoi').config_path('cadg_jsd_r50.py')"),
    ],
)
def test_both_forms_of_inheritance(tmp_path, first, base):
    (tmp_path / "mine.py").write_text(f"_base_ = [{base}]\nmodel = dict(head=dict(blocks=2))")
    script = f"""{first}
from mmengine import Config
model = Config.fromfile("mine.py").model
print(model.loss_hooks[0].type, model.head.blocks, model.detector._scope_)"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"CADGJSD", b"2", b"mmdet"], done.stderr


def test_stock_bases_need_no_pkg_resources(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", None)
    (tmp_path / "mine.py").write_text("_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'")
    model = Config.fromfile(tmp_path / "mine.py").model
    assert (model.type, model._scope_) == ("RetinaNet", "mmdet")


@pytest.mark.parametrize(
    ("base", "message"), [("mmhoi::nope.py", "no such config"), ("nope::a.py", "not installed")]
)
def test_a_wrong_base_is_named(tmp_path, base, message):
    (tmp_path / "mine.py").write_text(f"_base_ = {base!r}")
    with pytest.raises(InputError, match=message):
        Config.fromfile(tmp_path / "mine.py")
