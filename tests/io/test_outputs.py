import shutil

import numpy as np
import pytest
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.io.images import write_image
from mmhoi.io.outputs import check_outputs, is_output, output_path, remove_output

LINE = '{"file_name": "a.jpg", "detector": "detr", "instances": [], "interactions": []}\n'


def write(path, text, kind="table", inputs=()):
    with output_path(path, kind, inputs) as scratch:
        scratch.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_an_empty_file_and_an_own_one_are_replaced(tmp_path):
    (tmp_path / "a.csv").touch()
    write(tmp_path / "a.csv", "first")
    write(tmp_path / "a.csv", "second")
    assert contents(tmp_path) == {"a.csv": "second"}
    assert is_output(tmp_path / "a.csv")


@pytest.mark.parametrize("written_before", [False, True])
def test_the_users_file_stays_where_it_is(tmp_path, written_before):
    path = tmp_path / "a.csv"
    if written_before:
        write(path, "ours")
    path.write_text("mine")
    assert not is_output(path)
    for attempt in (lambda: write(path, "new"), lambda: remove_output(path, "table")):
        with pytest.raises(InputError, match=r"a\.csv: .* not overwritten"):
            attempt()
    assert contents(tmp_path) == {"a.csv": "mine"}


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    with pytest.raises(InputError), output_path(tmp_path / "a.csv", "table") as scratch:
        scratch.write_text("ours")
        (tmp_path / "a.csv").write_text("mine")
    assert contents(tmp_path) == {"a.csv": "mine"}


def test_an_own_file_is_no_place_for_another_kind_nor_when_it_is_an_input(tmp_path):
    write(tmp_path / "a.json", "truth", "annotations")
    (tmp_path / "link.json").symlink_to(tmp_path / "a.json")
    with pytest.raises(InputError, match="holds mmhoi's annotations"):
        write(tmp_path / "a.json", LINE, "predictions")
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path / "link.json", "other", "annotations", [None, tmp_path / "a.json"])
    with pytest.raises(InputError, match="is a folder"):
        check_outputs([tmp_path], "annotations")


def test_an_output_without_a_record_is_kept_beside_the_new_one(tmp_path, capsys):
    (tmp_path / "p.jsonl").write_text(LINE)
    write(tmp_path / "p.jsonl", "new", "predictions")
    assert contents(tmp_path) == {"p.jsonl": "new", "p.jsonl.~1~": LINE}
    assert "p.jsonl.~1~" in capsys.readouterr().err


def test_a_copied_drawing_is_told_from_a_photograph(tmp_path):
    black = np.zeros((8, 8, 3), np.uint8)
    write_image(black, tmp_path / "drawing.jpg")
    write_image(black + 99, shutil.copy(tmp_path / "drawing.jpg", tmp_path / "copy.jpg"))
    assert (tmp_path / "copy.jpg.~1~").read_bytes() == (tmp_path / "drawing.jpg").read_bytes()
    Image.fromarray(black).save(tmp_path / "photograph.jpg")
    with pytest.raises(InputError, match="no record"):
        write_image(black, tmp_path / "photograph.jpg")
