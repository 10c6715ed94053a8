"""Which crops of a picture are embedded, and what a head is told of them, in either runtime."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mmhoi.perception.detections import BoxMap
from mmhoi.perception.regions import Regions, choose_regions
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.joining import Paired
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

ITSELF = -2  # In place of the object's track, for a subject's own crop.

# Gets the (K, 2) tracks and (K, 2, 4) boxes of some pairs, and a function that embeds some of
# them; returns the (K, D) embeddings, of which it may remember some from earlier frames.
Recall = Callable[[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]], np.ndarray]


class CropChoice:
    """All of `CropEncoder` but its networks, which a subclass runs in `embed` and `interacts`."""

    def __init__(self, vocabulary: Vocabulary, max_crops: int, min_worth: float) -> None:
        super().__init__()
        self.max_crops, self.min_worth = max_crops, min_worth
        self.pairing = Pairing(vocabulary)
        self.wanted = sorted({thing for _, thing in vocabulary.combinations})

    def forward(
        self,
        picture: np.ndarray,
        instances: Instances,
        maps: Mapping[str, BoxMap],
        recall: Recall | None = None,
    ) -> dict[str, np.ndarray]:
        """Return the features that `CropEncoder` describes."""
        regions = self.choose(instances, picture.shape[:2])
        if recall is None or instances.tracks is None:
            crops = self.embed(picture, regions.boxes)
        else:
            keys = instances.tracks[regions.owners]
            keys[regions.owners[:, 0] == regions.owners[:, 1], 1] = ITSELF
            boxes = instances.boxes[regions.owners]
            crops = recall(keys, boxes, lambda rows: self.embed(picture, regions.boxes[rows]))
        table = np.full((len(instances.labels),) * 2, -1, np.int16)
        table[regions.looks[:, 0], regions.looks[:, 1]] = regions.looks[:, 2]
        return {"crop": crops, "region": regions.boxes, "crop_of_pair": table.ravel()}

    def choose(self, instances: Instances, shape: Sequence[int]) -> Regions:
        """Return the regions to look at, in a picture of this height and width."""
        pairs = self.pairing(instances.labels)
        worth = self._worth(instances, pairs, shape)
        labels = np.append(instances.labels, NO_OBJECT)[pairs[:, 1]]
        rows = np.flatnonzero(np.isin(labels, self.wanted))
        rows = rows[np.argsort(-worth[rows], kind="stable")]
        ends = np.where(pairs == NO_OBJECT, pairs[:, :1], pairs)[rows]
        deserving, size = worth[rows] >= self.min_worth, (shape[1], shape[0])
        return choose_regions(instances.boxes, ends, deserving, size, self.max_crops)

    def embed(self, picture: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Return the (K, D) embeddings of (K, 4) regions of a BGR picture."""
        raise NotImplementedError

    def interacts(self, image: Paired) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely each pair is to interact; here, how near it is."""
        return _nearness(*image.boxes[image.pairs].transpose(1, 0, 2))

    def _worth(self, instances: Instances, pairs: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely a pair is to interact, or a lone subject's size."""
        if not len(pairs):
            return np.zeros(0)
        alone = pairs[:, 1] == NO_OBJECT
        sides = np.sqrt((instances.boxes[:, 2:] - instances.boxes[:, :2]).prod(axis=1))[pairs[:, 0]]
        image = Paired(shape, instances.boxes, instances.labels, instances.scores, pairs, {})
        likely = self.interacts(image) * instances.scores[pairs[:, 1]]
        return instances.scores[pairs[:, 0]] * np.where(alone, sides / sides.max(), likely)


def _nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (P,) share of each pair's union box that the two boxes fill."""
    low, high = np.minimum(first[:, :2], second[:, :2]), np.maximum(first[:, 2:], second[:, 2:])
    union = np.concatenate([low, high], axis=1)
    return np.minimum(aligned_iou(first, union) + aligned_iou(second, union), 1)
