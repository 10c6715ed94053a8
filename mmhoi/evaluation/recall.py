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
_MAX_RANK = 10  # A verb that ranks lower within its pair counts at no cutoff.
_BLOCK = 4096  # Pairs sorted at a time, to bound the memory.
_SAME_CLASS_BONUS = 1e-6


class ScoredPairs(NamedTuple):
    """P merged true pairs, and V verbs.

    Attributes:
        scores: (P, V); -inf is no prediction.
        true: (P, V) the triplets that count.
        ignored: (P, V) true labels that a split holds out.
        objects: (P,) object classes, or ``NO_OBJECT``.
    """

    scores: np.ndarray
    true: np.ndarray
    ignored: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, truth: Annotations, pairs: MergedPairs, scores: np.ndarray) -> "ScoredPairs":
        """Combine the (P, V) scores of the merged pairs with their labels."""
        if np.isnan(scores).any():
            raise InputError("the scores hold NaN")
        scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False)
        scores = _pad_columns(scores, len(truth.vocabulary.verbs), -np.inf)
        true, ignored = np.zeros((2, *scores.shape), bool)
        true[pairs.pair_of[~truth.ignored], truth.verbs[~truth.ignored]] = True
        ignored[pairs.pair_of[truth.ignored], truth.verbs[truth.ignored]] = True
        objects = np.empty(len(pairs), np.int64)
        objects[pairs.pair_of] = truth.object_labels
        return cls(scores, true, ignored, objects)

    @classmethod
    def join(cls, parts: Sequence["ScoredPairs"]) -> "ScoredPairs":
        """Concatenate the pairs of several parts."""
        verbs = max(part.scores.shape[1] for part in parts)
        return cls(
            scores=np.vstack([_pad_columns(part.scores, verbs, -np.inf) for part in parts]),
            true=np.vstack([_pad_columns(part.true, verbs, False) for part in parts]),
            ignored=np.vstack([_pad_columns(part.ignored, verbs, False) for part in parts]),
            objects=np.concatenate([part.objects for part in parts]),
        )


def _pad_columns(table: np.ndarray, columns: int, fill: float) -> np.ndarray:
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
    scores, true, ignored, _ = ScoredPairs.of(truth, pairs, scores)
    totals = true.sum(axis=0)
    verbs = np.flatnonzero(totals)
    if not len(verbs):
        return {}
    unfiltered = _hits_per_verb(scores, true, pairs.starts)
    filtered = unfiltered
    if ignored.any():
        filtered = _hits_per_verb(np.where(ignored & ~true, -np.inf, scores), true, pairs.starts)
    result = {}
    for (task, k), hits in unfiltered.items():
        verb_recalls = 100 * hits[verbs] / totals[verbs]
        result[f"{task}/R@{k}"] = float(100 * hits.sum() / totals.sum())
        result[f"{task}/mR@{k}"] = float(verb_recalls.mean())
        result[f"{task}/filtered_R@{k}"] = float(100 * filtered[task, k].sum() / totals.sum())
        if per_verb:
            names = (f"{task}/R@{k}/{truth.vocabulary.verbs[verb]}" for verb in verbs)
            result.update(zip(names, verb_recalls.tolist(), strict=True))
    return result


def _hits_per_verb(
    scores: np.ndarray, true: np.ndarray, starts: np.ndarray
) -> dict[tuple[str, int], np.ndarray]:
    """Return the (V,) recalled triplets of each task and cutoff. Ties count against the truth."""
    # The top verbs of each pair.
    blocks = (slice(begin, begin + _BLOCK) for begin in range(0, len(scores), _BLOCK))
    verbs = np.vstack(
        [np.lexsort((true[block], -scores[block]))[:, :_MAX_RANK].copy() for block in blocks]
    )
    top_scores = np.take_along_axis(scores, verbs, axis=1).ravel()
    top_true = np.take_along_axis(true, verbs, axis=1).ravel()
    # PredCls ranks them within their pair, and PredDet within their image.
    images = np.repeat(np.arange(len(starts) - 1), np.diff(starts) * verbs.shape[1])
    rank_in_image = np.empty(verbs.size, np.int64)
    rank_in_image[np.lexsort((top_true, -top_scores, images))] = rank_in_group(images)
    ranks = {"predcls": np.arange(verbs.size) % verbs.shape[1], "preddet": rank_in_image}
    is_hit = top_true & (top_scores > -np.inf)
    return {
        (task, k): np.bincount(verbs.ravel()[is_hit & (ranks[task] < k)], minlength=true.shape[1])
        for task, cutoffs in CUTOFFS.items()
        for k in cutoffs
    }


def scores_of_pairs(
    truth: Annotations, pairs: MergedPairs, detections: AlignedPredictions
) -> np.ndarray:
    """Give each true pair the (P, V) scores of the predicted pair that overlaps it best.

    Classes only break ties. A pair that nothing overlaps with an IoU of 0.5 gets -inf.
    """
    scores = np.full((len(pairs), len(detections.vocabulary.verbs)), -np.inf)
    first_members = np.unique(pairs.pair_of, return_index=True)[1]
    # Each predicted pair is compared once, however many verbs it has.
    keys = detections.subjects * len(detections.labels) + detections.objects + 1
    distinct_keys, first_rows = np.unique(keys, return_index=True)
    overlap = pair_overlap(detections, truth)
    images = truth.interaction_images[first_members]
    matched_pairs = [np.empty(0, np.int64)]
    matched_keys = [np.empty(0, np.int64)]
    best_quality = np.zeros(len(pairs))
    for pair, candidate in inner_join(images, detections.images[first_rows]):
        rows = first_rows[candidate]
        true_rows = first_members[pair]
        overlaps = overlap(rows, true_rows)
        same_object = detections.object_labels[rows] == truth.object_labels[true_rows]
        subject_labels = detections.labels[detections.subjects[rows]]
        same_subject = subject_labels == truth.labels[truth.subjects[true_rows]]
        bonus = _SAME_CLASS_BONUS * (same_object.astype(int) + same_subject)
        quality = np.where(overlaps >= MIN_OVERLAP, overlaps + bonus, -1)
        np.maximum.at(best_quality, pair, quality)
        is_best = quality == best_quality[pair]
        matched_pairs.append(pair[is_best])
        matched_keys.append(distinct_keys[candidate[is_best]])
    pair_of_match = np.concatenate(matched_pairs)
    for matches, rows in inner_join(np.concatenate(matched_keys), keys):
        cells = (pair_of_match[matches], detections.verbs[rows])
        np.maximum.at(scores, cells, detections.scores[rows])
    return scores
