"""Which regions of an image are cropped for the encoder. This needs no PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from mmhoi.structures.boxes import aligned_iou, box_iou, box_sizes
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.joining import PairedImage
from mmhoi.structures.neighbourhoods import is_crowd, neighbourhoods
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

MARGIN = 0.12  # On each side, as a share of the pair's size.
MAX_ASPECT = 1.6  # The encoder squeezes a crop into a square.
# A pair may share a region that has this IoU with its own, and shows this much of each box.
SHARING_IOU = 0.6
MIN_VISIBLE = 0.8
MAX_JUDGED = 200  # Subjects of one image, where no limit on crops is set.
GPU_CROPS_AT_ONCE = 64


class CropLimits(NamedTuple):
    """What an encoder of crops may spend on one image.

    Attributes:
        max_crops: None spends what it takes to judge every subject.
        min_priority: A pair with a lower priority gets no region of its own.
        ranked_by_head: Take the priorities from the head, if it has a `PairRanker`.
    """

    max_crops: int | None
    min_priority: float
    ranked_by_head: bool = True


class PairRanker(Protocol):
    """Says how likely each pair is to interact, before any crop is embedded."""

    def rank(self, image: PairedImage) -> np.ndarray:
        """Return (P,) probabilities."""

    def fingerprint(self) -> str:
        """Return text that changes whenever the probabilities may."""


class Regions(NamedTuple):
    """K regions of one image with N instances. A subject without an object is paired with itself.

    Attributes:
        boxes: (K, 4) in whole pixels.
        pairs: (K, 2) the subject and object that each region was made for.
        of_pair: (N, N) the region that shows each subject and object, or -1.
    """

    boxes: np.ndarray
    pairs: np.ndarray
    of_pair: np.ndarray

    def showing(self, pairs: np.ndarray) -> "Regions":
        """Return only the regions that show some of the (P, 2) pairs, and only for those."""
        cells = tuple(pairs.T)
        used = np.setdiff1d(self.of_pair[cells], [-1])
        of_pair = np.full_like(self.of_pair, -1)
        shown = self.of_pair[cells] >= 0
        of_pair[cells] = np.where(shown, used.searchsorted(self.of_pair[cells]), -1)
        return Regions(self.boxes[used], self.pairs[used], of_pair)


@dataclass(frozen=True)
class CropSelection:
    """Chooses the regions for the combinations of a vocabulary, the likeliest pairs first.

    Attributes:
        ranker: Without one, pairs are ranked by how near their boxes are.
        falls_back_on_subject: Without a limit on crops, let an unlikely pair use its subject's
            region if the object reaches into that. The ranker knows little of what users type.
    """

    vocabulary: Vocabulary
    limits: CropLimits
    ranker: PairRanker | None = None
    falls_back_on_subject: bool = False

    def __call__(self, instances: Instances, shape: Sequence[int]) -> tuple[Regions, np.ndarray]:
        """Return an image's regions, and (N,) True for each subject that a limit left unjudged."""
        has_limit = self.limits.max_crops is not None
        pairs = Pairing(self.vocabulary, acts_alone=not has_limit)(instances.labels)
        priority = self._priorities(instances, pairs, shape)
        object_labels = np.append(instances.labels, NO_OBJECT)[pairs[:, 1]]
        is_wanted = np.isin(object_labels, self._wanted_objects())
        pairs = np.where(pairs == NO_OBJECT, pairs[:, :1], pairs)
        is_likely = priority >= self.limits.min_priority
        rows = np.argsort(-priority, kind="stable")
        if has_limit:
            rows = rows[is_wanted[rows]]
            needs_region = is_likely & is_wanted
        else:  # Regions are chosen for all pairs, so no score depends on what else is wanted.
            rows = _subjects_first(rows, pairs, instances.scores)
            needs_region = is_likely | (object_labels == NO_OBJECT)
        size = shape[1], shape[0]
        regions = choose_regions(
            instances.boxes, pairs[rows], needs_region[rows], size, self.limits.max_crops
        )
        if self.falls_back_on_subject and not has_limit:
            regions = _with_subjects_regions(regions, instances.boxes)
        is_missed = needs_region & (regions.of_pair[tuple(pairs.T)] < 0)
        unjudged = np.isin(np.arange(len(instances.boxes)), pairs[is_missed, 0])
        if not (has_limit or self.falls_back_on_subject):
            # A subject's region is not worth embedding for unlikely pairs alone.
            region_of = regions.of_pair[tuple(pairs.T)]
            is_alone = object_labels == NO_OBJECT
            is_wanted &= is_alone | np.isin(region_of, region_of[is_likely & is_wanted & ~is_alone])
        return regions.showing(pairs[is_wanted]), unjudged

    def fingerprint(self) -> str:
        """Return text that changes whenever the regions may."""
        ranker = self.ranker and self.ranker.fingerprint()
        return repr([self.limits, self._wanted_objects(), ranker, self.falls_back_on_subject])

    def _wanted_objects(self) -> list[int]:
        return sorted({obj for _, obj in self.vocabulary.combinations})

    def _priorities(
        self, instances: Instances, pairs: np.ndarray, shape: Sequence[int]
    ) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely a pair is to interact, or a lone subject's size."""
        if not len(pairs):
            return np.zeros(0)
        boxes = instances.boxes
        subjects, objects = pairs.T
        if self.ranker is None:
            interacts = _nearness(boxes[subjects], boxes[objects])
        else:
            interacts = _ranked(self.ranker, instances, pairs, shape)
        sizes = box_sizes(boxes)[subjects]
        priority = np.where(
            objects == NO_OBJECT, sizes / sizes.max(), interacts * instances.scores[objects]
        )
        return instances.scores[subjects] * priority


