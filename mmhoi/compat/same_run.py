"""A run resumes only as itself. MMEngine goes on under any data, seed or optimizer."""

import hashlib
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np

from mmhoi.compat.checkpoints import plain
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
    config = plain(config or {})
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
