"""Nothing that a run or its user has stored is lost, and a run resumes only as itself."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.optim import DefaultOptimWrapperConstructor

from mmhoi.checkpoint.files import read_checkpoint
from tests.model_makers import weights_of, write_uneven_scenes

RELEASED_RUN = Path(__file__).parents[1] / "data" / "format1" / "resumable.pth"
pytestmark = pytest.mark.usefixtures("on_cpu")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_second_run_moves_the_first_aside_whole_even_if_it_starts_from_it(mmhoi, box_run):
    train = ("train", box_run(), "--work-dir", "w")
    mmhoi(*train)
    first = contents("w")
    Path("w/notes.py").write_text("# mine")
    options = ("load_from=w/best_checkpoint", "train_cfg.max_iters=2")
    assert "held an earlier run" in mmhoi(*train, "--cfg-options", *options)
    (aside,) = Path("w").glob("before_*")
    assert contents(aside) == first and Path("w/notes.py").exists()
    for pointer in ("last_checkpoint", "best_checkpoint"):
        assert read_checkpoint(aside / pointer)["meta"]["iter"] == 4
        assert read_checkpoint(Path("w", pointer))["meta"]["iter"] == 2

    # Going on from another run's checkpoint is no part of this folder's run either.
    assert "earlier run" not in mmhoi(*train, "--resume", "w/iter_2.pth")
    mmhoi(*train, "--resume", aside / "iter_4.pth", "--cfg-options", "train_cfg.max_iters=5")
    assert len(list(Path("w").glob("before_*"))) == 2
    assert read_checkpoint("w/best_checkpoint")["meta"]["iter"] in (4, 5)


def test_a_config_in_the_work_folder_is_not_overwritten(mmhoi, box_run):
    text = f"_base_ = [{box_run().name!r}]  # mine"
    Path("mine.py").write_text(text)
    mmhoi("train", "mine.py", "--work-dir", ".")
    assert Path("mine.py").read_text() == text


def test_predictions_never_replace_an_input(mmhoi, box_run):
    config = box_run()
    mmhoi("train", config, "--work-dir", "w")
    test = ("test", config, "w/last_checkpoint", "--out")
    mmhoi(*test, "p.jsonl")
    before = contents("scenes"), Path("w/iter_4.pth").read_bytes()
    for target in ("scenes/annotations.json", "w/iter_4.pth", "scenes/scene_000001.png", config):
        assert "overwritten" in mmhoi(*test, target, status=1)
    given = ("--cfg-options", f"data.boxes_file={Path('p.jsonl').absolute()}")
    assert "p.jsonl: is an input" in mmhoi(*test, "p.jsonl", *given, status=1)
    assert (contents("scenes"), Path("w/iter_4.pth").read_bytes()) == before


@pytest.mark.parametrize("stage", ["train", "val"])
def test_an_image_that_breaks_in_mid_run_costs_no_step(mmhoi, box_run, stage):
    breaking = dict(type="BreakImage", name="scene_000007.png", while_exists="broken")
    settings = {
        f"{stage}_dataloader.dataset.pipeline": [breaking, dict(type="PackHOIInputs")],
        "train_dataloader.sampler.shuffle": False,
        "train_cfg": dict(max_epochs=None, max_iters=6, val_interval=3),
        "optim_wrapper.accumulative_counts": 2,
    }
    config = box_run(**settings)
    mmhoi("train", config, "--work-dir", "straight")
    Path("broken").touch()
    assert "scene_000007.png" in mmhoi("train", config, "--work-dir", "w", status=1)
    assert read_checkpoint("w/last_checkpoint")["meta"]["iter"] == 2  # The third is half a step.
    Path("broken").unlink()
    mmhoi("train", config, "--work-dir", "w", "--resume")
    torch.testing.assert_close(weights_of("w"), weights_of("straight"))


def test_resuming_as_another_run_is_refused_and_names_what_differs(mmhoi, box_run, tmp_path):
    train = ("train", box_run(), "--work-dir", "w", "--resume", "--cfg-options")
    mmhoi(*train, "train_cfg.max_iters=2")
    annotations = json.loads(Path("scenes/annotations.json").read_text())
    annotations["annotations"][0]["bbox"][0] += 1
    Path("scenes/edited.json").write_text(json.dumps(annotations))
    for option, message in {
        "data.split_seed=1": "split_seed was 0 and is now 1",
        "data.ann_file=edited.json": "training dataset has other images or labels",
        "randomness.seed=1": "randomness.seed was 0 and is now 1",
        "optim_wrapper.optimizer.type=SGD": "optimizer.type was 'AdamW' and is now 'SGD'",
        "optim_wrapper.accumulative_counts=2": "accumulative_counts was 1",
        "optim_wrapper.paramwise_cfg.bias_lr_mult=2": "groups of weights differ",
    }.items():
        assert message in mmhoi(*train, option, status=1)
    shutil.move("scenes", "moved")
    mmhoi(*train, f"data.data_root={tmp_path / 'moved'}", "optim_wrapper.optimizer.lr=1e-4")
    assert read_checkpoint("w/last_checkpoint")["meta"]["iter"] == 4


def test_a_run_saved_with_a_group_for_each_weight_resumes_in_merged_groups(
    mmhoi, box_run, monkeypatch
):
    config = box_run(**{"optim_wrapper.paramwise_cfg": dict(bias_lr_mult=3)})
    with monkeypatch.context() as patch:
        patch.setattr("mmhoi.engine.optimizers.MergingConstructor", DefaultOptimWrapperConstructor)
        mmhoi("train", config, "--work-dir", "straight")
        mmhoi("train", config, "--work-dir", "parts", "--cfg-options", "train_cfg.max_iters=2")
    mmhoi("train", config, "--work-dir", "parts", "--resume")
    torch.testing.assert_close(weights_of("parts"), weights_of("straight"))
    groups = read_checkpoint("parts/last_checkpoint")["optimizer"]["network"]["param_groups"]
    assert [group["positions"] for group in groups] == [[0, 2], [1, 3]]


def test_a_run_without_a_seed_resumes_in_the_order_that_it_drew(mmhoi, box_run):
    train = ("train", box_run(**{"randomness.seed": None}), "--work-dir")
    mmhoi(*train, "parts", "--cfg-options", "train_cfg.max_iters=2")
    seed = read_checkpoint("parts/last_checkpoint")["meta"]["seed"]
    mmhoi(*train, "parts", "--resume")
    mmhoi(*train, "straight", "--cfg-options", f"randomness.seed={seed}")
    torch.testing.assert_close(weights_of("parts"), weights_of("straight"))


def test_a_run_of_format_1_resumes_and_is_checked_too(mmhoi):
    write_uneven_scenes(Path("scenes"), 12)
    Path("config.json").write_text(json.dumps(read_checkpoint(RELEASED_RUN)["meta"]["cfg"]))
    train = ("train", "config.json", "--resume", RELEASED_RUN, "--cfg-options")
    assert "split_seed was 0" in mmhoi(*train, "data.split_seed=1", status=1)
    text = Path("scenes/annotations.json").read_text()
    Path("scenes/other.json").write_text(text.replace("scene_000001", "other"))
    shutil.copy("scenes/scene_000001.png", "scenes/other.png")
    assert "other images" in mmhoi(*train, "data.ann_file=other.json", status=1)
    assert "Resumed at iteration 2" in mmhoi(*train, "train_cfg.max_iters=3")
    assert read_checkpoint("w/last_checkpoint")["optimizer"]["network"]["state"][0]["step"] == 3
