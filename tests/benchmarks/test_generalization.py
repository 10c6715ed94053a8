import json
from argparse import Namespace

import pytest

from benchmarks import generalization
from benchmarks.generalization import trials
from mmhoi.datasets.formats import read_annotations
from mmhoi.datasets.scenes import generated_scenes
from mmhoi.datasets.splits import novel_split


def test_a_trial_on_labels_learns_and_is_probed(monkeypatch):
    parts = novel_split(read_annotations(generated_scenes(2000) / "annotations.json"))
    monkeypatch.setattr(trials, "_split", lambda draw: parts)
    learned, commonest = (trials.labels_trial(method, 0) for method in ("baseline", "commonest"))
    assert learned["trainval/predcls/R@1"] > commonest["trainval/predcls/R@1"] + 15
    assert {"leak/nats", "norm", "test/predcls/filtered_R@1"} <= set(learned)


def test_finished_trials_are_not_run_again(tmp_path, capsys):
    keys = [f"{part}/predcls/R@1" for part in ("trainval", "test")]
    for method in trials.METHODS:
        for draw in generalization.DRAWS:
            figures = dict(zip(keys, (40 + draw, 10 * draw), strict=True))
            (tmp_path / f"scenes-{method}-{draw}.json").write_text(json.dumps(figures))
    args = Namespace(
        setting="scenes", json=True, jobs=1, work_dir=tmp_path, plot=tmp_path / "p.png"
    )
    assert generalization.run(args)["deepc"] == pytest.approx({"seen": 41, "unseen": 10})
    assert "10.0 ± 10.0" in capsys.readouterr().out and args.plot.exists()
