"""PredCls and PredDet recall (ADG paper, 3.3 and Appendix B), on the true pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.evaluation.matching import MIN_OVERLAP, pair_overlap
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import inner_join, rank_in_group
from mmhoi.structures.merging import MergedPairs

CUTOFFS = {"predcls": (1, 5), "preddet": (5, 10)}
_DEPTH = 10  # No verb further down its pair's list can count.
_BLOCK = 4096  # Pairs sorted at a time, to bound the memory.
_SAME_CLASS_BONUS = 1e-6


class ScoredPairs(NamedTuple):
    """P merged true pairs, and V verbs.

    Attributes:
        scores: (P, V); -inf is no prediction.
        true: (P, V) the triplets that count.
        aside: (P, V) true labels that a split has set aside.
        objects: (P,) object classes, or ``NO_OBJECT``.
    """

    scores: np.ndarray
    true: np.ndarray
    aside: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, truth: Annotations, pairs: MergedPairs, scores: np.ndarray) -> "ScoredPairs":
        """Lay the truth beside the (P, V) scores of its pairs."""
        if np.isnan(scores).any():
            raise InputError("the scores hold NaN")
        scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False)
        scores = _widened(scores, len(truth.vocabulary.verbs), -np.inf)
        true, aside = np.zeros((2, *scores.shape), bool)
        true[pairs.pair_of[~truth.ignored], truth.verbs[~truth.ignored]] = True
        aside[pairs.pair_of[truth.ignored], truth.verbs[truth.ignored]] = True
        objects = np.empty(len(pairs), np.int64)
        objects[pairs.pair_of] = truth.object_labels
        return cls(scores, true, aside, objects)

    @classmethod
    def join(cls, parts: Sequence["ScoredPairs"]) -> "ScoredPairs":
        """Lay several parts' pairs end to end."""
        verbs = max(part.scores.shape[1] for part in parts)
        return cls(
            scores=np.vstack([_widened(part.scores, verbs, -np.inf) for part in parts]),
            true=np.vstack([_widened(part.true, verbs, False) for part in parts]),
            aside=np.vstack([_widened(part.aside, verbs, False) for part in parts]),
            objects=np.concatenate([part.objects for part in parts]),
        )


def _widened(table: np.ndarray, columns: int, fill: float) -> np.ndarray:
    missing = columns - table.shape[1]
    return np.pad(table, ((0, 0), (0, missing)), constant_values=fill) if missing > 0 else table


def recall_of_scores(
    truth: Annotations, pairs: MergedPairs, scores: np.ndarray, per_verb: bool = False
) -> dict[str, float]:
    """Return the recalls in percent, or nothing if no triplet counts.

    Args:
        scores: (P, V) for each merged pair and verb of the truth. -inf is no prediction.
        per_verb: Add a key such as ``predcls/R@1/ride`` for each verb that has triplets.
    """
    scores, true, aside, _ = ScoredPairs.of(truth, pairs, scores)
    totals = true.sum(axis=0)
    verbs, result = np.flatnonzero(totals), {}
    if not len(verbs):
        return {}
    plain = _hits_per_verb(scores, true, pairs.starts)
    filtered = plain
    if aside.any():
        filtered = _hits_per_verb(np.where(aside & ~true, -np.inf, scores), true, pairs.starts)
    for (task, k), hits in plain.items():
        shares = 100 * hits[verbs] / totals[verbs]
        result[f"{task}/R@{k}"] = float(100 * hits.sum() / totals.sum())
        result[f"{task}/mR@{k}"] = float(shares.mean())
        result[f"{task}/filtered_R@{k}"] = float(100 * filtered[task, k].sum() / totals.sum())
        if per_verb:
            names = (f"{task}/R@{k}/{truth.vocabulary.verbs[verb]}" for verb in verbs)
            result.update(zip(names, shares.tolist(), strict=True))
    return result


def _hits_per_verb(
    scores: np.ndarray, true: np.ndarray, starts: np.ndarray
) -> dict[tuple[str, int], np.ndarray]:
    """Return the (V,) recalled triplets of each task and cutoff. False entries win all ties."""
    blocks = (slice(begin, begin + _BLOCK) for begin in range(0, len(scores), _BLOCK))
    verbs = np.vstack([np.lexsort((true[b], -scores[b]))[:, :_DEPTH].copy() for b in blocks])
    top_scores, top_true = (np.take_along_axis(a, verbs, axis=1).ravel() for a in (scores, true))
    images = np.repeat(np.arange(len(starts) - 1), np.diff(starts) * verbs.shape[1])
    in_image = np.empty(verbs.size, np.int64)
    in_image[np.lexsort((top_true, -top_scores, images))] = rank_in_group(images)
    ranks = {"predcls": np.arange(verbs.size) % verbs.shape[1], "preddet": in_image}
    counts = top_true & (top_scores > -np.inf)
    return {
        (task, k): np.bincount(verbs.ravel()[counts & (ranks[task] < k)], minlength=true.shape[1])
        for task, cutoffs in CUTOFFS.items()
        for k in cutoffs
    }


def scores_of_pairs(
    truth: Annotations, pairs: MergedPairs, found: AlignedPredictions
) -> np.ndarray:
    """Give each true pair the (P, V) scores of the predicted pair that overlaps it best.

    Classes only settle a tie. A pair that nothing overlaps by 0.5 gets -inf.
    """
    scores = np.full((len(pairs), len(found.vocabulary.verbs)), -np.inf)
    first_members = np.unique(pairs.pair_of, return_index=True)[1]
    # Each predicted pair is compared once, however many verbs it has.
    keys = found.subjects * len(found.labels) + found.objects + 1
    distinct, examples = np.unique(keys, return_index=True)
    overlap = pair_overlap(found, truth)
    images = truth.interaction_images[first_members]
    takers, givers = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    best = np.zeros(len(pairs))
    for pair, candidate in inner_join(images, found.images[examples]):
        rows, true_rows = examples[candidate], first_members[pair]
        overlaps = overlap(rows, true_rows)
        alike = (found.object_labels[rows] == truth.object_labels[true_rows]).astype(int)
        alike += found.labels[found.subjects[rows]] == truth.labels[truth.subjects[true_rows]]
        merit = np.where(overlaps >= MIN_OVERLAP, overlaps + _SAME_CLASS_BONUS * alike, -1)
        np.maximum.at(best, pair, merit)
        takers.append(pair[merit == best[pair]])
        givers.append(distinct[candidate[merit == best[pair]]])
    taker = np.concatenate(takers)
    for links, rows in inner_join(np.concatenate(givers), keys):
        np.maximum.at(scores, (taker[links], found.verbs[rows]), found.scores[rows])
    return scores
