"""From the pipeline's samples to one `HOIBatch`. It runs in the loader's workers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmhoi.structures.batch import Edges, HOIBatch
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.groups import expand_ranges
from mmhoi.structures.vocabulary import NO_OBJECT


def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the ``inputs`` and ``data_samples`` of packed images, and their ``batch``."""
    data = {key: [item[key] for item in items] for key in items[0]}
    return {**data, "batch": batch_of(data["data_samples"])}


def batch_of(samples: Sequence[HOIDataSample]) -> HOIBatch:
    """Join samples on the CPU. Without labels, ``positive`` and ``ignored`` get no columns."""
    instances, pairs = [one.instances for one in samples], [one.pairs for one in samples]
    labels = np.concatenate([one.labels for one in instances])
    counts = np.array([len(one.labels) for one in instances])
    pair_images = _owners([one.indices for one in pairs]).numpy()
    ends = np.concatenate([one.indices for one in pairs])
    objectless = ends[:, 1] == NO_OBJECT
    ends = np.where(objectless[:, None], ends[:, :1], ends)
    ends += (counts.cumsum() - counts)[pair_images, None]
    positive, ignored = (
        np.concatenate([one.get(key) for one in pairs])
        if key in pairs[0]
        else np.zeros((len(ends), 0), bool)
        for key in ("positive", "ignored")
    )
    features = {name: [one.features[name] for one in samples] for name in samples[0].features}
    return HOIBatch(
        sizes=torch.tensor([sample.img_shape[::-1] for sample in samples], dtype=torch.float32),
        instance_counts=torch.from_numpy(counts),
        boxes=_joined([one.bboxes for one in instances]).float(),
        labels=torch.from_numpy(labels),
        scores=_joined([one.scores for one in instances]).float(),
        instance_images=_owners([one.labels for one in instances]),
        pairs=torch.from_numpy(ends),
        pair_images=torch.from_numpy(pair_images),
        objectless=torch.from_numpy(objectless),
        object_labels=torch.from_numpy(np.where(objectless, NO_OBJECT, labels[ends[:, 1]])),
        subjects=_tensors(*np.unique(ends[:, 0], return_inverse=True)),
        edges=complete_graphs(counts, labels),
        named_features={name: _joined(arrays) for name, arrays in features.items()},
        feature_images={name: _owners(arrays) for name, arrays in features.items()},
        positive=torch.from_numpy(positive),
        ignored=torch.from_numpy(ignored),
        true_triplets=_tensors(*np.nonzero(positive & ~objectless[:, None])),
    )


def complete_graphs(counts: np.ndarray, labels: np.ndarray) -> Edges:
    """Return the edges of graphs that have (B,) ``counts`` nodes, of (N,) classes."""
    degrees = np.repeat(counts - 1, counts)
    i, j = expand_ranges(np.repeat(counts.cumsum() - counts, counts), degrees)
    j += j >= i  # No loops.
    classes = labels.max(initial=0) + 1
    kinds, kind_of = np.unique(labels[i] * classes + labels[j], return_inverse=True)
    arrays = np.c_[i, j], degrees.cumsum() - degrees, np.c_[np.divmod(kinds, classes)], kind_of
    return Edges(*map(torch.from_numpy, arrays))


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))


def _owners(arrays: Sequence[np.ndarray]) -> Tensor:
    """Return, for each row of the joined arrays, the index of the array that it came from."""
    return torch.from_numpy(np.repeat(np.arange(len(arrays)), list(map(len, arrays))))


def _tensors(first: np.ndarray, second: np.ndarray) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(first.copy()), torch.from_numpy(second.copy())
