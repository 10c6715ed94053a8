"""Damage that once gave a crash, a traceback, or a file that could not be read again."""

import io
import struct
import warnings
import zlib
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

from mmhoi.errors import InputError
from mmhoi.formats import read_annotations
from mmhoi.formats.parsing import load_mat
from tests.annotation_makers import read_json
from tests.formats.test_benchmark_layouts import cell, hicodet, vcoco_pairs, write_mat
from tests.formats.test_labelling_tools import CVAT, task

DOUBLE = struct.pack("<IId", 9, 8, 1.5)  # Its type, its size and the number.
FLAGS = struct.pack("<III", 6, 8, 6)  # Those of an array of doubles.
SHAPE = struct.pack("<IIii", 5, 8, 2, 1)


def compressed(content):
    packed = zlib.compress(content[128:])
    return content[:128] + struct.pack("<II", 15, len(packed)) + packed


@pytest.mark.parametrize("save", [bytes, compressed])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (DOUBLE, struct.pack("<IId", 200, 8, 1.5), "type 200 stands for numbers"),
        (FLAGS, struct.pack("<III", 6, 8, 0x806), "type 14 stands for numbers"),
        (SHAPE, struct.pack("<IIii", 5, 8, 2**30, 1), r"shape \(1073741824, 1\)"),
    ],
    ids=["no such type", "no imaginary part", "a billion cells"],
)
def test_a_damaged_matlab_file_does_not_crash_python(tmp_path, save, old, new, cause):
    savemat(file := io.BytesIO(), {"annotations": cell(1.5, 2.5)})
    assert old in file.getvalue()
    (tmp_path / "a.mat").write_bytes(save(file.getvalue().replace(old, new, 1)))
    with pytest.raises(InputError, match=rf"a\.mat: is not a MATLAB file.*{cause}"):
        read_annotations(tmp_path / "a.mat")


@pytest.mark.parametrize("do_compression", [False, True])
def test_a_matlab_file_may_hold_any_other_variables(tmp_path, do_compression):
    others = {"z": 1j, "sparse": csc_array(np.eye(3)), "text": "é", "empty": {}, "flag": True}
    savemat(tmp_path / "a.mat", {"others": others, "x": 7}, do_compression=do_compression)
    assert load_mat(tmp_path / "a.mat", ["x"])["x"] == 7


def test_an_infinite_index_in_a_matlab_file_is_named(tmp_path):
    path = write_mat(tmp_path / "a.mat")
    variables = load_mat(path, ["bbox_test"])
    variables["bbox_test"]["hoi"][0, 0]["id"][0, 0] = np.array([[np.inf]])
    savemat(path, variables)
    with pytest.raises(InputError, match=r"image a\.jpg: does not follow the layout"):
        read_annotations(path)


def test_a_zip_that_lost_some_bytes_is_named(tmp_path):
    with ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("annotations.xml", CVAT)
    (tmp_path / "a.zip").write_bytes(file.getvalue()[:100] + file.getvalue()[110:])
    with pytest.raises(InputError, match=r"a\.zip: is not a zip file, or is cut off"):
        read_annotations(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (hicodet() | {"filenames": ["\0"]}, "holds a NUL"),
        ([task(labels=["_"])], "'_', which counts as empty"),
        (vcoco_pairs() | {"objects": ["background", "cup", "_"]}, "counts as empty"),
    ],
)
def test_a_name_that_our_own_layout_could_not_hold_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read_json(tmp_path, data)


def test_an_infinite_rotation_is_named_without_numpys_warnings(tmp_path):
    with warnings.catch_warnings(), pytest.raises(InputError, match=r"region g: .* is NaN"):
        warnings.simplefilter("error", RuntimeWarning)
        read_json(tmp_path, [task(rotation=float("inf"))])
