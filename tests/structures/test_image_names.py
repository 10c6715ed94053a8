import pytest

from mmhoi.structures.image_names import ImageIndex


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("a/1.jpg", [0]),
        ("C:\\data\\A\\1.JPG", [0]),
        ("1.jpg", [0, 1]),
        ("c/1.jpg", []),
        ("photos/cafe\u0301.jpg", [2]),
        ("", []),
    ],
)
def test_names_agree_if_one_path_ends_with_the_other(name, found):
    assert ImageIndex(["a/1.jpg", "b/1.jpg", "caf\u00e9.jpg"]).find(name) == found
