"""Which of a detector's boxes a head gets to see."""

from dataclasses import asdict, dataclass

import numpy as np

from mmhoi.limits import Threshold
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances


@dataclass(frozen=True)
class InstanceSelection:
    """Thresholds and caps. The defaults are those of VS-GATs (section 3.6 and its release).

    Attributes:
        tiles: Where an image's subjects are small, also detect in tiles of it.
        min_per_kind: Of the subjects, and of the other objects, the best so many are kept even
            below their threshold.
        max_per_kind: The most to keep of each of those two kinds. The subjects then come first.
    """

    subject_threshold: Threshold = 0.8
    object_threshold: Threshold = 0.3
    nms_iou: Threshold = 0.3
    max_per_class: int = 10
    max_per_image: int = 100
    tiles: bool = False
    min_per_kind: int = 0
    max_per_kind: int | None = None

    def describe(self) -> str:
        """List the settings, less the options that are off."""
        options = ("tiles", "min_per_kind", "max_per_kind")
        settings = asdict(self).items()
        return ", ".join(f"{key}={value}" for key, value in settings if value or key not in options)

    def __call__(self, found: Instances, subjects: tuple[int, ...]) -> Instances:
        """Return the instances to keep, best first. A label of -1 is a class of no interest.

        A box with a track is kept whatever its score and overlap: the tracker vouches for it.
        """
        usable = (found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1) & (found.labels >= 0)
        acts = np.isin(found.labels, subjects)
        sure = found.scores > np.where(acts, self.subject_threshold, self.object_threshold)
        kept = np.flatnonzero(usable & (sure | bool(self.min_per_kind)))
        kept = kept[np.argsort(-found.scores[kept], kind="stable")]
        kept = kept[_unsuppressed(found.boxes[kept], found.labels[kept], self.nms_iou)]
        kept = kept[sure[kept] | (_ranks(acts[kept]) <= self.min_per_kind)]
        if found.tracks is not None:
            kept = np.union1d(kept, np.flatnonzero(usable & (found.tracks >= 0)))
            kept = kept[np.argsort(-found.scores[kept], kind="stable")]
        kept = kept[_ranks(found.labels[kept]) <= self.max_per_class][: self.max_per_image]
        if self.max_per_kind is not None:
            kept = kept[_ranks(acts[kept]) <= self.max_per_kind]
            kept = kept[np.argsort(~acts[kept], kind="stable")]
        return found.take(kept)


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Return each row's place in its group, from 1."""
    return np.tril(groups[:, None] == groups).sum(axis=1)


def _unsuppressed(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    """Return which of (N, 4) boxes, best first, are left by non-maximum suppression per class."""
    covers = np.triu((box_iou(boxes, boxes) > iou) & (labels[:, None] == labels), 1)
    left = np.ones(len(boxes), bool)
    for row in np.flatnonzero(covers.any(axis=1)):
        if left[row]:
            left &= ~covers[row]
    return left
