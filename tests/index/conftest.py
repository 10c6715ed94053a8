import pytest

from tests.index_makers import RectangleDetector, save_colour_model


@pytest.fixture(autouse=True)
def colour_model(mmhoi, tmp_path, monkeypatch):
    monkeypatch.setattr(RectangleDetector, "images", 0)
    return save_colour_model(tmp_path / "model.pth")
