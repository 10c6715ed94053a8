"""Which of a detector's boxes a head gets to see."""

from dataclasses import dataclass

import numpy as np
import torch
from torchvision.ops import batched_nms

from mmhoi.structures.instances import Instances


@dataclass(frozen=True)
class InstanceSelection:
    """Thresholds and caps. The defaults are those of VS-GATs (section 3.6 and its release)."""

    subject_threshold: float = 0.8
    object_threshold: float = 0.3
    nms_iou: float = 0.3
    max_per_class: int = 10
    max_per_image: int = 100

    def __call__(self, found: Instances, subjects: tuple[int, ...]) -> Instances:
        """Return the instances to keep, best first. A label of -1 is a class of no interest.

        A box with a track is kept whatever its score and overlap: the tracker vouches for it.
        """
        usable = (found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1) & (found.labels >= 0)
        acts = np.isin(found.labels, subjects)
        sure = found.scores > np.where(acts, self.subject_threshold, self.object_threshold)
        kept = np.flatnonzero(usable & sure)
        candidates = (found.boxes[kept], found.scores[kept], found.labels[kept])
        kept = kept[batched_nms(*map(torch.from_numpy, candidates), self.nms_iou).numpy()]
        if found.tracks is not None:
            kept = np.union1d(kept, np.flatnonzero(usable & (found.tracks >= 0)))
            kept = kept[np.argsort(-found.scores[kept], kind="stable")]
        labels = found.labels[kept]
        rank_in_class = np.tril(labels[:, None] == labels).sum(axis=1)
        return found.take(kept[rank_in_class <= self.max_per_class][: self.max_per_image])
