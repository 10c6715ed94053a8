"""Which regions of an image are cropped and embedded. It needs no PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmhoi.perception.detections import BoxMap
from mmhoi.structures.boxes import aligned_iou, box_iou
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.joining import PairedImage
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

MARGIN = 0.12  # On each side, as a share of the pair's size.
MOST_ASPECT = 1.6  # The encoder squeezes a crop into a square.
SHARING_IOU = 0.6
LEAST_SHOWN = 0.8  # Of each box of a pair that shares another's region.

ITSELF = -2  # In place of the object's track, for a subject's own crop.

# Gets the (K, 2) tracks and (K, 2, 4) boxes of some pairs, and a function that embeds some of
# them; returns the (K, D) embeddings, of which it may remember some from earlier frames.
Recall = Callable[[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]], np.ndarray]


class Regions(NamedTuple):
    """K regions of one picture, which show L pairs.

    Attributes:
        boxes: (K, 4) whole pixels.
        owners: (K, 2) the subject and object that each region was made for.
        looks: (L, 3) a subject, an object, and the region that shows them.

    A subject by itself stands in both columns.
    """

    boxes: np.ndarray
    owners: np.ndarray
    looks: np.ndarray


def choose_regions(
    boxes: np.ndarray, pairs: np.ndarray, deserving: np.ndarray, size: tuple[int, int], most: int
) -> Regions:
    """Give the first pairs a region each, and let any pair share one that is much like its own.

    Args:
        boxes: (N, 4) instances.
        pairs: (P, 2) indices of ``boxes``, the worthiest first.
        deserving: (P,) False for a pair that may only share.
        size: The picture's width and height.
    """
    ends = boxes[pairs]
    frames = _frames(ends, size)
    fit = np.zeros((len(pairs), 0))
    owners: list[int] = []
    while len(owners) < most and (waiting := np.flatnonzero(deserving & ~fit.any(axis=1))).size:
        owners.append(waiting[0])
        fit = np.column_stack([fit, _fit(frames[waiting[0]], frames, ends)])
        fit[waiting[0], -1] = 1
    shown = fit.any(axis=1)
    best = fit[shown].argmax(axis=1) if owners else np.zeros(0, np.int64)
    return Regions(frames[owners], pairs[owners], np.column_stack([pairs[shown], best]))


def crop_pixels(picture: np.ndarray, regions: np.ndarray, side: int) -> np.ndarray:
    """Return the (K, side, side, 3) RGB bytes of (K, 4) regions of a BGR picture."""
    crops = (Image.fromarray(picture[y1:y2, x1:x2, ::-1]) for x1, y1, x2, y2 in regions)
    squares = (crop.resize((side, side), Image.Resampling.BILINEAR) for crop in crops)
    return np.stack([np.asarray(square) for square in squares])


def _frames(ends: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the (P, 4) regions around (P, 2, 4) pairs of boxes."""
    low, high = ends[:, :, :2].min(axis=1), ends[:, :, 2:].max(axis=1)
    sides = np.minimum((high - low) * (1 + 2 * MARGIN), size)
    sides = np.maximum(sides, sides[:, ::-1] / MOST_ASPECT).clip(1, size)
    corner = ((low + high - sides) / 2).clip(0, size - sides)
    far = np.minimum(np.ceil(corner + sides), size)
    return np.column_stack([np.floor(corner), far]).astype(np.int64)


def _fit(region: np.ndarray, frames: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the (P,) IoU of a region with each pair's own, or 0 where it cannot stand for it."""
    iou = box_iou(frames, region[None])[:, 0]
    inside = np.minimum(ends[..., 2:], region[2:]) - np.maximum(ends[..., :2], region[:2])
    whole = (ends[..., 2:] - ends[..., :2]).prod(axis=2)
    shown = (inside.clip(0).prod(axis=2) >= LEAST_SHOWN * whole).all(axis=1)
    return iou * (shown & (iou >= SHARING_IOU))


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

    def interacts(self, image: PairedImage) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely each pair is to interact; here, how near it is."""
        return _nearness(*image.boxes[image.pairs].transpose(1, 0, 2))

    def _worth(self, instances: Instances, pairs: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely a pair is to interact, or a lone subject's size."""
        if not len(pairs):
            return np.zeros(0)
        alone = pairs[:, 1] == NO_OBJECT
        sides = np.sqrt((instances.boxes[:, 2:] - instances.boxes[:, :2]).prod(axis=1))[pairs[:, 0]]
        image = PairedImage(shape, instances.boxes, instances.labels, instances.scores, pairs, {})
        likely = self.interacts(image) * instances.scores[pairs[:, 1]]
        return instances.scores[pairs[:, 0]] * np.where(alone, sides / sides.max(), likely)


def _nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (P,) share of each pair's union box that the two boxes fill."""
    low, high = np.minimum(first[:, :2], second[:, :2]), np.maximum(first[:, 2:], second[:, 2:])
    union = np.concatenate([low, high], axis=1)
    return np.minimum(aligned_iou(first, union) + aligned_iou(second, union), 1)
