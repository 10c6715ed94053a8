"""Detections ranked within their classes, and the average precision of such a ranking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mmhoi.evaluation.matching import NO_MATCH
from mmhoi.structures.groups import rank_in_group, starts_of

# MATLAB's 0:0.1:1, whose fourth point is a little above 3/10.
MATLAB_GRID = np.array([3 * 0.1 if k == 3 else k / 10 for k in range(11)])
# Its seventh and eighth points are also a little high, which costs QPIC's evaluator some AP.
ARANGE_GRID = np.arange(0, 1.1, 0.1)


@dataclass(frozen=True, eq=False)
class Ranking:
    """R detections of C classes, by class and then by falling score.

    Attributes:
        rows: (R,) indices of the detections.
        starts: (C + 1,) bounds of each class.
        hits: (R,) True where a detection is the first to match its true pair.
        positives: (C,) true pairs.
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
        """Return (C,) means of the best precision from each recall of ``grid`` on."""
        classes, recall, precision = self._at_hits()
        best = np.zeros((len(self.positives), len(grid)))
        np.maximum.at(best, (classes, np.searchsorted(grid, recall, side="right") - 1), precision)
        return self._known(np.maximum.accumulate(best[:, ::-1], axis=1).mean(axis=1))

    def area_ap(self) -> np.ndarray:
        """Return the (C,) areas under the precision envelope."""
        classes, _, precision = self._at_hits()
        bounds = pairwise(np.searchsorted(classes, np.arange(len(self.starts))))
        sums = [np.maximum.accumulate(precision[begin:end][::-1]).sum() for begin, end in bounds]
        return self._known(np.array(sums) / np.maximum(self.positives, 1))

    def _at_hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return class, recall and precision at the hits, where alone precision can peak."""
        places = np.flatnonzero(self.hits)
        classes = np.searchsorted(self.starts, places, side="right") - 1
        found = rank_in_group(classes) + 1
        return classes, found / self.positives[classes], found / (places - self.starts[classes] + 1)

    def _known(self, precisions: np.ndarray) -> np.ndarray:
        """A class with no true pair has no AP."""
        return np.where(self.positives > 0, precisions, np.nan)


def rank(
    classes: np.ndarray,
    scores: np.ndarray,
    matches: np.ndarray,
    true_classes: np.ndarray,
    ignored: np.ndarray,
    class_count: int,
) -> Ranking:
    """Rank D detections against T true pairs. Equal scores keep their order.

    Args:
        classes: (D,) class indices; -1 leaves a detection out.
        matches: (D,) the true pair of each, or ``NO_MATCH``.
        ignored: (T,) True for a pair that is no positive, and whose detections are left out.
    """
    if ignored.any():
        classes = np.where(np.append(ignored, False)[matches], -1, classes)
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    groups = (classes + 1).astype(np.min_scalar_type(class_count))
    bounds = starts_of(np.bincount(groups, minlength=class_count + 1))
    rows, starts = np.argsort(groups, kind="stable")[bounds[1] :], bounds[1:] - bounds[1]
    for begin, end in pairwise(np.unique(starts).tolist()):
        members = rows[begin:end]
        members[:] = members[_falling_order(scores[members])]
    places = np.flatnonzero((matches != NO_MATCH)[rows])
    first = np.full(len(true_classes), len(rows))
    np.minimum.at(first, matches[rows[places]], places)
    hits = np.zeros(len(rows), bool)
    hits[first[first < len(rows)]] = True
    return Ranking(rows, starts, hits, np.bincount(true_classes[~ignored], minlength=class_count))


def _falling_order(scores: np.ndarray) -> np.ndarray:
    """Return the stable order. The unstable sort is much faster, and the same without ties."""
    order = np.argsort(-scores)
    ranked = scores[order]
    return np.argsort(-scores, kind="stable") if (ranked[1:] == ranked[:-1]).any() else order


def percent_means(values: np.ndarray, groups: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the mean of ``values`` under each mask. NaNs and empty groups are left out."""
    members = {name: values[mask & ~np.isnan(values)] for name, mask in groups.items()}
    return {name: 100 * float(found.mean()) for name, found in members.items() if len(found)}
