"""A checkpoint's record of its training data, used to refuse testing on that data."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import PurePath

import numpy as np
import torch
from mmengine.dist import all_gather_object, get_dist_info
from torch import Tensor

from mmhoi.checkpoint.files import Checkpoint
from mmhoi.datasets.fingerprints import fingerprints
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.errors import InputError
from mmhoi.structures.hico import unseen_classes
from mmhoi.structures.names import name_key
from mmhoi.structures.vocabulary import Vocabulary


def _no_hashes() -> Tensor:
    return torch.zeros(0, dtype=torch.int64)


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Sets of 64-bit hashes, so that a checkpoint does not reveal file names.

    Attributes:
        train_images: The images' names.
        train_pixels: The pixels of the images that were read.
        unread_images: The names of the others.
        train_classes: The verb-object combinations that had a label.
    """

    train_images: Tensor = field(default_factory=_no_hashes)
    train_pixels: Tensor = field(default_factory=_no_hashes)
    unread_images: Tensor = field(default_factory=_no_hashes)
    train_classes: Tensor = field(default_factory=_no_hashes)

    @classmethod
    def of(
        cls, datasets: Sequence[HOIDataset], vocabulary: Vocabulary, read: bool
    ) -> "TrainingRecord":
        """Return the record of training on some datasets; with ``read``, of their pixels too."""
        record = cls(train_classes=_trained_classes(vocabulary))
        for dataset in datasets:
            names = _name_hashes(dataset)
            if read and dataset.reads_pixels:
                record |= cls(names, train_pixels=_pixel_hashes(dataset))
            else:
                record |= cls(names, unread_images=names)
        return record

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "TrainingRecord":
        """Read a checkpoint's record. The first release kept only the names."""
        meta = checkpoint.get("meta", {})
        if "model" not in meta:  # Another program wrote it.
            return cls()
        split = meta.get("split", {})
        vocabulary = Vocabulary.from_dict(meta["model"]["vocabulary"])
        defaults = {
            "unread_images": split.get("train_images", _no_hashes()),
            "train_classes": _trained_classes(vocabulary),
        }
        stored = {item.name: split[item.name] for item in fields(cls) if item.name in split}
        return cls(**(defaults | stored))

    def __or__(self, other_rank: "TrainingRecord") -> "TrainingRecord":
        both = zip(vars(self).values(), vars(other_rank).values(), strict=True)
        return TrainingRecord(*(torch.cat(hashes).unique() for hashes in both))

    def check_images_unseen(self, dataset: HOIDataset, model: str) -> None:
        """Raise if the model has learned from a dataset's images: by content, or else by name."""
        names = _name_hashes(dataset)
        if dataset.reads_pixels and len(self.train_pixels):
            same_pixels = torch.isin(_pixel_hashes(dataset), self.train_pixels)
            seen = (same_pixels | torch.isin(names, self.unread_images)).numpy()
        else:
            seen = torch.isin(names, self.train_images).numpy()
        if seen.any():
            raise InputError(
                f"{model} was trained on {seen.sum()} of these {len(seen)} images (such as "
                f"{dataset.annotations.file_names[seen][0]}), so its score would be too high. "
                "Test it on its own split, or pass --allow-trained-images"
            )

    def check_classes_unseen(self, vocabulary: Vocabulary, protocol: str, model: str) -> None:
        """Raise if the model has learned classes that a zero-shot protocol calls unseen."""
        unseen = unseen_classes(vocabulary, protocol)
        trained = torch.isin(_class_hashes(vocabulary), self.train_classes).numpy() & unseen
        if trained.any():
            raise InputError(
                f"{model} was trained on {trained.sum()} of the {unseen.sum()} classes that "
                f"zero_shot={protocol} calls unseen (such as "
                f"{' '.join(vocabulary.combination_names()[trained.argmax()])}). Train it with "
                f"zero_shot={protocol} in its training data"
            )


def _hashes(texts: Iterable[str]) -> Tensor:
    hashes = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return torch.from_numpy(np.frombuffer(hashes, "<i8").copy())


def _name_hashes(dataset: HOIDataset) -> Tensor:
    return _hashes(PurePath(name).as_posix() for name in dataset.annotations.file_names.tolist())


def _pixel_hashes(dataset: HOIDataset) -> Tensor:
    """Return the hash of each image's pixels. Each rank reads a share of the images."""
    rank, world_size = get_dist_info()
    local = fingerprints(
        [dataset.image_path(image) for image in range(rank, len(dataset), world_size)]
    )
    hashes = np.zeros(len(dataset), np.int64)
    for other_rank, rank_hashes in enumerate(all_gather_object(local)):
        hashes[other_rank::world_size] = rank_hashes
    return torch.from_numpy(hashes)


def _class_hashes(vocabulary: Vocabulary) -> Tensor:
    return _hashes(name_key(f"{verb}\0{obj}") for verb, obj in vocabulary.combination_names())


def _trained_classes(vocabulary: Vocabulary) -> Tensor:
    hashes = _class_hashes(vocabulary)
    return hashes[torch.tensor(vocabulary.train_counts) > 0] if vocabulary.train_counts else hashes
