import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from mmhoi.evaluation.recall import ScoredPairs
from mmhoi.evaluation.trade_off import trade_off
from mmhoi.structures.vocabulary import Vocabulary
from tests.annotation_makers import PREDICTIONS_FILE, TRUTH_FILE

# Cats were trained with the first two verbs, and dogs with the last two.
VOCABULARY = Vocabulary(
    ("cat", "dog"), tuple("abcd"), (0,), ((0, 0), (1, 0), (2, 1), (3, 1)), (1, 1, 1, 1)
)
SEEN = np.array([[True, True, False, False], [False, False, True, True]])


def random_pairs(seed, count=60):
    random = np.random.default_rng(seed)
    true, ignored = random.random((2, count, 4)) < 0.3
    logits = random.integers(-3, 3, true.shape) + 1.0 * true
    logits[random.random(true.shape) < 0.1] = -np.inf
    return ScoredPairs(logits, true, ignored, random.integers(2, size=count))


def plain_recalls(pairs, bias):
    seen = SEEN[pairs.objects]
    top = np.lexsort((pairs.true, -(pairs.scores + bias * ~seen)))[:, 0]
    hits = (np.arange(4) == top[:, None]) & pairs.true & (pairs.scores > -np.inf)
    return [100 * (hits & kind).sum() / (pairs.true & kind).sum() for kind in (seen, ~seen)]


@pytest.mark.parametrize("seed", range(5))
def test_each_point_is_the_recall_with_that_bias_added(seed):
    pairs = random_pairs(seed)
    curve = trade_off(VOCABULARY, [pairs]).curve
    points = np.column_stack([curve.seen, curve.unseen])
    np.testing.assert_allclose(points, [plain_recalls(pairs, bias + 0.01) for bias in curve.bias])
    swept = {tuple(plain_recalls(pairs, bias)) for bias in np.arange(-9.5, 10)}
    assert swept == set(map(tuple, points))


def test_no_constant_moves_the_area_or_the_ap():
    pairs = random_pairs(0)
    logits = np.random.default_rng(0).normal(size=pairs.true.shape) + pairs.true
    plain, shifted = (
        trade_off(VOCABULARY, [pairs._replace(scores=scores)]).summary
        for scores in (logits, expit(logits + 2 * ~SEEN[pairs.objects]))
    )
    assert shifted["unseen/R@1"] > plain["unseen/R@1"] + 5
    for key in ("unseen/area", "unseen/mAP", "unseen/R@1_for_5"):
        assert shifted[key] == pytest.approx(plain[key])


def test_a_worked_case():
    # Four cats. Verb a is seen, and c is not.
    scores = np.array([[4, 0, 0, -9], [2, 0, 0, -9], [2, 0, 1, -9], [3, 0, 0, -9]], float)
    true = np.eye(4, dtype=bool)[[0, 0, 2, 2]]
    pairs = ScoredPairs(scores, true, np.zeros_like(true), np.zeros(4, int))
    summary, curve = trade_off(VOCABULARY, [pairs])
    assert (summary["seen/R@1"], summary["unseen/R@1"], summary["unseen/area"]) == (100, 0, 75)
    assert summary["unseen/mAP"] == 100 * (1 + 2 / 4) / 2
    assert (curve.at_cost(0), curve.at_cost(50)) == ((1.5, 100, 50), (3.5, 50, 100))
    assert curve.unseen_at(np.array([101, 60, 0])).tolist() == [0, 50, 100]


def test_a_model_that_scores_no_unseen_verb_has_no_area():
    pairs = random_pairs(0)
    masked = pairs._replace(scores=np.where(SEEN[pairs.objects], pairs.scores, -np.inf))
    summary, curve = trade_off(VOCABULARY, [masked])
    assert (summary["unseen/area"], summary["unseen/mAP"], len(curve.bias)) == (0, 0, 1)


def test_no_figures_without_training_counts_or_unseen_triplets():
    pairs = random_pairs(0)
    assert trade_off(replace(VOCABULARY, train_counts=None), [pairs]) == ({}, None)
    only_seen = pairs._replace(true=pairs.true & SEEN[pairs.objects])
    assert trade_off(VOCABULARY, [only_seen]) == ({}, None)


def test_evaluate_counts_the_truth_and_says_why_there_is_no_curve(mmhoi):
    command = ("evaluate", TRUTH_FILE, PREDICTIONS_FILE, "--metric")
    assert "True pairs: 3" in mmhoi(*command, "hico")
    assert "no unseen" in mmhoi(*command, "recall", "--curve", "c.csv", status=1)
    assert "not for hico" in mmhoi(*command, "hico", "--curve", "c.csv", status=1)


def test_test_and_evaluate_give_the_same_curve(mmhoi, tmp_path):
    from mmhoi.datasets.scenes import generated_scenes

    run = ("mmhoi::scenes/baseline.py", "--work-dir", "w")
    options = ("--cfg-options", "data.count=300", "train_cfg.max_iters=5")
    mmhoi("train", *run, *options)
    tested = mmhoi("test", run[0], "w/last_checkpoint", *run[1:], "--out", "p.jsonl", *options)
    mmhoi("split", generated_scenes(300) / "annotations.json", "--out", "parts")
    command = ("evaluate", "parts/test.json", "p.jsonl", "--metric", "recall")
    assert "add --seen" in mmhoi(*command)
    command += ("--seen", "parts/trainval.json", "p.trainval.jsonl")
    scores = json.loads(mmhoi(*command, "--curve", "c.csv", "--json"))
    assert "unseen/area" in scores
    assert all(f"{key}: {value:.4f}" in tested for key, value in scores.items())
    assert (tmp_path / "c.csv").read_text() == next(tmp_path.glob("w/*/curve.csv")).read_text()
    assert "true pairs" in tested and "Area under the curve" in mmhoi(*command)
