"""One image's sample, as the pipeline makes it, and how samples are joined into a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.structures import BaseDataElement, InstanceData

from mmhoi.structures.batch import HOIBatch, Queries
from mmhoi.structures.joining import PairedImage, join_images
from mmhoi.structures.predictions import ImagePrediction

# One image's ``inputs`` and ``data_samples``, or what `collate` makes of several.
Data = dict[str, Any]


class HOIDataSample(BaseDataElement):
    """One image's instances and pairs.

    The metainfo holds ``file_name``, ``img_shape`` (height and width as the model sees them),
    ``ori_shape``, ``ori_boxes`` (the instances' boxes in the original pixels), the instances' named
    ``features`` and their ``tracks`` and, from a dataset, ``img_id`` and ``img_path``.

    Attributes:
        instances: ``bboxes`` (N, 4), ``labels`` (N,) and ``scores`` (N,).
        pairs: ``indices`` (P, 2) of subject and object, the object being ``NO_OBJECT`` where
            a subject acts alone. In training also ``positive`` and ``ignored``, both (P, V).
        queries: `Queries`, if the model is asked for typed phrases.
        prediction: What the model found.
    """

    instances: InstanceData
    pairs: InstanceData
    queries: Queries | None
    prediction: ImagePrediction


def collate_samples(items: Sequence[Data]) -> Data:
    """Return the ``inputs`` and ``data_samples`` of packed images, as lists."""
    return {"inputs": [], **{key: [item[key] for item in items] for key in items[0]}}


def collate(items: Sequence[Data]) -> Data:
    """Return the ``inputs`` and ``data_samples`` of packed images, and their ``batch``."""
    data = collate_samples(items)
    return {**data, "batch": batch_of(data["data_samples"])}


def batch_of(samples: Sequence[HOIDataSample]) -> HOIBatch:
    """Join samples on the CPU. Without labels, ``positive`` and ``ignored`` get no columns."""
    batch = unlabelled_batch([paired(sample) for sample in samples])
    if "positive" not in samples[0].pairs:
        return replace(batch, queries=samples[0].get("queries"))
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


def unlabelled_batch(images: Sequence[PairedImage]) -> HOIBatch:
    """Join images that have no labels."""
    arrays = join_images(images)
    return HOIBatch.from_named({name: torch.from_numpy(array) for name, array in arrays.items()})


def paired(sample: HOIDataSample) -> PairedImage:
    """Return a sample's plain arrays."""
    found = sample.instances
    return PairedImage(
        sample.img_shape,
        found.bboxes,
        found.labels,
        found.scores,
        sample.pairs.indices,
        sample.features,
    )
