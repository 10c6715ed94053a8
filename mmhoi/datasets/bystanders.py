"""The boxes that a detector finds, and that annotators of interactions leave out."""

from dataclasses import dataclass

import numpy as np
from mmcv.transforms import BaseTransform

from mmhoi.datasets.transforms import Results
from mmhoi.registry import TRANSFORMS
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import NO_OBJECT

MOST_OVERLAP = 0.5  # A copy that overlaps a box of its class so much would count as that box.
SIDEWAYS = (1, 0.5)  # People stand beside each other more often than above.
LOG_SCALE = (-0.3, 0.5)  # Mean and deviation: most bystanders are farther from the camera.
LOG_STRETCH = 0.2


@TRANSFORMS.register_module()
@dataclass
class AddBystanders(BaseTransform):
    """Scatter copies of subjects and objects that take part in nothing, for heads without pixels.

    A copy is paired as its original is, and every such pair is a negative.

    Args:
        count: The mean number of copies in a picture.
        spread: The usual distance of a copy from its original, in sizes of the pair's subject.
        replace: The share of copies whose original's pairs are dropped. Otherwise a box would
            be idle only beside a busy one of its class.
    """

    count: float = 2
    spread: float = 0.7
    replace: float = 0.08

    def transform(self, results: Results) -> Results:
        pairs, found = results["pairs"], results["instances"]
        originals, copies = self._copies(results)
        copy, rows, end = np.nonzero(originals[:, None, None] == pairs)
        added = pairs[rows]
        added[np.arange(len(rows)), end] = len(found.labels) + copy
        gone = originals[np.random.rand(len(originals)) < self.replace]
        pairs = np.concatenate([pairs, added])
        kept = ~(pairs[:, :, None] == gone).any(axis=(1, 2))
        positive, ignored = results["positive"], results["ignored"]
        boxes = np.concatenate([results["bboxes"], copies])
        labels = np.concatenate([found.labels, found.labels[originals]])
        return results | {
            "instances": Instances.from_boxes(boxes, labels),
            "bboxes": boxes,
            "pairs": pairs[kept],
            "positive": np.concatenate([positive, np.zeros_like(positive[rows])])[kept],
            "ignored": np.concatenate([ignored, ignored[rows]])[kept],
        }

    def _copies(self, results: Results) -> tuple[np.ndarray, np.ndarray]:
        """Return the (K,) instances that are copied, and the (K, 4) boxes of the copies."""
        pairs, boxes, labels = results["pairs"], results["bboxes"], results["instances"].labels
        acting = pairs[results["positive"].any(axis=1) & (pairs[:, 1] != NO_OBJECT)]
        count = np.random.poisson(self.count) if len(acting) else 0
        chosen = acting[np.random.randint(max(len(acting), 1), size=count)]
        originals = chosen[np.arange(count), np.random.randint(2, size=count)]
        sizes = boxes[:, 2:] - boxes[:, :2]
        centres = boxes[originals, :2] + sizes[originals] / 2
        reach = np.sqrt(sizes[chosen[:, 0]].prod(axis=1, keepdims=True))
        centres = centres + self.spread * reach * np.random.randn(count, 2) * SIDEWAYS
        scale = np.random.normal(*LOG_SCALE, (count, 1)) + LOG_STRETCH * np.random.randn(count, 2)
        half = sizes[originals] * np.exp(scale) / 2
        copies = np.concatenate([centres - half, centres + half], axis=1)
        alike = (labels[originals, None] == labels) & (box_iou(copies, boxes) >= MOST_OVERLAP)
        apart = ~alike.any(axis=1)
        return originals[apart], copies[apart]
