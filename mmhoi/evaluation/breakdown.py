"""Error analysis of a ranking: each verb's best threshold, and counts of each error type."""

from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.hico import HicoResult
from mmhoi.evaluation.matching import NO_MATCH, match_pairs
from mmhoi.evaluation.scoring import Evaluation
from mmhoi.structures.groups import expand_ranges


class OperatingPoint(NamedTuple):
    """Percentages for the detections that score ``threshold`` or more."""

    precision: float
    recall: float
    f1: float
    threshold: float


def best_thresholds(evaluation: Evaluation) -> dict[str, OperatingPoint]:
    """Return the point of highest F1 for each verb that has a hit, over all its objects."""
    ranking = evaluation.ranking
    if ranking is None:
        return {}
    detections = evaluation.detections
    positives = list(true_pairs_of_verbs(evaluation).values())
    verbs = detections.verbs[ranking.rows]
    scores = detections.scores[ranking.rows]
    points = {}
    for verb in np.unique(verbs[ranking.hits]):
        members = verbs == verb
        # A threshold cannot separate equal scores, so they form one step.
        negated_scores, steps = np.unique(-scores[members], return_inverse=True)
        hits = np.bincount(steps, ranking.hits[members]).cumsum()
        kept = np.bincount(steps).cumsum()
        f1 = 2 * hits / (kept + positives[verb])
        best = f1.argmax()
        points[detections.vocabulary.verbs[verb]] = OperatingPoint(
            precision=100 * float(hits[best] / kept[best]),
            recall=100 * float(hits[best] / positives[verb]),
            f1=100 * float(f1[best]),
            threshold=-float(negated_scores[best]),
        )
    return points


def true_pairs_of_verbs(evaluation: Evaluation) -> dict[str, int]:
    """Return the number of true pairs of each verb."""
    if evaluation.ranking is None:
        return {}
    totals = np.bincount(evaluation.class_verbs, evaluation.ranking.positives).astype(int)
    return dict(zip(evaluation.detections.vocabulary.verbs, totals.tolist(), strict=False))


def count_errors(result: HicoResult) -> dict[str, int]:
    """Count the outcomes of each class's top N detections, where N is its number of true pairs.

    The low-scoring tail is left out: it would outnumber everything else, and costs little AP.
    """
    ranking = result.ranking
    truth = result.truth
    top_n = np.minimum(ranking.positives, np.diff(ranking.starts))
    _, positions = expand_ranges(ranking.starts[:-1], top_n)
    hit = ranking.hits[positions]
    top = result.detections.select(ranking.rows[positions])
    matched = result.matches[ranking.rows[positions]] != NO_MATCH
    localized = match_pairs(top, top.object_labels, truth, truth.object_labels) != NO_MATCH
    outcomes = {
        "correct": hit,
        "duplicate": matched & ~hit,
        "wrong verb": localized & ~matched,
        "wrong box": ~localized,
    }
    return {kind: int(np.count_nonzero(mask)) for kind, mask in outcomes.items()}
