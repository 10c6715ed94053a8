"""Closer looks at a ranking: each verb's best threshold, and the kinds of error."""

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
    ranking, found, points = evaluation.ranking, evaluation.found, {}
    if ranking is None:
        return {}
    positives = list(true_pairs_of_verbs(evaluation).values())
    verbs, scores = found.verbs[ranking.rows], found.scores[ranking.rows]
    for verb in np.unique(verbs[ranking.hits]):
        members = verbs == verb
        # A threshold cannot part equal scores, so they form one step.
        falling, steps = np.unique(-scores[members], return_inverse=True)
        hits, kept = np.bincount(steps, ranking.hits[members]).cumsum(), np.bincount(steps).cumsum()
        f1 = 2 * hits / (kept + positives[verb])
        best = f1.argmax()
        shares = hits[best] / kept[best], hits[best] / positives[verb], f1[best]
        precision, recall, best_f1 = (100 * float(share) for share in shares)
        points[found.vocabulary.verbs[verb]] = OperatingPoint(
            precision, recall, best_f1, -float(falling[best])
        )
    return points


def true_pairs_of_verbs(evaluation: Evaluation) -> dict[str, int]:
    """Return how many true pairs stand behind each of `best_thresholds`."""
    if evaluation.ranking is None:
        return {}
    totals = np.bincount(evaluation.class_verbs, evaluation.ranking.positives).astype(int)
    return dict(zip(evaluation.found.vocabulary.verbs, totals.tolist(), strict=False))


def count_errors(result: HicoResult) -> dict[str, int]:
    """Sort each class's N best detections, N being its true pairs, by what became of them.

    The tail of low scores is left out: it would outnumber everything else, and costs little AP.
    """
    ranking, truth = result.ranking, result.truth
    depths = np.minimum(ranking.positives, np.diff(ranking.starts))
    places = expand_ranges(ranking.starts[:-1], depths)[1]
    hit, top = ranking.hits[places], result.found.select(ranking.rows[places])
    matched = result.matches[ranking.rows[places]] != NO_MATCH
    placed = match_pairs(top, top.object_labels, truth, truth.object_labels) != NO_MATCH
    kinds = {
        "correct": hit,
        "duplicate": matched & ~hit,
        "wrong verb": placed & ~matched,
        "wrong box": ~placed,
    }
    return {kind: int(np.count_nonzero(mask)) for kind, mask in kinds.items()}
