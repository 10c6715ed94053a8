"""Detection in every step, in place of the feature cache.

The detector then sees augmented images, and nothing is stored. A dataset packs each image with its
true pairs, and the model replaces those by the detected pairs, which take their labels.
"""

from dataclasses import dataclass

import numpy as np

from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.datasets.truth import Labels, overlapping_pairs
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.instances import Instances, Pairing


@dataclass(frozen=True, eq=False)
class LiveLabelling:
    """A dataset's way to pair and label the boxes that are detected in one of its samples.

    As in UPT and PViC, a box matches by its overlap alone, whatever its class.

    Attributes:
        invalid: (objects + 1, verbs) the labels that are not trained, if there are any.
    """

    pairing: Pairing
    match_iou: float
    invalid: np.ndarray | None

    def __call__(self, truth: HOIDataSample, found: Instances) -> HOIDataSample:
        """Return the sample of ``found``, which are in the pixels of the packed image."""
        pairs = self.pairing(found.labels)
        matches = overlapping_pairs(
            found.boxes, pairs, truth.instances.bboxes, truth.pairs.indices, self.match_iou
        )
        positive = matches @ truth.pairs.positive
        labels = Labels(positive, matches @ truth.pairs.ignored & ~positive)
        if self.invalid is not None:
            labels = labels.ignoring(self.invalid, found.labels, pairs)
            labels = labels._replace(positive=positive & ~labels.ignored)
        scale = np.tile(np.divide(truth.ori_shape, truth.img_shape)[::-1], 2).astype(np.float32)
        original = Instances(found.boxes * scale, found.labels, found.scores, found.features)
        results = {"instances": original, "bboxes": found.boxes, "pairs": pairs, "live": None}
        return PackHOIInputs()(truth.metainfo | results | labels._asdict())["data_samples"]
