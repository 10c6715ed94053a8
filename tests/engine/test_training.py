"""`mmhoi train` and `mmhoi test` on one rank."""

import json
import re
from pathlib import Path

import pytest
import torch

from mmhoi import config_path
from mmhoi.checkpoint.files import read_checkpoint
from tests.model_makers import small_run, weights_of

PLUGIN = {"custom_imports": dict(imports=["tests.plugin"])}


def logged(work_dir, key):
    files = sorted(Path(work_dir).glob("*/vis_data/scalars.json"))
    rows = [json.loads(line) for path in files for line in path.read_text().splitlines()]
    return [row[key] for row in rows if key in row]


@pytest.mark.parametrize(
    "optim_wrapper",
    [{}, dict(accumulative_counts=2), dict(optimizer=dict(type="Float32Muon"))],
    ids=["plain", "accumulating", "muon"],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_resumed_run_ends_where_a_straight_one_does(mmhoi, tmp_path, optim_wrapper):
    config = small_run(tmp_path, optim_wrapper=optim_wrapper)
    mmhoi("train", config, "--work-dir", "straight", "--cfg-options", "train_cfg.max_iters=9")
    mmhoi("train", config, "--work-dir", "parts", "--resume")
    Path("parts").rename("moved")
    mmhoi(
        "train", config, "--work-dir", "moved", "--resume", "--cfg-options", "train_cfg.max_iters=9"
    )
    torch.testing.assert_close(weights_of("moved"), weights_of("straight"), rtol=0, atol=0)


def test_resuming_reads_no_skipped_image_and_prefers_the_work_folder(mmhoi, tmp_path):
    steps = [
        dict(type="NoteImage", log="read.txt"),
        dict(type="LoadImage"),
        dict(type="PackHOIInputs"),
    ]
    config = small_run(tmp_path, **PLUGIN, **{"train_dataloader.dataset.pipeline": steps})
    mmhoi("train", config, "--work-dir", "w")
    options = ("train_cfg.max_iters=6", "load_from=starting_weights.pth")
    mmhoi("train", config, "--work-dir", "w", "--resume", "--cfg-options", *options)
    assert sorted(Path("read.txt").read_text().split()) == [
        f"scene_{n:06d}.png" for n in range(1, 13)
    ]
    options = ("train_dataloader.batch_size=3",)
    assert "2 images a step" in mmhoi(
        "train", config, "--work-dir", "w", "--resume", "--cfg-options", *options, status=1
    )


def test_schedules_count_images_for_each_player_and_go_on_in_a_longer_run(mmhoi, tmp_path):
    schedules = dict(
        _delete_=True,
        network=[dict(type="StepLR", by_images=True, step_size=4, gamma=0.5)],
        adversaries=[dict(type="MultiStepLR", by_images=True, milestones=[10], gamma=0.1)],
    )
    settings = {
        "param_scheduler": schedules,
        "train_cfg.max_epochs": None,
        "train_cfg.val_interval": 9,
    }
    config = small_run(tmp_path, auto_scale_lr=dict(base_batch_size=4), **settings)
    train = ("train", config, "--work-dir", "w", "--auto-scale-lr", "--resume", "--cfg-options")
    mmhoi(*train, "train_cfg.max_iters=3")
    mmhoi(*train, "train_cfg.max_iters=7")
    assert logged("w", "network.lr") == pytest.approx([1e-3 / 2 ** (n // 2) for n in range(7)])
    assert logged("w", "adversaries.lr") == pytest.approx([1.5e-3] * 5 + [1.5e-4] * 2)


@pytest.mark.usefixtures("on_cpu")  # In float16 the first steps overflow, and log no norm.
def test_the_log_and_the_checkpoint_have_what_users_expect(mmhoi, tmp_path):
    output = mmhoi("train", small_run(tmp_path), "--work-dir", "w", "--amp")
    keys = "loss_human loss_union loss_spatial disc_loss_cadgjsd_union divergence_cadgjsd_union"
    for key in (
        *keys.split(),
        "union_norm",
        "network.grad_norm",
        "adversaries.grad_norm",
        "predcls/R@1",
    ):
        assert f" {key}: " in output
    checkpoint = torch.load(Path("w/last_checkpoint").read_text(), weights_only=True)
    assert checkpoint["meta"]["mmhoi_format"] == 1 and checkpoint["meta"]["iter"] == 4
    assert set(checkpoint["optimizer"]) == {"network", "adversaries"}


def test_best_checkpoint_and_patience_survive_a_restart(mmhoi, tmp_path):
    stopping = dict(
        type="ResumableEarlyStoppingHook", monitor="predcls/R@1", rule="greater", patience=4
    )
    settings = {
        "custom_hooks": [stopping],
        "train_cfg": dict(max_epochs=None, val_interval=1),
        "optim_wrapper.optimizer.lr": 0,
        "default_hooks.checkpoint": dict(interval=1, save_best="predcls/R@1"),
    }
    train = (
        "train",
        small_run(tmp_path, **settings),
        "--work-dir",
        "w",
        "--resume",
        "--cfg-options",
    )
    mmhoi(*train, "train_cfg.max_iters=3")
    mmhoi(*train, "train_cfg.max_iters=50")
    kept = ["best_predcls_R@1_iter_1.pth", "iter_4.pth", "iter_5.pth"]
    assert sorted(path.name for path in Path("w").glob("*.pth")) == kept
    assert read_checkpoint("w/best_checkpoint")["meta"]["iter"] == 1


@pytest.mark.parametrize("metric", ["recall", "hico"])
def test_test_and_evaluate_give_the_same_numbers(mmhoi, tmp_path, metric):
    config = small_run(tmp_path, **{"test_evaluator.metric": metric})
    mmhoi("train", config, "--work-dir", "w")
    table = mmhoi("test", config, "w/last_checkpoint", "--out", "p.jsonl", "--show-dir", "shown")
    scores = json.loads(
        mmhoi("evaluate", "scenes/annotations.json", "p.jsonl", "--metric", metric, "--json")
    )
    assert scores and all(f"{key}: {value:.4f}" in table for key, value in scores.items())
    assert re.search(r"^images +12\s+true_pairs +\d+", table, re.MULTILINE)
    assert len(list(Path("shown").glob("*.jpg"))) == 12


def test_one_test_run_prints_every_part_and_refuses_trained_images(mmhoi):
    config, options = config_path("scenes/baseline.py"), ("--cfg-options", "data.count=300")
    mmhoi("train", config, "--work-dir", "w", *options, "train_cfg.max_iters=1")
    test = ("test", config, "w/last_checkpoint", "--out", "p.jsonl")
    rows = re.findall(r"^(\w+)(?: +[\d.]+){4}\s*$", mmhoi(*test, *options), re.MULTILINE)
    assert rows == ["trainval", "testval", "test"]
    assert sorted(map(str, Path().glob("p.*"))) == [
        "p.jsonl",
        "p.testval.jsonl",
        "p.trainval.jsonl",
    ]
    assert "--allow-trained-images" in mmhoi(*test, *options, "data.split_seed=1", status=1)
    mmhoi(*test, "--allow-trained-images", *options, "data.split_seed=1")


def test_tensorboard_gets_scalars_and_images(mmhoi, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = {
        "visualizer.vis_backends": [dict(type="TensorboardVisBackend")],
        "default_hooks.visualization.draw": True,
    }
    mmhoi("train", small_run(tmp_path, **settings), "--work-dir", "w")
    tags = EventAccumulator(str(next(Path("w").glob("*/vis_data")))).Reload().Tags()
    assert "loss_union" in tags["scalars"] and tags["images"] == ["scene_000001"]


def test_a_missing_data_folder_is_one_message(mmhoi, monkeypatch):
    monkeypatch.setenv("MMHOI_DATA", "nowhere")
    message = mmhoi("train", "mmhoi::cadg_jsd_r50.py", status=1)
    assert "nowhere does not exist" in message and "MMHOI_DATA" in message


def test_a_wrong_checkpoint_is_an_error(mmhoi, tmp_path):
    config = small_run(tmp_path)
    assert "name a checkpoint" in mmhoi("test", config, status=1)
    assert "typo.pth: no such checkpoint" in mmhoi("test", config, "typo.pth", status=1)
    mmhoi("train", config, "--work-dir", "w")
    checkpoint = read_checkpoint("w/last_checkpoint")
    checkpoint["state_dict"] = {f"module.{k}": v for k, v in checkpoint["state_dict"].items()}
    torch.save(checkpoint, "prefixed.pth")
    assert "prefixed.pth: the weights do not fit" in mmhoi("test", config, "prefixed.pth", status=1)


def test_a_corrupt_image_in_a_worker_is_one_message(mmhoi, tmp_path):
    config = small_run(tmp_path, **{"train_dataloader.num_workers": 1, "train_cfg.max_iters": 6})
    (tmp_path / "scenes/scene_000003.png").write_bytes(b"")
    (message,) = [
        line for line in mmhoi("train", config, status=1).splitlines() if "scene_" in line
    ]
    assert re.match(r"mmhoi train: error: \S+scene_000003.png: not a readable picture", message)


def test_an_outside_head_and_hook_train_and_detect_under_the_scope_mmdet(mmhoi, tmp_path):
    model = dict(backbone=None, head=dict(_delete_=True, type="BoxHead"))
    model["loss_hooks"] = [dict(type="Sparsity"), dict(type="CADGKLD")]
    config = small_run(tmp_path, **PLUGIN, model=model, default_scope="mmdet")
    assert "loss_sparsity_boxes" in mmhoi("train", config, "--work-dir", "w")
    boxes = [dict(label="person", bbox=[0, 0, 9, 9]), dict(label="kite", bbox=[5, 5, 20, 20])]
    Path("boxes.jsonl").write_text(
        json.dumps(dict(file_name="scene_000001.png", instances=boxes, interactions=[]))
    )
    options = (
        "--model",
        "w/last_checkpoint",
        "--imports",
        "tests.plugin",
        "--boxes",
        "boxes.jsonl",
    )
    assert " kite " in mmhoi(
        "detect", "scenes/scene_000001.png", "--out", "o", "--threshold", 0, *options
    )


@pytest.mark.parametrize(
    "option", ["model.head.chanels=8", "data.imagedir=x", "train_cfg.type=Nope"]
)
def test_a_mistyped_setting_is_one_message(mmhoi, tmp_path, option):
    message = mmhoi("train", small_run(tmp_path), "--cfg-options", option, status=1)
    assert re.search(r"error: \S+config.json: .*(chanels|imagedir|Nope)", message)


def test_a_longer_run_remembers_the_best_of_its_first_part(mmhoi, tmp_path):
    settings = {
        "optim_wrapper.optimizer.lr": 0,
        "default_hooks.checkpoint.save_best": "predcls/R@1",
    }
    train = ("train", small_run(tmp_path, **settings), "--work-dir", "w", "--resume")
    mmhoi(*train)
    mmhoi(*train, "--cfg-options", "train_cfg.max_iters=5")
    assert [path.name for path in Path("w").glob("best*.pth")] == ["best_predcls_R@1_iter_4.pth"]
