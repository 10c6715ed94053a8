"""MMEngine's `RepeatDataset`, `ConcatDataset` and `ClassBalancedDataset` around ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from mmhoi.datasets.hoi_dataset import HOIDataset, seeded
from mmhoi.registry import DATASETS
from mmhoi.structures.vocabulary import Vocabulary

DatasetConfig = Mapping[str, Any]


def wrapped_configs(config: DatasetConfig) -> list[DatasetConfig]:
    """Return the configs of our datasets inside a config, which may be one itself."""
    inner = config.get("datasets") or ([config["dataset"]] if "dataset" in config else [])
    return [leaf for one in inner for leaf in wrapped_configs(one)] if inner else [config]


def build_dataset(config: DatasetConfig, **settings: object) -> "HOIDataset | WrappedDataset":
    """Build a dataset lazily, with ``settings`` overriding those of each of ours inside it."""
    dataset = DATASETS.build(_with_settings(config, settings))
    return dataset if isinstance(dataset, HOIDataset) else WrappedDataset(dataset)


def datasets_in(dataset: Any) -> list[HOIDataset]:
    """Return our datasets inside a built dataset, which may be one itself."""
    if isinstance(dataset, HOIDataset):
        return [dataset]
    inner = dataset.datasets if hasattr(dataset, "datasets") else [dataset.dataset]
    return [leaf for one in inner for leaf in datasets_in(one)]


def joint_vocabulary(datasets: Sequence[HOIDataset]) -> Vocabulary:
    """Return the datasets' classes, joined by name, with their training counts summed."""
    joint = reduce(Vocabulary.extended, (dataset.vocabulary for dataset in datasets))
    counts = np.zeros(len(joint.combinations), int)
    for dataset in datasets:
        counts[joint.join_combinations(dataset.vocabulary)] += np.array(
            dataset.vocabulary.train_counts or 0
        )
    return replace(joint, train_counts=tuple(counts.tolist()))


@dataclass(eq=False)
class WrappedDataset(Dataset):
    """Lets one of MMEngine's wrappers, which knows only indices, take a sampler's seeds."""

    dataset: Any

    @property
    def metainfo(self) -> dict[str, Any]:
        """That of the first dataset inside."""
        return datasets_in(self.dataset)[0].metainfo

    def full_init(self) -> None:
        """As `HOIDataset.full_init`."""
        self.dataset.full_init()

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, key: int | tuple[int, int]) -> dict[str, Any]:
        return self.dataset[seeded(key)]


def _with_settings(config: DatasetConfig, settings: Mapping[str, object]) -> dict[str, Any]:
    if "datasets" in config:  # Their truth differs, of course, and is no reason to refuse them.
        datasets = [_with_settings(one, settings) for one in config["datasets"]]
        ignored = ["parts", "instances", "classes", "verbs"]
        settings = {"datasets": datasets, "ignore_keys": ignored}
    elif "dataset" in config:
        settings = {"dataset": _with_settings(config["dataset"], settings)}
    return {**config, **settings, "lazy_init": True}
