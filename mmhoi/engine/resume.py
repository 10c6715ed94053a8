"""Resuming a run: check that it is the same run, then restore its optimizers and schedules.

MMEngine resumes under any data, seed or optimizer. It also restores a schedule's old `end`, so a
run that was made longer stops decaying its learning rate.
"""

import hashlib
import warnings
from collections.abc import Iterator, Sequence, Sized

import numpy as np
from mmengine.optim import OptimWrapper, _ParamScheduler

from mmhoi.checkpoint.files import to_plain_data
from mmhoi.compat.param_groups import StateDict, regroup_state
from mmhoi.config_files import Config
from mmhoi.errors import InputError
from mmhoi.structures.annotations import ARRAY_FIELDS

# These may change on resuming. The data may have moved, so `data_digest` checks its content.
CHANGEABLE_DATA_SETTINGS = (
    "_scope_",
    "ann_file",
    "backend_args",
    "coco",
    "data_prefix",
    "data_root",
    "image_dir",
    "pipeline",
)
DATA_DEFAULTS = {"split_seed": 0, "instances": "annotated_pairs"}


def check_same_run(saved: Config, current: Config, source: str) -> None:
    """Compare a checkpoint's ``meta`` with what this run would write, and name what differs."""
    if saved["global_batch"] != current["global_batch"]:
        raise InputError(
            f"{source}: trained with {saved['global_batch']} images a step over all ranks, and "
            f"cannot resume with {current['global_batch']}; change the ranks or the batch size"
        )
    differences = list(_differences(saved, current))
    if differences:
        raise InputError(
            f"{source}: cannot resume, as {'; '.join(differences)}. To start a new run from its "
            "weights, use --cfg-options load_from=CKPT instead of --resume"
        )


def data_digest(dataset: Sized) -> str:
    """Return a hash of a dataset's annotations, or of its length if they are not ours."""
    digest = hashlib.sha256(str(len(dataset)).encode())
    if annotations := getattr(dataset, "annotations", None):
        for field in ARRAY_FIELDS:
            values = getattr(annotations, field)
            if values.dtype.kind == "U":  # Its raw bytes are padded to the longest name ever seen.
                digest.update("\0".join(values).encode())
            else:
                digest.update(values.astype(float).tobytes())
    for inner in _wrapped_datasets(dataset):
        digest.update(data_digest(inner).encode())
    return digest.hexdigest()


def _wrapped_datasets(dataset: Sized) -> list[Sized]:
    single = getattr(dataset, "dataset", None)
    return list(getattr(dataset, "datasets", [] if single is None else [single]))


def _differences(saved: Config, current: Config) -> Iterator[str]:
    old = _fixed_settings(saved.get("cfg"))
    new = _fixed_settings(current["cfg"])
    if "cfg" not in saved:  # A detector's checkpoint of version 0.1.0.
        old = dict(new)
    if current["cfg"].get("randomness", {}).get("seed") is not None:
        old["randomness.seed"] = saved["seed"]
        new["randomness.seed"] = current["seed"]
    for key in sorted({*old, *new}):
        if old.get(key) != new.get(key):
            yield f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
    for stage, digest in saved.get("data_digests", {}).items():
        if current["data_digests"].get(stage, digest) != digest:
            yield f"the {stage} dataset has other images or labels"


def _fixed_settings(config: Config | None) -> dict[str, object]:
    """Return the settings that must not change on resuming, under their dotted names."""
    config = dict(to_plain_data(config or {}))
    loader = config.get("train_dataloader") or {}
    wrapper = config.get("optim_wrapper") or {}
    dataset = {**DATA_DEFAULTS, **loader.get("dataset", {}), **(config.get("data") or {})}
    settings = {
        f"the training data's {key}": np.array(value, object).tolist()
        for key, value in dataset.items()
        if key not in (*CHANGEABLE_DATA_SETTINGS, "dataset", "datasets")
    }
    adversaries = (wrapper.get("adversaries") or {}).get("optimizer") or {}
    return settings | {
        "train_dataloader.sampler.seed": loader.get("sampler", {}).get("seed"),
        "train_dataloader.sampler.shuffle": loader.get("sampler", {}).get("shuffle", True),
        "optim_wrapper.optimizer.type": wrapper.get("optimizer", {}).get("type"),
        "optim_wrapper.adversaries.optimizer.type": adversaries.get("type"),
        "optim_wrapper.accumulative_counts": wrapper.get("accumulative_counts", 1),
    }


def resume_optimizer(
    wrapper: OptimWrapper,
    schedulers: Sequence[_ParamScheduler],
    saved: StateDict,
    saved_schedulers: Sequence[StateDict],
    epoch: int,
    iteration: int,
) -> None:
    """Restore an optimizer's state, and advance the current config's schedules to ``iteration``."""
    current = wrapper.state_dict()
    saved = regroup_state(saved, current["param_groups"])
    if _group_members(saved) != _group_members(current):
        raise InputError(
            "cannot resume, as the optimizer's groups of weights differ from the checkpoint's "
            "(optim_wrapper.paramwise_cfg); start a new run from it with load_from"
        )
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        # A schedule that follows validation scores cannot be replayed.
        if len(schedulers) != len(saved_schedulers) or _initial_rates(saved) != _initial_rates(
            current
        ):
            raise InputError(
                "cannot resume with another rate or schedule, as this one follows the validation "
                "scores; start a new run from the checkpoint with load_from"
            )
        wrapper.load_state_dict(saved)
        for scheduler, state in zip(schedulers, saved_schedulers, strict=True):
            scheduler.load_state_dict({**state, "end": scheduler.end})
        return
    _replay(schedulers, epoch, iteration)
    settings = [dict(group) for group in wrapper.param_groups]
    wrapper.load_state_dict(saved)
    for group, setting in zip(wrapper.param_groups, settings, strict=True):
        group.update(setting)


def _group_members(state: StateDict) -> list[list[int]]:
    return [group.get("positions", group["params"]) for group in state["param_groups"]]


def _initial_rates(state: StateDict) -> list[float | None]:
    return [group.get("initial_lr") for group in state["param_groups"]]


def _replay(schedulers: Sequence[_ParamScheduler], epoch: int, iteration: int) -> None:
    """Step the schedulers as the training loop did, up to this epoch and iteration."""
    per_epoch = max(iteration // max(epoch, 1), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for done in range(1, iteration + 1):
            epoch_ends = done % per_epoch == 0 and done // per_epoch <= epoch
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if epoch_ends or not scheduler.by_epoch:
                    scheduler.step()
