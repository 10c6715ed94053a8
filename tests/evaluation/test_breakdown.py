import pytest

from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.breakdown import best_thresholds, count_errors
from mmhoi.evaluation.hico import score_hico
from mmhoi.evaluation.scoring import evaluate
from tests.annotation_makers import FAR, LEFT, RIGHT, make_predictions, make_truth

RIDE, MISS = ("ride", "horse", LEFT, RIGHT), ("ride", "horse", LEFT, FAR)


def test_the_best_threshold_does_not_part_equal_scores():
    truth = make_truth({name: [RIDE] for name in "abcd"})
    rows = {"a": [(*RIDE, 0.9)], "b": [(*RIDE, 0.6), (*MISS, 0.6)], "c": [(*MISS, 0.1)]}
    points = best_thresholds(evaluate(truth, make_predictions(rows), "hico"))
    assert points == {"ride": pytest.approx((200 / 3, 50, 400 / 7, 0.6))}


def test_errors_are_counted_among_as_many_detections_as_true_pairs():
    truth = make_truth({name: [RIDE] for name in "abcde"} | {"f": [("feed", *RIDE[1:])]})
    rows = [(*RIDE, 0.9), (*RIDE, 0.8), (*MISS, 0.7), (*MISS, 0.6), (*RIDE, 0.1)]
    found = align(truth, make_predictions({"a": rows, "f": [(*RIDE, 0.5)]}))
    errors = count_errors(score_hico(truth, found))
    assert errors == {"correct": 1, "duplicate": 1, "wrong verb": 1, "wrong box": 2}