def _ranked(
    ranker: PairRanker, instances: Instances, pairs: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """Return (P,) how likely each pair is to interact. In a crowd, distant pairs get 0."""

    def rank(some: Instances, own_pairs: np.ndarray) -> np.ndarray:
        return ranker.rank(PairedImage(shape, some.boxes, some.labels, some.scores, own_pairs, {}))

    if not is_crowd(instances):
        return rank(instances, pairs)
    interacts = np.zeros(len(pairs), np.float32)
    for part in neighbourhoods(instances, pairs):
        is_own = part.is_own[part.pairs[:, 0], part.pairs[:, 1]]
        interacts[part.pair_rows[is_own]] = rank(part.of(instances), part.pairs)[is_own]
    return interacts


def choose_regions(
    boxes: np.ndarray,
    pairs: np.ndarray,
    needs_region: np.ndarray,
    size: tuple[int, int],
    max_regions: int | None,
) -> Regions:
    """Give the first pairs a region each, and let any pair share one that is much like its own.

    Args:
        boxes: (N, 4) instances.
        pairs: (P, 2) indices of ``boxes``, by falling priority.
        needs_region: (P,) False for a pair that may only share.
        size: The image's width and height.
    """
    pair_boxes = boxes[pairs]
    candidates = _regions_around(pair_boxes, size)
    best_fit = np.zeros(len(pairs))
    region_of = np.full(len(pairs), -1)
    chosen: list[int] = []
    for row in np.flatnonzero(needs_region).tolist():
        if len(chosen) == max_regions:
            break
        if region_of[row] >= 0:
            continue
        fit = _fit(candidates[row], candidates, pair_boxes)
        fit[row] = 1
        region_of[fit > best_fit] = len(chosen)
        best_fit = np.maximum(best_fit, fit)
        chosen.append(row)
    of_pair = np.full((len(boxes), len(boxes)), -1, np.int16)
    of_pair[pairs[:, 0], pairs[:, 1]] = region_of
    return Regions(candidates[chosen], pairs[chosen], of_pair)


def _subjects_first(rows: np.ndarray, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Put the rows of lone subjects first, and keep only those of the `MAX_JUDGED` surest."""
    is_alone = pairs[:, 0] == pairs[:, 1]
    subjects = pairs[is_alone, 0]
    judged = subjects[np.argsort(-scores[subjects], kind="stable")[:MAX_JUDGED]]
    rows = rows[np.isin(pairs[rows, 0], judged)]
    return rows[np.argsort(~is_alone[rows], kind="stable")]


def _with_subjects_regions(regions: Regions, boxes: np.ndarray) -> Regions:
    """Give each pair that has no region that of its subject, if the object reaches into it."""
    own = regions.of_pair.diagonal()
    reaches = box_iou(np.vstack([regions.boxes, np.zeros(4)])[own], boxes) > 0
    lacks = (regions.of_pair < 0) & reaches
    return regions._replace(of_pair=np.where(lacks, own[:, None], regions.of_pair))


def embed_in_chunks(
    image: np.ndarray,
    regions: np.ndarray,
    side: int,
    embed: Callable[[np.ndarray], np.ndarray],
    on_cpu: bool,
) -> np.ndarray:
    """Return the float16 embeddings of (K, 4) regions, from a function of `crop_pixels`."""
    # On a CPU a batch outgrows the cache, and in 16 bits it would change its crops' last digits.
    at_once = 1 if on_cpu else GPU_CROPS_AT_ONCE
    chunks = (regions[n : n + at_once] for n in range(0, len(regions), at_once))
    return np.concatenate([embed(crop_pixels(image, one, side)) for one in chunks], dtype="float16")


def no_embeddings(channels: int, as_patches: bool) -> np.ndarray:
    """Return the embeddings of an image without regions."""
    return np.zeros((0, 0, channels) if as_patches else (0, channels), np.float16)


def crop_pixels(image: np.ndarray, regions: np.ndarray, side: int) -> np.ndarray:
    """Return the (K, side, side, 3) RGB bytes of (K, 4) regions of a BGR image."""
    crops = (
        Image.fromarray(np.ascontiguousarray(image[y1:y2, x1:x2])) for x1, y1, x2, y2 in regions
    )
    squares = (crop.resize((side, side), Image.Resampling.BILINEAR) for crop in crops)
    return np.stack([np.asarray(square)[:, :, ::-1] for square in squares])


def _regions_around(pair_boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the (P, 4) regions around (P, 2, 4) pairs of boxes."""
    low = pair_boxes[:, :, :2].min(axis=1)
    high = pair_boxes[:, :, 2:].max(axis=1)
    sides = np.minimum((high - low) * (1 + 2 * MARGIN), size)
    sides = np.maximum(sides, sides[:, ::-1] / MAX_ASPECT).clip(1, size)
    corner = ((low + high - sides) / 2).clip(0, size - sides)
    far = np.minimum(np.ceil(corner + sides), size)
    return np.column_stack([np.floor(corner), far]).astype(np.int64)


def _fit(region: np.ndarray, candidates: np.ndarray, pair_boxes: np.ndarray) -> np.ndarray:
    """Return the (P,) IoU of a region with each pair's own, or 0 where it cannot stand for it."""
    iou = box_iou(candidates, region[None])[:, 0]
    inside = np.minimum(pair_boxes[..., 2:], region[2:]) - np.maximum(
        pair_boxes[..., :2], region[:2]
    )
    whole = (pair_boxes[..., 2:] - pair_boxes[..., :2]).prod(axis=2)
    shown = (inside.clip(0).prod(axis=2) >= MIN_VISIBLE * whole).all(axis=1)
    return iou * (shown & (iou >= SHARING_IOU))


def _nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (P,) share of each pair's union box that the two boxes fill."""
    low = np.minimum(first[:, :2], second[:, :2])
    high = np.maximum(first[:, 2:], second[:, 2:])
    union = np.concatenate([low, high], axis=1)
    return np.minimum(aligned_iou(first, union) + aligned_iou(second, union), 1)
