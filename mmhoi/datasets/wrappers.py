"""MMEngine's `RepeatDataset`, `ConcatDataset` and `ClassBalancedDataset` around ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from mmengine.dataset import BaseDataset
from torch.utils.data import Dataset

from mmhoi.config_files import Config, MutableConfig
from mmhoi.datasets.hoi_dataset import HOIDataset, seed_and_index
from mmhoi.datasets.image_steps import Results
from mmhoi.registry import DATASETS
from mmhoi.structures.vocabulary import Vocabulary


def wrapped_configs(config: Config) -> list[Config]:
    """Return the configs of our datasets inside a config, which may be one itself."""
    inner = config.get("datasets") or ([config["dataset"]] if "dataset" in config else [])
    return [leaf for child in inner for leaf in wrapped_configs(child)] if inner else [config]


def build_dataset(config: Config, **settings: object) -> "HOIDataset | WrappedDataset":
    """Build a dataset lazily, with ``settings`` overriding those of each of ours inside it."""
    dataset = DATASETS.build(_with_settings(config, settings))
    return dataset if isinstance(dataset, HOIDataset) else WrappedDataset(dataset)


def datasets_in(dataset: "HOIDataset | WrappedDataset | BaseDataset") -> list[HOIDataset]:
    """Return our datasets inside a built dataset, which may be one itself."""
    if isinstance(dataset, HOIDataset):
        return [dataset]
    inner = dataset.datasets if hasattr(dataset, "datasets") else [dataset.dataset]
    return [leaf for child in inner for leaf in datasets_in(child)]


def joint_vocabulary(datasets: Sequence[HOIDataset]) -> Vocabulary:
    """Return the datasets' classes, joined by name, with their training counts summed."""
    joint = reduce(Vocabulary.extended, (dataset.vocabulary for dataset in datasets))
    counts = np.zeros(len(joint.combinations), int)
    for dataset in datasets:
        rows = joint.join_combinations(dataset.vocabulary)
        counts[rows] += np.array(dataset.vocabulary.train_counts or 0)
    return replace(joint, train_counts=tuple(counts.tolist()))


@dataclass(eq=False)
class WrappedDataset(Dataset):
    """Lets one of MMEngine's wrappers, which takes only indices, take ``(index, seed)`` keys."""

    dataset: BaseDataset

    @property
    def metainfo(self) -> MutableConfig:
        """That of the first dataset inside."""
        return datasets_in(self.dataset)[0].metainfo

    def full_init(self) -> None:
        """As `HOIDataset.full_init`."""
        self.dataset.full_init()

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, key: int | tuple[int, int]) -> Results:
        return self.dataset[seed_and_index(key)]


def _with_settings(config: Config, settings: Mapping[str, object]) -> MutableConfig:
    if "datasets" in config:  # `ConcatDataset` would refuse datasets whose metainfo differs.
        datasets = [_with_settings(child, settings) for child in config["datasets"]]
        differing_keys = ["parts", "instances", "classes", "verbs"]
        settings = {"datasets": datasets, "ignore_keys": differing_keys}
    elif "dataset" in config:
        settings = {"dataset": _with_settings(config["dataset"], settings)}
    return {**config, **settings, "lazy_init": True}
