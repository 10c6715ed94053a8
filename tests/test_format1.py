"""What version 0.1.0 stored still opens, and gives the results that it gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

from mmhoi.apis import HOIInferencer

FORMAT_1 = Path(__file__).parent / "data" / "format1"
DETECTIONS = json.loads((FORMAT_1 / "detections.json").read_text())


@pytest.mark.parametrize("name", DETECTIONS)
def test_a_checkpoint_with_a_detector_gives_its_old_boxes_and_scores(name):
    blocks = np.random.RandomState(0).randint(0, 256, (12, 16, 3)).astype(np.uint8)
    picture = blocks.repeat(5, axis=0).repeat(5, axis=1)
    (result,) = HOIInferencer(FORMAT_1 / f"{name}.pth", "cpu")(picture, threshold=0)
    instances, expected = result.to_dict()["instances"], DETECTIONS[name]
    assert [found["label"] for found in instances] == expected["labels"]
    np.testing.assert_allclose([found["bbox"] for found in instances], expected["boxes"], atol=0.02)
    np.testing.assert_allclose(result.prediction.scores[:10], expected["scores"], rtol=1e-3)
