"""A wrong box or size in one of HICO-DET's images, in each of its layouts."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from mmhoi.errors import InputError
from mmhoi.formats import read_annotations
from tests.annotation_makers import rows_of
from tests.formats.test_benchmark_layouts import CLASSES, structs

HOLD_SIGN = CLASSES[0]
SIZE = (200, 100)
PERSON = [1, 11, 50, 90]
SIGN = [141, 1, 180, 20]
ROW = ("hold", "stop_sign", (0, 10, 50, 90), (140, 0, 180, 20))


def write_mat(path, images):
    def boxes(*rows):
        return structs(*(dict(zip(("x1", "y1", "x2", "y2"), row, strict=True)) for row in rows))

    def record(name, size, signs):
        connection = np.array([(1, n + 1) for n in range(len(signs))])
        hoi = dict(id=HOLD_SIGN + 1, bboxhuman=boxes(PERSON), bboxobject=boxes(*signs))
        hoi |= dict(connection=connection, invis=0)
        return dict(filename=name, size=dict(width=size[0], height=size[1]), hoi=structs(hoi))

    savemat(path / "a.mat", {"bbox_test": structs(*(record(*image) for image in images))})
    return path / "a.mat"


def write_json(path, data):
    (path / "a.json").write_text(json.dumps(data))
    return path / "a.json"


def write_hicodet(path, images):
    names, sizes, all_signs = zip(*images, strict=True)
    pairs = [
        dict(boxes_h=[PERSON] * len(signs), boxes_o=signs, hoi=[HOLD_SIGN] * len(signs))
        for signs in all_signs
    ]
    return write_json(path, dict(filenames=names, size=sizes, annotation=pairs))


def write_hake(path, images):
    def labels(size, signs):
        shared = dict(hoi_id=HOLD_SIGN + 1, human_bbox=PERSON, width=size[0], height=size[1])
        return dict(labels=[dict(shared, object_bbox=sign) for sign in signs])

    return write_json(path, {name: labels(size, signs) for name, size, signs in images})


def write_ppdm(path, images):
    def record(name, _, signs):
        boxes = [dict(bbox=PERSON, category_id=1), *(dict(bbox=s, category_id=13) for s in signs)]
        links = [dict(subject_id=0, object_id=n + 1, category_id=37) for n in range(len(signs))]
        return dict(file_name=name, annotations=boxes, hoi_annotation=links)

    return write_json(path, [record(*image) for image in images])


def images_with(size=SIZE, signs=(SIGN,), wrong=1, name="HICO_test2015_{:08}.jpg"):
    """Twenty images, of which the first few have this size and these signs."""
    return [(name.format(n), *((size, signs) if n < wrong else (SIZE, [SIGN]))) for n in range(20)]


WITH_SIZES = [write_mat, write_hicodet, write_hake]
INVERTED = [180, 1, 141, 20]


@pytest.mark.parametrize(
    ("write", "box"),
    [
        *((write, INVERTED) for write in (*WITH_SIZES, write_ppdm)),
        (write_hicodet, [301, 1, 320, 20]),
        (write_hake, [141, 1, 140, 20]),
        (write_mat, [np.nan] * 4),
        (write_mat, [np.empty((0, 0))] * 4),
    ],
)
def test_a_wrong_box_costs_its_interaction_and_is_counted(tmp_path, capsys, write, box):
    truth = read_annotations(write(tmp_path, images_with(signs=[box, SIGN])))
    assert list(rows_of(truth).values()) == [[ROW]] * 20
    assert len(truth.boxes) == 40
    assert capsys.readouterr().err.endswith("inverted or outside its image: 1\n")


@pytest.mark.parametrize("size", [(-1, 100), (100, 200), (2, 1)], ids=str)
@pytest.mark.parametrize("write", WITH_SIZES)
def test_a_wrong_size_is_taken_as_unknown_and_counted(tmp_path, capsys, write, size):
    truth = read_annotations(write(tmp_path, images_with(size)))
    assert list(rows_of(truth).values()) == [[ROW]] * 20
    assert truth.sizes.tolist() == [[0, 0], *[list(SIZE)] * 19]
    assert capsys.readouterr().err.endswith("do not fit the boxes: 1\n")


def test_a_fault_of_the_whole_file_is_still_an_error(tmp_path):
    with pytest.raises(InputError, match="look like x, y, width, height"):
        read_annotations(write_hicodet(tmp_path, images_with(signs=[INVERTED], wrong=20)))
    with pytest.raises(InputError, match="scaled for a larger"):
        read_annotations(write_hicodet(tmp_path, images_with((100, 50), wrong=20)))


def test_a_wrong_box_in_other_data_is_still_an_error(tmp_path):
    with pytest.raises(InputError, match=r"image 0\.jpg: boxes_o: .* is inverted"):
        read_annotations(write_hicodet(tmp_path, images_with(signs=[INVERTED], name="{}.jpg")))
