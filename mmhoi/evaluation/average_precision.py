"""Detections ranked within their classes, and the average precision of such a ranking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mmhoi.evaluation.matching import NO_MATCH
from mmhoi.structures.groups import rank_in_group, starts_of

# MATLAB's 0:0.1:1, whose fourth point is a little above 3/10.
MATLAB_GRID = np.array([3 * 0.1 if k == 3 else k / 10 for k in range(11)])
# NumPy's, which QPIC uses. Its seventh and eighth points are a little high too, which lowers AP.
ARANGE_GRID = np.arange(0, 1.1, 0.1)


@dataclass(frozen=True, eq=False)
class Ranking:
    """R detections of C classes, sorted by class and then by descending score.

    Attributes:
        rows: (R,) indices of the detections.
        starts: (C + 1,) offsets of each class.
        hits: (R,) True where a detection is the first to match its true pair.
        positives: (C,) the number of true pairs.
    """

    rows: np.ndarray
    starts: np.ndarray
    hits: np.ndarray
    positives: np.ndarray

    def only(self, wanted: np.ndarray) -> "Ranking":
        """Keep the detections where (D,) ``wanted`` is True."""
        kept = np.flatnonzero(wanted[self.rows])
        starts = np.searchsorted(kept, self.starts)
        return Ranking(self.rows[kept], starts, self.hits[kept], self.positives)

    def eleven_point_ap(self, grid: np.ndarray = MATLAB_GRID) -> np.ndarray:
        """Return (C,) 11-point AP: the mean interpolated precision at the recalls of ``grid``."""
        classes, recall, precision = self._at_hits()
        best = np.zeros((len(self.positives), len(grid)))
        np.maximum.at(best, (classes, np.searchsorted(grid, recall, side="right") - 1), precision)
        interpolated = np.maximum.accumulate(best[:, ::-1], axis=1)
        return self._nan_without_positives(interpolated.mean(axis=1))

    def area_ap(self) -> np.ndarray:
        """Return (C,) all-point AP: the area under the interpolated precision-recall curve."""
        classes, _, precision = self._at_hits()
        bounds = pairwise(np.searchsorted(classes, np.arange(len(self.starts))))
        sums = [np.maximum.accumulate(precision[begin:end][::-1]).sum() for begin, end in bounds]
        return self._nan_without_positives(np.array(sums) / np.maximum(self.positives, 1))

    def _at_hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return class, recall and precision at the hits. Precision can peak only there."""
        positions = np.flatnonzero(self.hits)
        classes = np.searchsorted(self.starts, positions, side="right") - 1
        true_positives = rank_in_group(classes) + 1
        detections = positions - self.starts[classes] + 1
        return classes, true_positives / self.positives[classes], true_positives / detections

    def _nan_without_positives(self, precisions: np.ndarray) -> np.ndarray:
        """A class with no true pair has no AP."""
        return np.where(self.positives > 0, precisions, np.nan)


def rank(
    classes: np.ndarray,
    scores: np.ndarray,
    matches: np.ndarray,
    true_classes: np.ndarray,
    ignored: np.ndarray,
    num_classes: int,
) -> Ranking:
    """Rank D detections against T true pairs. Equal scores keep their order.

    Args:
        classes: (D,) class indices; -1 leaves a detection out.
        matches: (D,) the true pair of each, or ``NO_MATCH``.
        ignored: (T,) True for a pair that is not a positive, and whose detections are left out.
    """
    if ignored.any():
        classes = np.where(np.append(ignored, False)[matches], -1, classes)
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    groups = (classes + 1).astype(np.min_scalar_type(num_classes))
    bounds = starts_of(np.bincount(groups, minlength=num_classes + 1))
    # Group 0 holds the detections that are left out.
    rows = np.argsort(groups, kind="stable")[bounds[1] :]
    starts = bounds[1:] - bounds[1]
    for begin, end in pairwise(np.unique(starts).tolist()):
        members = rows[begin:end]
        members[:] = members[_descending_order(scores[members])]
    # Only the highest-ranked detection of a true pair is a hit.
    positions = np.flatnonzero((matches != NO_MATCH)[rows])
    first = np.full(len(true_classes), len(rows))
    np.minimum.at(first, matches[rows[positions]], positions)
    hits = np.zeros(len(rows), bool)
    hits[first[first < len(rows)]] = True
    return Ranking(rows, starts, hits, np.bincount(true_classes[~ignored], minlength=num_classes))


def _descending_order(scores: np.ndarray) -> np.ndarray:
    """Return the stable order. An unstable sort is much faster, and equal without ties."""
    order = np.argsort(-scores)
    ranked = scores[order]
    return np.argsort(-scores, kind="stable") if (ranked[1:] == ranked[:-1]).any() else order


def percent_means(values: np.ndarray, groups: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the mean of ``values`` under each mask. NaNs and empty groups are left out."""
    members = {name: values[mask & ~np.isnan(values)] for name, mask in groups.items()}
    return {name: 100 * float(group.mean()) for name, group in members.items() if len(group)}
