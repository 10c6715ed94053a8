"""Seen against unseen recall, as a bias for the never-trained combinations varies.

One constant, added to the logits of all such combinations, trades one recall for the other
(calibrated stacking; Chao et al., 2016). So two models are compared by their whole curves, and by
the unseen classes' AP, which no constant moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.recall import ScoredPairs
from mmhoi.structures.vocabulary import Vocabulary

COSTS = (1, 2, 5, 10)  # Points of seen recall given up, at which the curve is read off.
COST_GRID = np.linspace(0, 100, 401)
_LEAST_ODDS = 1e-45  # Scores of exactly 0 and 1 get finite logits.


class Point(NamedTuple):
    """PredCls R@1 in percent, with ``bias`` added."""

    bias: float
    seen: float
    unseen: float


@dataclass(frozen=True, eq=False)
class Curve:
    """Every pair of recalls that some bias gives, as (K,) arrays by rising bias."""

    bias: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray

    def area(self) -> float:
        """Return the area under the curve, in percent of the whole square."""
        seen, unseen = np.append(self.seen, 0), np.append(self.unseen, self.unseen[-1])
        return float(-np.diff(seen) @ (unseen[1:] + unseen[:-1]) / 200)

    def unseen_at(self, seen: np.ndarray) -> np.ndarray:
        """Return the best unseen recall that leaves so much seen recall; 0 where none does."""
        return np.append(0, self.unseen)[np.searchsorted(-self.seen, -seen, side="right")]

    def at_cost(self, cost: float) -> Point:
        """Return the best point whose seen recall is at most ``cost`` below the highest."""
        best = np.searchsorted(self.unseen, self.unseen_at(self.seen[:1] - cost)[0])
        return Point(*(float(column[best]) for column in (self.bias, self.seen, self.unseen)))

    def sampled(self) -> list[list[float]]:
        """Return the seen and the unseen recall at each cost of ``COST_GRID``."""
        seen = np.maximum(self.seen[0] - COST_GRID, 0)
        return [seen.round(3).tolist(), self.unseen_at(seen).round(3).tolist()]

    def to_csv(self) -> str:
        """Return every point, under the header ``bias,seen,unseen``."""
        rows = zip(self.bias, self.seen, self.unseen, strict=True)
        return "bias,seen,unseen\n" + "".join(f"{b:.7g},{s:.4f},{u:.4f}\n" for b, s, u in rows)


class TradeOff(NamedTuple):
    """The figures, in percent, and the curve if both kinds of triplet occur."""

    summary: dict[str, float]
    curve: Curve | None


def trade_off(vocabulary: Vocabulary, parts: Sequence[ScoredPairs]) -> TradeOff:
    """Judge the pairs of all ``parts`` together. With no unseen triplet there are no figures.

    Args:
        vocabulary: Its training counts tell seen from unseen. The parts' classes begin as its own.
    """
    trained = vocabulary.table(vocabulary.train_counts or 0, 0).T > 0
    if not trained.any():
        return TradeOff({}, None)
    pairs = ScoredPairs.join(parts)
    seen = _trained_verbs(trained, pairs)
    seen_total, unseen_total = (np.count_nonzero(pairs.true & kind) for kind in (seen, ~seen))
    if not unseen_total:
        return TradeOff({}, None)
    summary = {"unseen/mAP": _unseen_map(pairs, seen)}
    if not seen_total:
        return TradeOff(summary, None)
    lost, won = _turning_biases(pairs, seen)
    turns = np.unique(np.concatenate([lost, won]))
    turns = turns[np.isfinite(turns)]
    # The first entry is the scores as they are; the others lie between the turns.
    biases = np.concatenate([[0], turns[:1] - 1, (turns[1:] + turns[:-1]) / 2, turns[-1:] + 1])
    seen_recall = 100 * (len(lost) - np.searchsorted(lost, biases, side="right")) / seen_total
    unseen_recall = 100 * np.searchsorted(won, biases) / unseen_total
    points = slice(1 if len(turns) else 0, None)
    curve = Curve(biases[points], seen_recall[points], unseen_recall[points])
    summary |= {"seen/R@1": float(seen_recall[0]), "unseen/R@1": float(unseen_recall[0])}
    summary |= {"seen/best_R@1": float(curve.seen[0]), "unseen/best_R@1": float(curve.unseen[-1])}
    summary |= {f"unseen/R@1_for_{cost}": curve.at_cost(cost).unseen for cost in COSTS}
    return TradeOff(summary | {"unseen/area": curve.area()}, curve)


def _trained_verbs(trained: np.ndarray, pairs: ScoredPairs) -> np.ndarray:
    """Spread the (objects + 1, verbs) table over (P, V). What it does not list is untrained."""
    table = np.pad(trained, ((0, 0), (0, pairs.scores.shape[1] - trained.shape[1])))
    listed = pairs.objects < len(trained) - 1
    return table[np.where(listed, pairs.objects, 0)] & listed[:, None]


def _turning_biases(pairs: ScoredPairs, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, sorted, the biases at which seen triplets are lost, and unseen ones are won.

    A pair's answer is its best seen verb up to some bias, and its best unseen verb from there on.
    """
    are_shares = not ((pairs.scores > 1) | ((pairs.scores < 0) & (pairs.scores > -np.inf))).any()
    logits, right = [], []
    for kind in (seen, ~seen):
        true, false = (
            pairs.scores.max(axis=1, where=kind & labels, initial=-np.inf)
            for labels in (pairs.true, ~pairs.true)
        )
        best = np.maximum(true, false)
        logits.append(_logit(best) if are_shares else best)
        right.append(true > false)  # Ties never favour the truth.
    lost, won = (np.sort(logits[0][rows] - logits[1][rows]) for rows in right)
    return lost, won


def _logit(scores: np.ndarray) -> np.ndarray:
    odds = np.maximum(scores, _LEAST_ODDS) / np.clip(1 - scores, _LEAST_ODDS, 1)
    return np.where(scores > -np.inf, np.log(odds), -np.inf)


def _unseen_map(pairs: ScoredPairs, seen: np.ndarray) -> float:
    """Rank each unseen class among the pairs that have its object."""
    rows, verbs = np.nonzero(pairs.true & ~seen)
    precisions = []
    for thing, verb in np.unique(np.column_stack([pairs.objects[rows], verbs]), axis=0):
        ranked = (pairs.objects == thing) & (pairs.true[:, verb] | ~pairs.aside[:, verb])
        precisions.append(_average_precision(pairs.scores[ranked, verb], pairs.true[ranked, verb]))
    return 100 * float(np.mean(precisions))


def _average_precision(scores: np.ndarray, true: np.ndarray) -> float:
    """Return the mean precision at the true rows. Equal scores count as one step."""
    falling, steps = np.unique(-scores, return_inverse=True)
    hits = np.bincount(steps, true) * (falling < np.inf)
    return float(hits @ (hits.cumsum() / np.bincount(steps).cumsum()) / true.sum())
