from pathlib import Path

import numpy as np
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.apis.explain import explain, overlay
from mmhoi.io.images import read_image

BOXES = [
    dict(label="person", bbox=[20, 60, 90, 190]),
    dict(label="helmet", bbox=[35, 55, 75, 85]),
]


def test_the_default_model_shows_its_crop_for_a_typed_phrase(tiny_siglip, tmp_path):
    Image.fromarray(np.full((200, 600, 3), 128, np.uint8)).save(tmp_path / "a.png")
    inferencer, find = HOIInferencer(), ["Wearing a helmet", "waving"]
    written = explain(inferencer, tmp_path / "a.png", tmp_path / "why", boxes=BOXES, find=find)
    assert [Path(path).name for path in written] == ["a_1_crop.jpg", "a_2_crop.jpg"]
    assert all(any(f"person {text} 0." in line for line in written.values()) for text in find)
    drawn = read_image(next(iter(written)), True).astype(int)
    assert np.ptp(drawn[150, 55]) > 20 > np.ptp(drawn[150, 550])  # Colour only in the crop.


def test_an_overlay_stays_in_its_box_and_in_the_picture():
    blended = overlay(
        np.zeros((20, 30, 3), np.uint8), np.ones((2, 2), np.float32), np.array([10, 5, 40, 15])
    )
    assert blended[5:15, 10:].any(axis=2).all() and blended.any(axis=2).sum() == 10 * 20
