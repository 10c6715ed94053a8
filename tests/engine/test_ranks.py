"""Several ranks, and runs that are killed."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mmhoi.checkpoint.files import read_checkpoint
from tests.commands import NO_GPU, ROOT, finish, free_port, run_ranks, start_ranks
from tests.model_makers import ANY_BOX, save_detector, small_run, weights_of

PLUGIN = {"custom_imports": dict(imports=["tests.plugin"])}
# Adam would magnify the rounding by which two orders of summing differ.
SGD = dict(_delete_=True, type="SGD", lr=0.05, momentum=0.9)
NO_RANDOMNESS = {
    "model.head.negatives_per_positive": None,
    "optim_wrapper": dict(optimizer=SGD, adversaries=dict(optimizer=dict(SGD))),
}


def launch(script, *arguments, **variables):
    environment = {
        **os.environ,
        **NO_GPU,
        "PYTHON": sys.executable,
        "PYTHONPATH": ROOT,
        **variables,
    }
    return subprocess.Popen(
        [ROOT / "tools" / script, *map(str, arguments)],
        env={name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.usefixtures("on_cpu")
def test_two_nodes_of_batch_one_equal_one_rank_of_batch_two(mmhoi, tmp_path):
    config = small_run(
        tmp_path, 13, **PLUGIN, **NO_RANDOMNESS, custom_hooks=[dict(type="SaveEachRank")]
    )
    mmhoi("train", config, "--work-dir", "one")
    port, options = (
        free_port(),
        ("--work-dir", "two", "--cfg-options", "train_dataloader.batch_size=1"),
    )
    nodes = [
        launch("dist_train.sh", config, 1, *options, NNODES=2, NODE_RANK=n, PORT=port)
        for n in (0, 1)
    ]
    outputs = [node.communicate(timeout=300)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], outputs

    first, second = (torch.load(f"two/rank{n}.pth", weights_only=True) for n in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(weights_of("two"), weights_of("one"), rtol=1e-3, atol=1e-5)

    # What two ranks saved loads on one, and 13 images score alike on one rank and on two.
    mmhoi(
        "test",
        config,
        "two/last_checkpoint",
        "--out",
        "one.jsonl",
        "--cfg-options",
        "test_dataloader.batch_size=1",
    )
    options = ("--out", "two.jsonl", "--cfg-options", "test_dataloader.batch_size=1")
    tester = launch("dist_test.sh", config, "two/last_checkpoint", 2, *options, PORT=free_port())
    output = tester.communicate(timeout=300)[0]
    assert tester.returncode == 0, output
    scores = [
        mmhoi("evaluate", "scenes/annotations.json", f"{n}.jsonl", "--metric", "hico")
        for n in ("one", "two")
    ]
    assert scores[0] == scores[1] and len(Path("two.jsonl").read_text().splitlines()) == 13


@pytest.mark.parametrize("count", [1, 2])
def test_kills_at_random_moments_and_in_a_save_change_nothing(tmp_path, count):
    settings = {
        "train_cfg.max_iters": 30,
        "default_hooks.checkpoint": dict(interval=2, max_keep_ckpts=1),
    }
    config, log = small_run(tmp_path, **PLUGIN, **settings), tmp_path / "log"
    run_ranks(count, "train", config, "--work-dir", tmp_path / "straight", log=log)

    folder = tmp_path / "killed"
    train = ("train", config, "--work-dir", folder, "--resume")
    fault = small_run(
        tmp_path / "fault",
        **PLUGIN,
        **settings,
        custom_hooks=[dict(type="Fault", kind="die_saving", iteration=4)],
    )
    assert all(finish(start_ranks(count, "train", fault, *train[2:], log=log)))
    assert read_checkpoint(folder / "last_checkpoint")["meta"]["iter"] == 2

    chance = random.Random(count)
    # The last iteration never ends, so that even a late kill meets a live process.
    hooks = [dict(type="Fault", kind="stall", iteration=30)]
    stalling = small_run(tmp_path / "stall", **PLUGIN, **settings, custom_hooks=hooks)
    for _ in range(2):
        before = (folder / "last_checkpoint").read_text()
        ranks = start_ranks(count, "train", stalling, *train[2:], log=log)
        while ranks[0].is_alive() and not (
            (folder / "last_checkpoint").read_text() != before or before.endswith("iter_28.pth")
        ):
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.15))
        for rank in ranks:
            rank.kill()
        assert finish(ranks)[0] == -signal.SIGKILL
        assert all(read_checkpoint(path) for path in folder.glob("iter_*.pth"))
    run_ranks(count, *train, log=log)
    torch.testing.assert_close(
        weights_of(folder), weights_of(tmp_path / "straight"), rtol=0, atol=0
    )
    assert not list(folder.glob(".partial*"))


@pytest.mark.parametrize("kind", ["die", "nan"])
def test_a_fault_on_one_rank_stops_both_and_keeps_the_last_good_checkpoint(tmp_path, kind):
    hooks = [dict(type="Fault", kind=kind, iteration=3)]
    config = small_run(
        tmp_path, **PLUGIN, custom_hooks=hooks, **{"default_hooks.checkpoint.interval": 1}
    )
    statuses = finish(
        start_ranks(2, "train", config, "--work-dir", tmp_path / "w", log=tmp_path / "log")
    )
    assert all(statuses)
    assert (tmp_path / "log").read_text().count("stopped at iteration 3: NaN") == 2 * (
        kind == "nan"
    )
    assert read_checkpoint(tmp_path / "w/last_checkpoint")["meta"]["iter"] == 2
    assert all(weight.isfinite().all() for weight in weights_of(tmp_path / "w").values())


def test_a_rank_whose_image_breaks_saves_for_all_and_the_wrapper_takes_options(tmp_path):
    (tmp_path / "broken").touch()
    breaking = dict(
        type="BreakImage", name="scene_000006.png", while_exists=str(tmp_path / "broken")
    )
    settings = {
        "train_dataloader.sampler.shuffle": False,
        "train_dataloader.dataset.pipeline": [
            breaking,
            dict(type="LoadImage"),
            dict(type="PackHOIInputs"),
        ],
        "model_wrapper_cfg": dict(type="MMDistributedDataParallel", bucket_cap_mb=3),
    }
    config = small_run(tmp_path, **PLUGIN, **settings, custom_hooks=[dict(type="SaveEachRank")])
    train, log = ("train", config, "--work-dir", tmp_path / "w", "--resume"), tmp_path / "log"
    assert all(finish(start_ranks(2, *train, log=log)))  # The sixth image is the second rank's.
    assert read_checkpoint(tmp_path / "w/last_checkpoint")["meta"]["iter"] == 1
    (tmp_path / "broken").unlink()
    run_ranks(2, *train, log=log)
    assert "buckets of 3 MB" in log.read_text()


def test_a_step_has_one_collective_for_counts_one_for_logs_and_one_for_each_player(
    box_run, tmp_path
):
    hooks = [dict(type=kind) for kind in ("CADGJSD", "CADGKLD", "ADGKLD")]
    config = box_run(custom_hooks=[dict(type="CountCollectives")], **{"model.loss_hooks": hooks})
    run_ranks(2, "train", config, "--work-dir", tmp_path / "w", log=tmp_path / "log")
    assert (tmp_path / "log").read_text().count("iteration 4: 4 collectives") == 2


def test_ranks_share_the_extraction_and_train_through_empty_batches(tmp_path):
    model = dict(detector_checkpoint=str(save_detector(tmp_path / "d.pth")), word_channels=4)
    model |= dict(instances=dict(ANY_BOX, subject_threshold=1), loss_hooks=[dict(type="CADGJSD")])
    config = small_run(
        tmp_path, base="custom/vsgat.py", model=model, **{"optim_wrapper.accumulative_counts": 2}
    )
    run_ranks(2, "train", config, "--work-dir", tmp_path / "w", log=tmp_path / "log")
    assert "Cached the instances of 6/6 images" in (tmp_path / "log").read_text()
    assert all(weight.isfinite().all() for weight in weights_of(tmp_path / "w").values())


def test_the_slurm_script_asks_for_one_task_for_each_gpu(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "srun").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    words = launch(
        "slurm_train.sh", "gpu", "job", "a b.py", "w", "--amp", PATH=path, GPUS=16
    ).communicate()[0]
    expected = {
        "--ntasks=16",
        "--gres=gpu:8",
        "a b.py",
        "--work-dir=w",
        "--launcher=slurm",
        "--amp",
    }
    assert expected <= set(words.splitlines())


def test_an_error_of_every_rank_is_the_last_line_and_is_shown_once(tmp_path):
    job = launch("dist_train.sh", tmp_path / "absent.py", 2, PORT=free_port())
    lines = job.communicate(timeout=300)[0].splitlines()
    assert job.returncode == 1
    assert lines == [f"mmhoi train: error: {tmp_path / 'absent.py'}: no such config"]


def test_a_rank_that_is_killed_is_named(tmp_path):
    (tmp_path / "c.py").write_text("__import__('os').kill(__import__('os').getpid(), 9)")
    job = launch("dist_train.sh", tmp_path / "c.py", 1, PORT=free_port())
    assert job.communicate(timeout=300)[0].splitlines()[-1] == "Rank 0 was killed by SIGKILL"
    assert job.returncode == 137


def test_under_torchrun_itself_only_one_rank_prints_an_error(mmhoi, tmp_path, monkeypatch):
    errors = []
    for rank in "01":
        (tmp_path / "attempt_0" / rank).mkdir(parents=True)
        monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", f"{tmp_path}/attempt_0/{rank}/error.json")
        errors.append(mmhoi("train", "absent.py", status=1))
    assert errors == ["mmhoi train: error: absent.py: no such config\n", ""]


def test_a_traceback_is_left_for_the_launcher_too(mmhoi, tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_RANK_ERRORS", str(tmp_path / "errors"))
    monkeypatch.setattr("mmhoi.cli.train.run", lambda _: 1 / 0)
    assert [mmhoi("train", "c.py", status=1) for _ in range(2)] == ["", ""]
    assert (tmp_path / "errors").read_text().count("ZeroDivisionError") == 1


def test_a_signal_to_the_launcher_saves_the_run_and_gives_no_traceback(box_run, tmp_path):
    config = box_run(train_cfg=dict(max_epochs=None, max_iters=10**6, val_interval=10**6))
    job = launch("dist_train.sh", config, 1, "--work-dir", tmp_path / "w", PORT=free_port())
    next(line for line in job.stdout if "Iter(train)" in line)
    job.terminate()
    output = job.communicate(timeout=300)[0]
    assert job.returncode == 143 and "Traceback" not in output
    assert read_checkpoint(tmp_path / "w/last_checkpoint")["meta"]["iter"]
