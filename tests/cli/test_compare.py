import csv
from pathlib import Path

import pytest

from mmhoi import config_path
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.cli.trials import Trial

HEADS = {"plain": "", "blind": ", object_channels=0"}
COMMAND = ("compare", "plain.py", "blind.py", "--seeds", 2, "--out", "c")


@pytest.fixture
def configs(tmp_path):
    for name, setting in HEADS.items():
        (tmp_path / f"{name}.py").write_text(
            f"_base_ = [{config_path('scenes/baseline.py')!r}]\n"
            "data = dict(count=300, pipeline=[dict(type='PackHOIInputs')])\n"
            f"model = dict(backbone=None, head=dict(_delete_=True, type='GeometryHead'{setting}))\n"
            "train_cfg = dict(max_epochs=1)\ncustom_hooks = []\n"
        )


def test_it_varies_the_seeds_resumes_and_writes_tables(mmhoi, configs, monkeypatch):
    assert "Paired differences from plain" in mmhoi(*COMMAND)
    with Path("c/runs.csv").open() as file:
        runs = list(csv.DictReader(file))
    assert [(run["model"], run["seed"]) for run in runs] == [(m, s) for m in HEADS for s in "01"]
    assert len({run["unseen/area"] for run in runs}) == 4
    meta = read_checkpoint("c/runs/blind/seed_1/last_checkpoint")["meta"]
    assert (meta["seed"], meta["split"]["split_seed"]) == (1, 1)
    assert all(Path("c", name).stat().st_size for name in ("table.tex", "table.csv", "curves.png"))

    table, again, run = Path("c/table.md").read_text(), [], Trial.run
    Path("c/runs/blind/seed_1/result.json").unlink()
    monkeypatch.setattr(Trial, "run", lambda trial: again.append(trial.folder) or run(trial))
    mmhoi(*COMMAND)
    assert again == [Path("c/runs/blind/seed_1")] and Path("c/table.md").read_text() == table

    # Moved, with another cache; then also without its records, as version 0.2.0 wrote it.
    monkeypatch.setenv("MMHOI_CACHE", str(Path("other_cache").absolute()))
    Path("c").rename("moved")
    mmhoi(*COMMAND, "--out", "moved", "--reference", "blind")
    assert not list(Path("moved").rglob("*~"))
    for record in Path("moved").rename("c").rglob(".mmhoi-*"):
        record.unlink()
    Path("c/runs/blind/seed_1/result.json").unlink()
    mmhoi(*COMMAND)

    assert "from blind" in mmhoi(*COMMAND, "--reference", "blind", "--metrics", "predcls/mR@1")
    assert "no run has the metric 'R'" in mmhoi(*COMMAND, "--metrics", "R", status=1)
    assert "other settings" in mmhoi(*COMMAND, "--cfg-options", "train_cfg.max_epochs=2", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plain.py", "./plain.py"], "listed twice"),
        (["plain.py", "--seeds", 0], "1 or more"),
        (["plain.py", "missing.py"], "no such config"),
        (["mmhoi::layout/vsgat.py", "mmhoi::custom/vsgat.py", "--reference", "x"], "layout/vsgat,"),
    ],
)
def test_mistakes_are_refused_before_any_training(mmhoi, configs, arguments, message):
    assert message in mmhoi("compare", *arguments, "--out", "c", status=1)
    assert not Path("c").exists()


def test_a_table_of_the_users_own_is_kept(mmhoi, configs):
    Path("c").mkdir()
    Path("c/table.md").write_text("mine")
    assert "not overwritten" in mmhoi(*COMMAND, status=1)
