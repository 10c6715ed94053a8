"""From the pipeline's samples to one `HOIBatch`. It runs in the loader's workers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.joining import Paired, join_images


def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the ``inputs`` and ``data_samples`` of packed images, and their ``batch``."""
    data = {key: [item[key] for item in items] for key in items[0]}
    return {**data, "batch": batch_of(data["data_samples"])}


def batch_of(samples: Sequence[HOIDataSample]) -> HOIBatch:
    """Join samples on the CPU. Without labels, ``positive`` and ``ignored`` get no columns."""
    batch = unlabelled_batch([paired(sample) for sample in samples])
    if "positive" not in samples[0].pairs:
        return batch
    positive, ignored = (
        np.concatenate([sample.pairs.get(key) for sample in samples])
        for key in ("positive", "ignored")
    )
    pairs, verbs = np.nonzero(positive & ~batch.objectless.numpy()[:, None])
    return replace(
        batch,
        positive=torch.from_numpy(positive),
        ignored=torch.from_numpy(ignored),
        true_triplets=(torch.from_numpy(pairs.copy()), torch.from_numpy(verbs.copy())),
    )


def unlabelled_batch(images: Sequence[Paired]) -> HOIBatch:
    """Join images that have no labels."""
    arrays = join_images(images)
    return HOIBatch.from_named({name: torch.from_numpy(array) for name, array in arrays.items()})


def paired(sample: HOIDataSample) -> Paired:
    """Return a sample's plain arrays."""
    found, pairs = sample.instances, sample.pairs.indices
    return Paired(
        sample.img_shape, found.bboxes, found.labels, found.scores, pairs, sample.features
    )
