import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.evaluation.recall import CUTOFFS, recall_of_scores
from mmhoi.evaluation.scoring import evaluate, score
from mmhoi.structures.merging import merge_pairs
from tests.annotation_makers import FAR, LEFT, RIGHT, make_predictions, make_truth, random_rows

RIDE, FEED = ("ride", "horse", LEFT, RIGHT), ("feed", "horse", LEFT, RIGHT)


def plain_hits(true, hidden, scores, groups, k):
    """Return the true (pair, verb) entries among the top k of each group of pairs."""
    hits = []
    for group in groups:
        entries = [(p, v) for p in group for v in range(scores.shape[1]) if (p, v) not in hidden]
        entries.sort(key=lambda entry: (-scores[entry], entry in true))
        hits += [entry for entry in entries[:k] if entry in true and scores[entry] > -np.inf]
    return hits


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_a_plain_loop_ties_included(seed):
    truth = make_truth(random_rows(seed, 12, lambda random: random.random() < 0.3, verbs=14))
    pairs = merge_pairs(truth)
    shape = len(pairs), len(truth.vocabulary.verbs)
    scores = np.random.default_rng(seed).choice([-np.inf, 0, 1, 2, 3], shape)
    scores[pairs.pair_of, truth.verbs] += 1
    true, ignored = (
        set(zip(pairs.pair_of[mask], truth.verbs[mask], strict=True))
        for mask in (~truth.ignored, truth.ignored)
    )
    groups = {
        "predcls": [[pair] for pair in range(len(pairs))],
        "preddet": list(map(range, pairs.starts[:-1], pairs.starts[1:])),
    }
    expected, verbs = {}, [verb for _, verb in true]
    for task, k in ((name, k) for name, cutoffs in CUTOFFS.items() for k in cutoffs):
        hits = [verb for _, verb in plain_hits(true, set(), scores, groups[task], k)]
        filtered = plain_hits(true, ignored - true, scores, groups[task], k)
        expected[f"{task}/R@{k}"] = 100 * len(hits) / len(true)
        expected[f"{task}/filtered_R@{k}"] = 100 * len(filtered) / len(true)
        shares = [hits.count(verb) / verbs.count(verb) for verb in set(verbs)]
        expected[f"{task}/mR@{k}"] = 100 * np.mean(shares)
    assert recall_of_scores(truth, pairs, scores) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(*RIDE, 0.5), (*FEED, 0.4)], 100),
        ([(*RIDE, 0.5), (*FEED, 0.5)], 0),
        ([(*RIDE, 0.5), ("feed", "horse", LEFT, (20, 0, 30, 9), 0.9)], 100),
        ([(*RIDE, 0.5), ("feed", "cow", LEFT, RIGHT, 0.9)], 100),
        ([("ride", "cow", LEFT, RIGHT, 0.9)], 100),
        ([("ride", "horse", LEFT, FAR, 0.9)], 0),
    ],
    ids=["top", "tie", "worse box", "other class", "only the class is wrong", "no overlap"],
)
def test_a_true_pair_takes_the_scores_of_its_best_predicted_pair(rows, expected):
    result = score(make_truth({"a": [RIDE]}), make_predictions({"a": rows}), "recall")
    assert result["predcls/R@1"] == expected


def test_recall_per_verb():
    truth = make_truth({"a": [RIDE, ("on/off", *RIDE[1:])], "b": [RIDE]})
    result = evaluate(truth, make_predictions({"a": [(*RIDE, 1)]}), "recall")
    assert result.per_class["predcls/R@1"] == {"ride": 50, "on/off": 0}


def test_nan_is_refused():
    truth = make_truth({"a": [RIDE]})
    with pytest.raises(InputError, match="NaN"):
        recall_of_scores(truth, merge_pairs(truth), np.array([[np.nan]]))
