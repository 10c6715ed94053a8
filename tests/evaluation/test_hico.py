import json
import subprocess
import sys

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import METRICS, evaluate, score
from mmhoi.formats import read_annotations
from mmhoi.formats.image_labels import read_image_labels
from mmhoi.formats.predictions import read_predictions
from mmhoi.structures import groups
from mmhoi.structures.hico import ImageLabels, hico_vocabulary
from tests.annotation_makers import (
    FAR,
    LEFT,
    RIGHT,
    make_predictions,
    make_truth,
    official_cases,
    plain_overlap,
    random_rows,
)

RIDE = ("ride", "horse", LEFT, RIGHT)


def plain_ap(kind, truth, found):
    """The official rules, one detection at a time."""
    positives = sum(row[:2] == kind and not row[4] for rows in truth.values() for row in rows)
    detections = [(name, row) for name in truth for row in found[name] if row[:2] == kind]
    used, points, seen = set(), [], 0
    for name, row in sorted(detections, key=lambda item: -item[1][4]):
        overlaps = [plain_overlap(row, true) if true[:2] == kind else 0 for true in truth[name]]
        if max(overlaps, default=0) >= 0.5:
            best = overlaps.index(max(overlaps))
            if truth[name][best][4]:
                continue
            used.add((name, best))
        seen += 1
        points.append((len(used) / positives, len(used) / seen))
    grid = [0, 0.1, 0.2, 3 * 0.1, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    return 100 * np.mean([max((p for r, p in points if r >= t), default=0) for t in grid])


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_a_plain_loop_ties_included(seed, monkeypatch):
    monkeypatch.setattr(groups, "BLOCK", 16 if seed % 2 else groups.BLOCK)
    truth = random_rows(seed, 8, lambda random: random.random() < 0.1)
    found = random_rows(seed + 100, 40, lambda random: random.integers(5) / 4, verbs=4)
    kinds = {row[:2] for rows in truth.values() for row in rows if not row[4]}
    expected = {" ".join(filter(None, kind)): plain_ap(kind, truth, found) for kind in kinds}
    backwards = make_predictions(dict(reversed(found.items())))
    result = evaluate(make_truth(truth), backwards, "hico")
    assert result.per_class["hico/ap"] == pytest.approx(expected)
    assert result.summary == {"hico/full": pytest.approx(np.mean(list(expected.values())))}


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_images_does_not_change_a_tie_free_result(seed):
    truth = make_truth(random_rows(seed, 8, lambda _: False))
    found = make_predictions(random_rows(seed + 100, 40, lambda random: random.random()))
    shuffled = truth.select(np.random.default_rng(seed).permutation(len(truth)))
    assert score(shuffled, found, "hico") == score(truth, found, "hico")


@pytest.mark.parametrize(
    ("protocol", "hits", "points"),
    [("official", 3, 3), ("official", 6, 7), ("official", 7, 8), ("qpic", 6, 6), ("qpic", 7, 7)],
)
def test_the_recall_grid(protocol, hits, points):
    truth = make_truth({str(n): [RIDE] for n in range(10)})
    found = make_predictions({str(n): [(*RIDE, 1)] for n in range(hits)})
    assert score(truth, found, "hico", protocol)["hico/full"] == pytest.approx(100 * points / 11)


def test_only_qpic_caps_an_image_and_skips_boxless_ones():
    truth = make_truth({"a": [RIDE], "empty": []})
    crowded = make_predictions({"a": [("ride", "horse", FAR, FAR, 1)] * 1999 + [(*RIDE, 0.5)]})
    stray = make_predictions({"a": [(*RIDE, 0.5)], "empty": [(*RIDE, 1)]})
    for protocol, expected in (("official", [0.05, 50]), ("qpic", [0, 100])):
        maps = [score(truth, found, "hico", protocol)["hico/full"] for found in (crowded, stray)]
        assert maps == pytest.approx(expected)


def test_known_object_rare_and_unseen():
    truth = make_truth({"a": [RIDE, ("wash", "airplane", LEFT, FAR)], "b": []}, hico_vocabulary())
    found = make_predictions({"a": [(*RIDE, 0.5)], "b": [(*RIDE, 1)]})
    labels = ImageLabels(("b", "a"), np.array([[False] * 80, [True] * 80]))
    default = {"full": 25, "rare": 0, "non_rare": 50, "unseen": 0, "seen": 50}
    assert score(truth, found, "hico", zero_shot="rf-uc", image_labels=labels) == {
        **{f"hico/{key}": value for key, value in default.items()},
        **{f"hico/ko_{key}": 2 * value for key, value in default.items()},
    }


@pytest.mark.parametrize("metric", METRICS)
def test_nothing_predicted_scores_zero_and_nothing_true_scores_nothing(metric):
    truth = make_truth(
        {"a": [("hold_obj", "cup", LEFT, RIGHT), ("hold", None, LEFT, None)], "b": []}
    )
    assert set(score(truth, make_predictions({}), metric).values()) == {0}
    assert score(truth.select([1]), make_predictions({"b": [(*RIDE, 1)]}), metric) == {}
    assert score(truth.select([]), make_predictions({}), metric) == {}


@pytest.mark.parametrize(
    ("names", "message"),
    [(["z"], "z: .*no image"), (["1"], "several images"), (["a/1", "x/a/1"], "more than one line")],
)
def test_each_line_needs_an_image_of_its_own(names, message):
    truth = make_truth({"a/1": [RIDE], "b/1": []})
    with pytest.raises(InputError, match=message):
        score(truth, make_predictions({name: [] for name in names}), "hico")


def test_the_official_evaluators_case(real_data, tmp_path):
    cases, folder = official_cases(real_data), real_data / "hico_20160224_det"
    paths = folder / "instances_test2015.json", tmp_path / "found.jsonl"
    generator = cases / "make_hico_predictions.py"
    subprocess.run([sys.executable, generator, paths[0], "1", paths[1]], check=True)
    truth, found = read_annotations(paths[0]), read_predictions(paths[1])
    result = evaluate(truth, found, "hico", image_labels=read_image_labels(folder / "anno.mat"))
    expected = json.loads((cases / "hico_seed1.expected.json").read_text())
    for mode, prefix in (("default", "hico/"), ("known_object", "hico/ko_")):
        per_class = list(result.per_class[f"{prefix}ap"].values())
        assert per_class == pytest.approx(expected[mode]["per_class"], abs=1e-6)
        for group in ("full", "rare", "non_rare"):
            assert result.summary[prefix + group] == pytest.approx(expected[mode][group], abs=1e-6)
    assert round(score(truth, found, "hico", "qpic")["hico/full"], 2) == 39.92
