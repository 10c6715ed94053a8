"""The instances and pairs of several images, laid end to end so that heads need no loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.vocabulary import NO_OBJECT


@dataclass(frozen=True, eq=False)
class HOIBatch:
    """B images, N instances, P pairs and V verbs.

    Attributes:
        sizes: (B, 2) width and height of each image, without padding.
        instance_counts: (B,) on the CPU, so that shapes are known without waiting for a GPU.
        boxes: (N, 4) float32 x1, y1, x2, y2.
        labels: (N,) object classes.
        scores: (N,) detection scores, 1 for true boxes.
        instance_images: (N,) image indices.
        pairs: (P, 2) instance indices of subject and object.
        objectless: (P,) True where a subject acts alone, and so stands in both columns.
        features: (N, D) from the detector.
        positive: (P, V) the true verbs.
        ignored: (P, V) labels that are neither true nor false.
    """

    sizes: Tensor
    instance_counts: np.ndarray
    boxes: Tensor
    labels: Tensor
    scores: Tensor
    instance_images: Tensor
    pairs: Tensor
    objectless: Tensor
    features: Tensor
    positive: Tensor
    ignored: Tensor

    @classmethod
    def from_samples(cls, samples: Sequence[HOIDataSample]) -> "HOIBatch":
        """Join samples on the CPU. Fields that they lack get no columns."""

        def joined(group: str, field: str) -> Tensor:
            parts = [sample.get(group) for sample in samples]
            if field not in parts[0]:
                return torch.zeros(sum(map(len, parts)), 0)
            return torch.from_numpy(np.concatenate([part.get(field) for part in parts]))

        counts = np.array([len(sample.instances) for sample in samples])
        offsets = np.repeat(counts.cumsum() - counts, [len(sample.pairs) for sample in samples])
        pairs = joined("pairs", "indices")
        alone = pairs == NO_OBJECT
        return cls(
            sizes=torch.tensor([sample.img_shape[::-1] for sample in samples], dtype=torch.float32),
            instance_counts=counts,
            boxes=joined("instances", "bboxes").float(),
            labels=joined("instances", "labels"),
            scores=joined("instances", "scores").float(),
            instance_images=torch.from_numpy(np.repeat(np.arange(len(samples)), counts)),
            pairs=pairs.where(~alone, pairs[:, :1]) + torch.from_numpy(offsets)[:, None],
            objectless=alone[:, 1],
            features=joined("instances", "features"),
            positive=joined("pairs", "positive").bool(),
            ignored=joined("pairs", "ignored").bool(),
        )

    def to(self, device: torch.device) -> "HOIBatch":
        """Return the batch on a device."""
        tensors = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del tensors["instance_counts"]
        return replace(self, **{k: v.to(device, non_blocking=True) for k, v in tensors.items()})

    @cached_property
    def pair_images(self) -> Tensor:
        """(P,) image indices."""
        return self.instance_images[self.pairs[:, 0]]

    @cached_property
    def object_labels(self) -> Tensor:
        """(P,) the class of each pair's object, or ``NO_OBJECT``."""
        return self.labels[self.pairs[:, 1]].masked_fill(self.objectless, NO_OBJECT)

    @cached_property
    def true_triplets(self) -> tuple[Tensor, ...]:
        """The (S,) pairs and (S,) verbs of the true labels that have an object."""
        return (self.positive & ~self.objectless[:, None]).nonzero().unbind(dim=1)

    @cached_property
    def subjects(self) -> tuple[Tensor, Tensor]:
        """The (S,) instances that are a subject, and (P,) each pair's index among them."""
        return self.pairs[:, 0].unique(return_inverse=True)
