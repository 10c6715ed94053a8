"""float16 under a `GradScaler`, on whichever device the runner takes."""

import copy
from pathlib import Path

import pytest
import torch
from mmengine.device import get_device
from mmengine.optim import AmpOptimWrapper, build_optim_wrapper

from mmhoi.checkpoint.files import read_checkpoint
from tests import plugin  # noqa: F401
from tests.model_makers import collate, make_item, make_model, weights_of

FLOAT16 = dict(type="AmpOptimWrapper", dtype="float16")
OPTIMIZERS = [
    dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=0.1),
    dict(type="AdamW", lr=0.01),
    dict(type="mmhoi.Float32Muon", lr=0.01),
]


@pytest.fixture(autouse=True)
def deterministic():
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def players(optimizer):
    head = dict(type="BoxHead", batch_norm=True)
    model = make_model(dict(head=head, loss_hooks=[dict(type="CADGKLD")])).to(get_device())
    config = dict(FLOAT16, loss_scale=64.0, optimizer=optimizer, clip_grad=dict(max_norm=1))
    config["constructor"] = "mmhoi.PlayerOptimWrapperConstructor"
    return model, build_optim_wrapper(model, config)


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda optimizer: optimizer["type"])
@pytest.mark.parametrize("overflowing", [0, 2], ids=["first", "later"])
def test_a_step_that_overflows_leaves_no_trace_in_either_player(optimizer, overflowing):
    (model, wrappers), (twin, twins_wrappers) = players(optimizer), players(optimizer)
    assert all(isinstance(wrapper, AmpOptimWrapper) for wrapper in wrappers.values())
    start, layer = copy.deepcopy(model.state_dict()), model.network.head.layer
    for step in range(4):
        data = collate(make_item([0, 1, 2, 0], step))
        if step == overflowing:
            with layer.register_forward_hook(lambda _, inputs, output: output * 1e9):
                assert not model.train_step(data, wrappers)["loss"].isfinite()
        model.train_step(data, wrappers)
        twin.train_step(data, twins_wrappers)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    moved = [key for key, value in model.state_dict().items() if not value.equal(start[key])]
    assert {key.split(".")[0] for key in moved} == {"network", "adversaries"}


def test_a_run_outlives_overflows_and_resumes_with_its_loss_scale(mmhoi, box_run):
    config = box_run(
        optim_wrapper=dict(FLOAT16, loss_scale=dict(init_scale=256.0)),
        custom_hooks=[dict(type="Overflow", iterations=[1, 3, 4])],
    )
    longer = ("--cfg-options", "train_cfg.max_iters=7")
    log = mmhoi("train", config, "--work-dir", "straight", *longer)
    assert "network.overflow" in log and " nan" not in log and " inf " not in log
    mmhoi("train", config, "--work-dir", "parts")
    mmhoi("train", config, "--work-dir", "parts", "--resume", *longer)
    torch.testing.assert_close(weights_of("parts"), weights_of("straight"))
    for player in read_checkpoint("parts/last_checkpoint")["optimizer"].values():
        assert player["loss_scaler"]["scale"] == 32 and player["state"][0]["step"] == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"custom_hooks": [dict(type="Overflow", iterations=list(range(3, 99)))]},
            "iteration 12: NaN or infinite loss",
        ),
        ({"optim_wrapper.loss_scale": 1e30}, "iteration 50: NaN or infinite gradients"),
        (
            {"optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=1, fused=True)},
            "SGD's fused=True",
        ),
    ],
)
def test_a_run_that_cannot_step_stops(mmhoi, box_run, settings, message):
    config = box_run(optim_wrapper=FLOAT16, **{"train_cfg.max_iters": 60}, **settings)
    assert message in mmhoi("train", config, "--work-dir", "w", status=1)
    assert not Path("w/last_checkpoint").exists()
