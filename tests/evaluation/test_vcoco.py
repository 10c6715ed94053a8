import json
from dataclasses import replace

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import evaluate, score
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.formats.predictions import read_predictions
from tests.annotation_makers import FAR, LEFT, RIGHT, make_predictions, make_truth, official_cases

AGENT = ("hold", None, LEFT, None)
CUP, NOTHING = ("hold_obj", "cup", LEFT, RIGHT), ("hold_obj", None, LEFT, None)


@pytest.mark.parametrize(
    ("true", "predicted", "scenarios"),
    [
        (CUP, ("hold_obj", "book", LEFT, RIGHT), [100, 100]),
        (CUP, ("hold_obj", "cup", LEFT, FAR), [0, 0]),
        (CUP, ("hold_obj", "cup", FAR, RIGHT), [0, 0]),
        (CUP, NOTHING, [0, 0]),
        (NOTHING, NOTHING, [100, 100]),
        (NOTHING, CUP, [0, 100]),
    ],
)
def test_the_two_scenarios(true, predicted, scenarios):
    found = make_predictions({"a": [(*predicted, 1), (*AGENT, 1)]})
    result = score(make_truth({"a": [AGENT, true]}), found, "vcoco")
    assert [result[f"vcoco/{key}"] for key in ("agent", "role_s1", "role_s2")] == [100, *scenarios]


@pytest.mark.parametrize(("unlabelled", "expected"), [(True, 100), (False, 50)])
def test_a_detection_of_an_unlabelled_person_is_dropped_even_at_iou_0(unlabelled, expected):
    truth = make_truth({"a": [("run", None, RIGHT, None), AGENT, NOTHING]})
    truth = truth.select_interactions(np.array([False, True, True]))
    truth = replace(truth, unlabelled=np.array([unlabelled, False]))
    found = make_predictions({"a": [("hold", None, FAR, None, 1), (*AGENT, 0.5)]})
    assert score(truth, found, "vcoco")["vcoco/agent"] == expected


def test_a_truth_of_pairs_gives_only_their_map():
    rows = [(*NOTHING, 1), (*AGENT, 1), ("hold_obj", "cup", LEFT, FAR, 0.9), (*CUP, 0.5)]
    result = score(make_truth({"a": [CUP]}), make_predictions({"a": rows}), "vcoco")
    assert result == {"vcoco/pair_map": 50}


def test_another_dataset_is_refused():
    with pytest.raises(InputError, match="none of V-COCO's verbs"):
        score(make_truth({"a": [AGENT]}), make_predictions({}), "vcoco")


def test_the_official_evaluators_case(real_data, tmp_path):
    case = official_cases(real_data) / "vcoco_seed1"
    truth = read_annotations(case / "vcoco_test.json", coco=case / "instances.json")
    found = read_predictions(case / "predictions.jsonl")
    result, expected = (
        evaluate(truth, found, "vcoco"),
        json.loads((case / "expected.json").read_text()),
    )
    for key, mode in (("agent", "agent"), ("role_s1", "scenario_1"), ("role_s2", "scenario_2")):
        wanted, key = expected[mode], f"vcoco/{key}"
        assert result.per_class[key] == pytest.approx(wanted["per_class"], abs=1e-4)
        for suffix, mean in (("", "mean"), ("", "mean_24"), ("_25", "mean_25")):
            if mean in wanted:
                assert result.summary[key + suffix] == pytest.approx(wanted[mean], abs=1e-4)
    write_annotations(truth, tmp_path / "converted.json")
    assert score(read_annotations(tmp_path / "converted.json"), found, "vcoco") == result.summary
