"""A setting takes effect, or is refused."""

from argparse import Namespace
from pathlib import Path

import pytest

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.cli.running import load_config


def rates(work_dir):
    optimizers = read_checkpoint(f"{work_dir}/last_checkpoint")["optimizer"]
    return [player["param_groups"][0]["lr"] for player in optimizers.values()]


def test_epoch_hooks_fire_each_epoch_and_a_validated_run_has_a_best(mmhoi, box_run):
    settings = {
        "train_dataloader.batch_size": 5,
        "train_cfg": dict(max_iters=None, max_epochs=3, val_interval=2),
        "default_hooks.checkpoint": dict(_delete_=True, type="CheckpointHook", interval=1),
    }
    config = box_run(custom_hooks=[dict(type="NoteEpochs")], **settings)
    mmhoi("train", config, "--work-dir", "w")
    events = "begin 0 0,end 0 3,begin 1 3,end 1 5,val 2 5,begin 2 5,last 2 8,val 3 8"
    assert Path("w/epochs.txt").read_text().splitlines() == events.split(",")
    assert sorted(path.name for path in Path("w").glob("epoch_*")) == [
        f"epoch_{n}.pth" for n in (1, 2, 3)
    ]
    assert Path(Path("w/best_checkpoint").read_text()).name.startswith("best_predcls_R@1_epoch")


def test_accumulation_counts_towards_the_batch_that_rates_are_scaled_to(mmhoi, box_run):
    config = box_run(auto_scale_lr=dict(base_batch_size=4), param_scheduler=None)
    train = ("train", config, "--auto-scale-lr", "--work-dir")
    mmhoi(*train, "whole", "--cfg-options", "train_dataloader.batch_size=8")
    mmhoi(*train, "parts", "--cfg-options", "optim_wrapper.accumulative_counts=4")
    assert rates("parts") == rates("whole") == pytest.approx([4e-3, 6e-3])


def test_the_length_that_is_set_last_wins_and_a_decay_counts_epochs(mmhoi, box_run):
    settings = {"train_cfg": dict(max_iters=None, max_images=4)}
    config = box_run(param_scheduler=[dict(type="ExponentialLR", gamma=0.5)], **settings)
    assert "iteration 0 to 2" in mmhoi("train", config, "--work-dir", "w")
    options = ("--cfg-options", "train_cfg.max_epochs=2")
    assert "iteration 0 to 12" in mmhoi("train", config, "--work-dir", "w", *options)
    assert rates("w") == pytest.approx([2e-3 / 4, 3e-3 / 4], rel=0.13)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("max_epochs=3", "did you mean train_cfg.max_epochs?"),
        ("train_cgf.max_iters=3", "did you mean train_cfg?"),
        ("model_wrapper_cfg.type=MMFullyShardedDataParallel", "only DistributedDataParallel"),
        ("model_wrapper_cfg.detect_anomalous_params=True", "cannot take effect"),
        ("train_cfg.val_interval=0", "must be above 0"),
        ("optim_wrapper.adversaries.accumulative_counts=2", "cannot take effect"),
        ("default_hooks.checkpoint.save_best=hico/full", "one of predcls/R@1"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(mmhoi, box_run, option, message):
    config = box_run(
        custom_imports=None, **{"model.head": dict(_delete_=True, type="GeometryHead")}
    )
    assert message in mmhoi("train", config, "--cfg-options", option, status=1)


def test_an_option_beats_data_even_if_it_repeats_the_files_own_value(box_run):
    options = {"test_dataloader.dataset.split": "novel"}  # The file's `data` says None.
    where = dict(config=str(box_run()), work_dir=None, launcher="none", local_rank=0, device=None)
    cfg = load_config(Namespace(cfg_options=options, **where))
    assert "split" not in cfg.data and cfg.train_dataloader.dataset.split is None
    assert cfg.test_dataloader.dataset.split == "novel"


def test_a_test_takes_its_checkpoint_from_one_place(mmhoi, box_run):
    test = ("test", box_run(), "--cfg-options", "load_from=a.pth")
    assert "a.pth: no such checkpoint" in mmhoi(*test, status=1)
    assert "two checkpoints" in mmhoi(*test[:2], "b.pth", *test[2:], status=1)
    assert "name a checkpoint" in mmhoi("test", "mmhoi::scenes/detector.py", status=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import os\n_base_ = ['mmhoi::scenes/baseline.py']", "cannot hold `import`"),
        ("import os\nwork_dir = os.environ['HOME']", "cannot hold `import`"),
        ("a = 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_config_that_fails_is_one_message(mmhoi, text, message):
    Path("mine.py").write_text(text)
    (line,) = mmhoi("train", "mine.py", status=1).splitlines()
    assert "mine.py: " in line and message in line


def test_what_could_not_be_loaded_is_refused_before_the_first_step(mmhoi, box_run):
    config = box_run(**{"model.head.note": "a photo of {}, by hf://owner/model"})
    mmhoi("train", config, "--work-dir", "w")
    mmhoi("test", config, "w/last_checkpoint")
    Path("mine.py").write_text("_base_ = ['config.json']\nmodel = dict(head=dict(note=b'a'))")
    assert "head.note is of the type bytes" in mmhoi("train", "mine.py", status=1)
    assert not list(Path("work_dirs").rglob("scalars.json"))


def test_the_log_before_the_first_step_is_short_and_the_config_is_in_a_file(mmhoi, box_run):
    config = box_run(**{"optim_wrapper.paramwise_cfg": dict(bias_lr_mult=2)})
    lines = mmhoi("train", config, "--work-dir", "w").partition("Iter(train)")[0].splitlines()
    assert len(lines) < 10, lines
    (written,) = [line.split()[-1] for line in lines if "whole config" in line]
    assert "bias_lr_mult=2" in Path(written).read_text() == Path("w/config.py").read_text()
    assert "Resumed" in mmhoi("train", "w/config.py", "--resume")
