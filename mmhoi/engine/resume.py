"""Resuming a run: only with the same data and settings, and with schedules where they stood.

MMEngine resumes under any data, seed or optimizer, and restores a schedule's old `end`, so a
longer run stops decaying.
"""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmengine.optim import OptimWrapper, _ParamScheduler

from mmhoi.checkpoint.files import to_plain_data
from mmhoi.compat.param_groups import regroup_state
from mmhoi.errors import InputError
from mmhoi.structures.annotations import ARRAY_FIELDS

# The data may move, so it is known by its content. The pipeline may change, as rates may.
FREE_DATA_SETTINGS = (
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


def data_digest(dataset: Sized) -> str:
    """Return a hash of a dataset's annotations, or of its length if they are not ours."""
    digest = hashlib.sha256(str(len(dataset)).encode())
    if annotations := getattr(dataset, "annotations", None):
        for field in ARRAY_FIELDS:
            values = getattr(annotations, field)
            text = values.dtype.kind == "U"  # Its bytes depend on the longest name ever seen.
            digest.update("\0".join(values).encode() if text else values.astype(float).tobytes())
    for inner in _wrapped(dataset):
        digest.update(data_digest(inner).encode())
    return digest.hexdigest()


def _wrapped(dataset: Sized) -> list[Sized]:
    single = getattr(dataset, "dataset", None)
    return list(getattr(dataset, "datasets", [] if single is None else [single]))


def check_same_run(saved: Mapping[str, Any], current: Mapping[str, Any], source: str) -> None:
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


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> Iterator[str]:
    then, now = _settings(saved.get("cfg")), _settings(current["cfg"])
    if "cfg" not in saved:  # A detector's checkpoint of version 0.1.0.
        then = dict(now)
    if current["cfg"].get("randomness", {}).get("seed") is not None:
        then["randomness.seed"], now["randomness.seed"] = saved["seed"], current["seed"]
    for key in sorted({*then, *now}):
        if then.get(key) != now.get(key):
            yield f"{key} was {then.get(key)!r} and is now {now.get(key)!r}"
    for stage, digest in saved.get("data_digests", {}).items():
        if current["data_digests"].get(stage, digest) != digest:
            yield f"the {stage} dataset has other images or labels"


def _settings(config: Mapping[str, Any] | None) -> dict[str, object]:
    """Return the settings that make a run what it is, under their dotted names."""
    config = to_plain_data(config or {})
    loader, wrapper = config.get("train_dataloader") or {}, config.get("optim_wrapper") or {}
    dataset = {**DATA_DEFAULTS, **loader.get("dataset", {}), **(config.get("data") or {})}
    settings = {
        f"the training data's {key}": np.array(value, object).tolist()
        for key, value in dataset.items()
        if key not in (*FREE_DATA_SETTINGS, "dataset", "datasets")
    }
    adversaries = (wrapper.get("adversaries") or {}).get("optimizer") or {}
    return settings | {
        "train_dataloader.sampler.seed": loader.get("sampler", {}).get("seed"),
        "train_dataloader.sampler.shuffle": loader.get("sampler", {}).get("shuffle", True),
        "optim_wrapper.optimizer.type": wrapper.get("optimizer", {}).get("type"),
        "optim_wrapper.adversaries.optimizer.type": adversaries.get("type"),
        "optim_wrapper.accumulative_counts": wrapper.get("accumulative_counts", 1),
    }


def scale_rates(wrappers: Sequence[OptimWrapper], batch: int, settings: Mapping[str, Any]) -> None:
    """Apply ``auto_scale_lr`` for a step of ``batch`` images, over all ranks and iterations."""
    if "base_batch_size" not in settings:
        raise InputError("scaling the rates needs auto_scale_lr.base_batch_size")
    ratio = batch / settings["base_batch_size"]
    print_log(f"Scaling the rates by {ratio:g}, for {batch} images a step", "current")
    for wrapper in wrappers:
        for group in wrapper.param_groups:
            group["lr"] *= ratio


def resume_optimizer(
    wrapper: OptimWrapper,
    schedulers: Sequence[_ParamScheduler],
    saved: dict[str, Any],
    saved_schedulers: Sequence[dict[str, Any]],
    epoch: int,
    iteration: int,
) -> None:
    """Restore an optimizer's moments, and bring today's schedules to where the run stood."""
    fresh = wrapper.state_dict()
    saved = regroup_state(saved, fresh["param_groups"])
    if _members(saved) != _members(fresh):
        raise InputError(
            "cannot resume, as the optimizer's groups of weights differ from the checkpoint's "
            "(optim_wrapper.paramwise_cfg); start a new run from it with load_from"
        )
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        # A schedule that follows validation scores cannot be replayed.
        if len(schedulers) != len(saved_schedulers) or _first_rates(saved) != _first_rates(fresh):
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


def _members(state: dict[str, Any]) -> list[list[int]]:
    return [group.get("positions", group["params"]) for group in state["param_groups"]]


def _first_rates(state: dict[str, Any]) -> list[float | None]:
    return [group.get("initial_lr") for group in state["param_groups"]]


def _replay(schedulers: Sequence[_ParamScheduler], epoch: int, iteration: int) -> None:
    per_epoch = max(iteration // max(epoch, 1), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for done in range(1, iteration + 1):
            epoch_ends = done % per_epoch == 0 and done // per_epoch <= epoch
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if epoch_ends or not scheduler.by_epoch:
                    scheduler.step()
