"""Signals during training, and a second run in a work folder."""

import signal
import time

import pytest
import torch

from mmhoi.checkpoint.files import read_checkpoint
from tests.commands import finish, run_ranks, start_ranks
from tests.model_makers import weights_of, write_config

SIX_STEPS = {
    "train_cfg": dict(max_epochs=None, max_iters=6, val_interval=2),
    "default_hooks.checkpoint.interval": 100,
}


@pytest.mark.parametrize(
    ("ranks", "stop", "settings", "saved"),
    [
        (1, dict(name="SIGINT", iteration=3), {}, 3),
        (1, dict(name="SIGTERM", iteration=3), {"optim_wrapper.accumulative_counts": 2}, 4),
        (1, dict(name="SIGTERM", iteration=3), {"train_dataloader.num_workers": 1}, 3),
        (1, dict(name="SIGTERM", iteration=2, stage="val"), {}, 2),
        (2, dict(name="SIGTERM", iteration=3), {}, 3),
    ],
)
def test_a_signal_saves_the_last_step_and_the_run_resumes_exactly(
    box_run, tmp_path, ranks, stop, settings, saved
):
    log, folder = tmp_path / "log", tmp_path / "w"
    config = box_run(**SIX_STEPS, **settings, custom_hooks=[dict(type="SendSignal", **stop)])
    statuses = finish(start_ranks(ranks, "train", config, "--work-dir", folder, log=log))
    assert statuses == [128 + signal.Signals[stop["name"]]] * ranks, log.read_text()
    assert read_checkpoint(folder / "last_checkpoint")["meta"]["iter"] == saved
    assert "Traceback" not in log.read_text()
    train = ("train", config, "--cfg-options", "custom_hooks=[]", "--resume", "--work-dir")
    run_ranks(ranks, *train, folder, log=log)
    run_ranks(ranks, *train, tmp_path / "straight", log=log)
    torch.testing.assert_close(
        weights_of(folder), weights_of(tmp_path / "straight"), rtol=0, atol=0
    )


def test_a_second_run_in_a_work_folder_is_refused_until_the_first_is_killed(box_run, tmp_path):
    log, folder = tmp_path / "log", tmp_path / "w"
    stall = [dict(type="Fault", kind="stall", iteration=3)]
    config = box_run(**{"default_hooks.checkpoint.interval": 1}, custom_hooks=stall)
    (first,) = start_ranks(1, "train", config, "--work-dir", folder, log=log)
    second = ("train", config, "--work-dir", folder, "--cfg-options", "custom_hooks=[]")
    try:
        while first.is_alive() and not (folder / "iter_2.pth").exists():
            time.sleep(0.05)
        assert finish(start_ranks(2, *second, log=log)) == [1, 1]
    finally:
        first.kill()
        first.join()
    assert "another run is writing into it" in log.read_text()
    assert (folder / "iter_2.pth").exists() and not list(folder.glob("before_*"))
    run_ranks(1, *second, "--resume", log=log)


def test_a_detector_stops_within_an_epoch_and_repeats_no_batch(tmp_path):
    hooks = [dict(_scope_="mmhoi", type="SendSignal", name="SIGTERM", iteration=1)]
    plugin = dict(imports=["tests.plugin"])
    config = write_config(
        tmp_path / "c.py", "scenes/detector.py", custom_imports=plugin, custom_hooks=hooks
    )
    options = ("data.count=40", "train_dataloader.batch_size=8", "train_cfg.max_epochs=1")
    train = ("train", config, "--resume", "--work-dir", tmp_path / "w", "--cfg-options", *options)
    log = tmp_path / "log"
    assert finish(start_ranks(2, *train, log=log)) == [143, 143], log.read_text()
    assert read_checkpoint(tmp_path / "w/last_checkpoint")["meta"]["iter"] == 1
    run_ranks(2, *train, log=log)
    assert read_checkpoint(tmp_path / "w/last_checkpoint")["meta"]["iter"] == 2
