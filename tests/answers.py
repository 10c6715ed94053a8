"""Comparing whole answers: every box, and every interaction with its pair, verb and phrase."""

import json
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parent / "data"


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def scores_by_interaction(line):
    scores = {
        (link["subject"], link["verb"], link["object"], link.get("phrase")): link["score"]
        for link in line["interactions"]
    }
    assert len(scores) == len(line["interactions"])
    return scores


def assert_same_answer(found, expected, rtol=1e-3, pixels=0.02):
    """Compare two lines of a predictions file."""
    boxes, expected_boxes = found["instances"], expected["instances"]
    for key in ("label", "track"):
        assert [box.get(key) for box in boxes] == [box.get(key) for box in expected_boxes]
    for key, tolerance in (("bbox", dict(atol=pixels)), ("score", dict(rtol=rtol))):
        np.testing.assert_allclose(
            [box[key] for box in boxes], [box[key] for box in expected_boxes], **tolerance
        )
    assert scores_by_interaction(found) == pytest.approx(scores_by_interaction(expected), rel=rtol)


def assert_same_answers(results, path):
    for result, expected in zip(results, read_lines(path), strict=True):
        assert_same_answer(result.to_dict(), expected)


def coloured_blocks():
    blocks = np.random.RandomState(0).randint(0, 256, (12, 16, 3)).astype(np.uint8)
    return blocks.repeat(5, axis=0).repeat(5, axis=1)
