"""Which of a detector's boxes a head gets to see."""

from dataclasses import dataclass

import numpy as np

from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances


@dataclass(frozen=True)
class InstanceSelection:
    """Thresholds and caps. The defaults are those of VS-GATs (section 3.6 and its release).

    Attributes:
        tiles: Where an image's subjects are small, also detect in tiles of it.
    """

    subject_threshold: float = 0.8
    object_threshold: float = 0.3
    nms_iou: float = 0.3
    max_per_class: int = 10
    max_per_image: int = 100
    tiles: bool = False

    def __call__(self, found: Instances, subjects: tuple[int, ...]) -> Instances:
        """Return the instances to keep, best first. A label of -1 is a class of no interest.

        A box with a track is kept whatever its score and overlap: the tracker vouches for it.
        """
        usable = (found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1) & (found.labels >= 0)
        acts = np.isin(found.labels, subjects)
        sure = found.scores > np.where(acts, self.subject_threshold, self.object_threshold)
        kept = np.flatnonzero(usable & sure)
        kept = kept[np.argsort(-found.scores[kept], kind="stable")]
        kept = kept[_unsuppressed(found.boxes[kept], found.labels[kept], self.nms_iou)]
        if found.tracks is not None:
            kept = np.union1d(kept, np.flatnonzero(usable & (found.tracks >= 0)))
            kept = kept[np.argsort(-found.scores[kept], kind="stable")]
        labels = found.labels[kept]
        rank_in_class = np.tril(labels[:, None] == labels).sum(axis=1)
        return found.take(kept[rank_in_class <= self.max_per_class][: self.max_per_image])


def _unsuppressed(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    """Return which of (N, 4) boxes, best first, are left by non-maximum suppression per class."""
    covers = np.triu((box_iou(boxes, boxes) > iou) & (labels[:, None] == labels), 1)
    left = np.ones(len(boxes), bool)
    for row in np.flatnonzero(covers.any(axis=1)):
        if left[row]:
            left &= ~covers[row]
    return left
