"""Views: a region's patches, pooled where one subject is, so that its neighbours do not count."""

from collections.abc import Callable, Sequence
from math import isqrt

import numpy as np

from mmhoi.perception.crops import Regions
from mmhoi.structures.instances import Instances

# The region less other subjects; then the upper and the lower half of the subject's box.
VIEWS = 3

# From one region's (T, D) patches and (M, T) weights from 0 to 1 to (M, D) embeddings.
PoolPatches = Callable[[np.ndarray, np.ndarray], np.ndarray]


def view_features(
    patches: np.ndarray,
    regions: Regions,
    instances: Instances,
    subjects: Sequence[int],
    pool: PoolPatches,
) -> dict[str, np.ndarray]:
    """Return the features of K regions with (K, T, D) patches, which show L pairs.

    They are ``view`` (L, `VIEWS`, D), and ``view_of_pair`` (N * N,): each pair's row of it, or -1.
    """
    channels = patches.shape[2]
    views = [np.zeros((0, VIEWS, channels), np.float16)]
    view_of_pair = np.full(regions.of_pair.shape, -1, np.int32)
    shown = np.argwhere(regions.of_pair >= 0)
    region_of = regions.of_pair[tuple(shown.T)]
    is_subject = np.isin(instances.labels, subjects)
    count = 0
    for index, region in enumerate(regions.boxes):
        pairs = shown[region_of == index]
        masks = _masks(region, instances.boxes, pairs, is_subject, isqrt(patches.shape[1]))
        # A subject's pairs share its halves, and often the rest too.
        distinct, rows = _distinct(masks.reshape(len(pairs) * VIEWS, -1))
        pooled = pool(patches[index], distinct)[rows]
        views.append(pooled.reshape(-1, VIEWS, channels).astype(np.float16))
        view_of_pair[tuple(pairs.T)] = count + np.arange(len(pairs))
        count += len(pairs)
    return {"view": np.concatenate(views), "view_of_pair": view_of_pair.ravel()}


def _distinct(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, and which of them each row is. As bytes they sort much faster."""
    as_bytes = masks.view(f"V{masks[0].nbytes}").ravel()
    _, first, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
    return masks[first], rows


def _masks(
    region: np.ndarray, boxes: np.ndarray, pairs: np.ndarray, is_subject: np.ndarray, side: int
) -> np.ndarray:
    """Return the (P, `VIEWS`, T) weight of each of a region's patches, for (P, 2) pairs."""
    covered = _coverage(region, boxes, side)
    present = np.flatnonzero(is_subject & covered.any(axis=1))
    is_other = (present[:, None] != pairs[:, None]).all(axis=2)
    others = (is_other[:, :, None] * covered[present]).max(axis=1, initial=0)
    context = np.maximum(covered[pairs].max(axis=1), 1 - others)
    upper, lower = boxes[pairs[:, 0]], boxes[pairs[:, 0]]
    upper[:, 3] = lower[:, 1] = (upper[:, 1] + upper[:, 3]) / 2
    halves = [_coverage(region, half, side) for half in (upper, lower)]
    return np.stack([context, *halves], axis=1, dtype=np.float32)


def _coverage(region: np.ndarray, boxes: np.ndarray, side: int) -> np.ndarray:
    """Return the (N, side * side) share of each of a region's patches that each box covers."""
    edges = np.linspace(region[:2], region[2:], side + 1)
    inside = np.minimum(edges[1:], boxes[:, None, 2:]) - np.maximum(edges[:-1], boxes[:, None, :2])
    across, down = np.moveaxis(inside.clip(0) / (edges[1] - edges[0]), 2, 0)
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1)
