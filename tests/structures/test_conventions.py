import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.structures.conventions import check_convention

BOXES = np.array([[200, 30, 420, 300], [360, 300, 570, 400]])


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        (BOXES / [640, 480, 640, 480], "scaled to 0-1"),
        (BOXES * 1.7, "larger .* picture: 2 of 2 .* 1.5 times"),
        ([[200, 30, 220, 270], [360, 300, 210, 100]], "x, y, width, height"),
    ],
)
def test_given_boxes_in_another_convention_are_named(boxes, cause):
    with pytest.raises(InputError, match=rf"a\.jpg: the boxes look .*{cause}"):
        check_convention(boxes, (480, 640, 3), "a.jpg")


@pytest.mark.parametrize("boxes", [[], BOXES + 100, [[0, 0, 1, 1]], [[-30, -30, 670, 510]]])
def test_sloppy_boxes_pass(boxes):
    check_convention(boxes, (480, 640), "a.jpg")
