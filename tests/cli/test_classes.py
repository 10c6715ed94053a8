import os
import pickle
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.commands import ROOT

CHECKPOINT = ROOT / "tests" / "data" / "format1" / "vsgat.pth"


def test_classes_are_listed_without_pytorch():
    code = (
        "import sys; from mmhoi.cli import main; "
        f"assert not main(['classes']) and not main(['classes', '--model', r'{CHECKPOINT}']); "
        "assert not {'torch', 'mmdet'} & {*sys.modules}"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT)
    assert "Objects (80)" in output and "Combinations (546)" in output and "kite: " in output
    assert "  stop_sign: hold, stand_under, stop_at\n" in output and "no_interaction" not in output


def test_a_pointer_is_followed(mmhoi):
    Path("best_checkpoint").write_text(str(CHECKPOINT))
    assert mmhoi("classes", "--model", "best_checkpoint") == mmhoi("classes", "--model", CHECKPOINT)


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("name", "message"),
    [("none", "no such checkpoint"), ("cut", "not a whole"), ("harmful", "not a checkpoint of")],
)
def test_what_is_no_model_is_named_and_not_run(mmhoi, name, message):
    Path("cut").write_bytes(CHECKPOINT.read_bytes()[:999])
    with ZipFile("harmful", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(dict(meta=Harmful())))
    assert f"{name}: {message}" in mmhoi("classes", "--model", name, status=1)
    assert not Path("ran").exists()
