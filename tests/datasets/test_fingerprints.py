import pytest
from PIL import Image

from mmhoi.datasets import fingerprints as module
from mmhoi.datasets.fingerprints import fingerprints
from mmhoi.errors import InputError


def test_fingerprints_follow_the_pixels_and_are_remembered(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a.jpg", "b.png", "c.jpg")]
    for path in paths[::2]:
        Image.effect_noise((40, 30), 50).save(path)
    with Image.open(paths[0]) as image:
        image.save(paths[1])
    a, b, c = fingerprints(paths)
    assert a == b != c
    paths[0].write_bytes(paths[2].read_bytes())
    assert fingerprints(paths).tolist() == [c, b, c]
    with pytest.raises(InputError, match=r"d\.jpg: no such picture"):
        fingerprints([tmp_path / "d.jpg"])
    monkeypatch.setattr(module, "read_image", None)
    assert fingerprints(paths[::-2]).tolist() == [c, c]
