"""The trade-off between seen and unseen recall, as a bias for unseen combinations varies.

Adding one constant to the logits of all unseen combinations trades one recall for the other
(calibrated stacking; Chao et al., 2016). So two models are compared by their whole curves, and by
the unseen classes' AP, which no constant changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.recall import ScoredPairs
from mmhoi.structures.vocabulary import Vocabulary

COSTS = (1, 2, 5, 10)  # The drops in seen recall, in points, at which unseen recall is reported.
COST_GRID = np.linspace(0, 100, 401)
_MIN_ODDS = 1e-45  # Scores of exactly 0 and 1 get finite logits.


class Point(NamedTuple):
    """PredCls R@1 in percent, with ``bias`` added."""

    bias: float
    seen: float
    unseen: float


@dataclass(frozen=True, eq=False)
class Curve:
    """Every pair of recalls that some bias gives, as (K,) arrays in order of increasing bias."""

    bias: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray

    def area(self) -> float:
        """Return the area under the curve, in percent of the whole square."""
        seen = np.append(self.seen, 0)
        unseen = np.append(self.unseen, self.unseen[-1])
        return float(-np.diff(seen) @ (unseen[1:] + unseen[:-1]) / 200)

    def unseen_at(self, seen: np.ndarray) -> np.ndarray:
        """Return the best unseen recall with at least this seen recall; 0 where there is none."""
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
    """The metrics, in percent, and the curve if both seen and unseen triplets occur."""

    summary: dict[str, float]
    curve: Curve | None


def trade_off(vocabulary: Vocabulary, parts: Sequence[ScoredPairs]) -> TradeOff:
    """Evaluate the pairs of all ``parts`` together. With no unseen triplet the result is empty.

    Args:
        vocabulary: Its training counts tell seen from unseen. Its class indices must be valid in
            every part.
    """
    trained = vocabulary.table(vocabulary.train_counts or 0, 0).T > 0
    if not trained.any():
        return TradeOff({}, None)
    pairs = ScoredPairs.join(parts)
    seen = _seen_mask(trained, pairs)
    seen_total = np.count_nonzero(pairs.true & seen)
    unseen_total = np.count_nonzero(pairs.true & ~seen)
    if not unseen_total:
        return TradeOff({}, None)
    summary = {"unseen/mAP": _unseen_map(pairs, seen)}
    if not seen_total:
        return TradeOff(summary, None)
    lost, won = _flip_biases(pairs, seen)
    flips = np.unique(np.concatenate([lost, won]))
    flips = flips[np.isfinite(flips)]
    # The first entry is the unbiased scores. Each other lies between two flips.
    biases = np.concatenate([[0], flips[:1] - 1, (flips[1:] + flips[:-1]) / 2, flips[-1:] + 1])
    seen_recall = 100 * (len(lost) - np.searchsorted(lost, biases, side="right")) / seen_total
    unseen_recall = 100 * np.searchsorted(won, biases) / unseen_total
    points = slice(1 if len(flips) else 0, None)
    curve = Curve(biases[points], seen_recall[points], unseen_recall[points])
    summary |= {"seen/R@1": float(seen_recall[0]), "unseen/R@1": float(unseen_recall[0])}
    summary |= {"seen/best_R@1": float(curve.seen[0]), "unseen/best_R@1": float(curve.unseen[-1])}
    summary |= {f"unseen/R@1_for_{cost}": curve.at_cost(cost).unseen for cost in COSTS}
    return TradeOff(summary | {"unseen/area": curve.area()}, curve)


def _seen_mask(trained: np.ndarray, pairs: ScoredPairs) -> np.ndarray:
    """Look up (P, V) flags in the (objects + 1, verbs) table. Classes beyond it are unseen."""
    table = np.pad(trained, ((0, 0), (0, pairs.scores.shape[1] - trained.shape[1])))
    listed = pairs.objects < len(trained) - 1
    return table[np.where(listed, pairs.objects, 0)] & listed[:, None]


def _flip_biases(pairs: ScoredPairs, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, sorted, the biases at which seen triplets are lost, and unseen ones are won.

    A pair's top verb is its best seen verb up to some bias, and its best unseen verb beyond.
    """
    is_negative = (pairs.scores < 0) & (pairs.scores > -np.inf)
    are_probabilities = not ((pairs.scores > 1) | is_negative).any()

    def top_verb(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logit of each pair's best verb in a mask, and whether it is a true one."""
        best_true = pairs.scores.max(axis=1, where=among & pairs.true, initial=-np.inf)
        best_false = pairs.scores.max(axis=1, where=among & ~pairs.true, initial=-np.inf)
        best = np.maximum(best_true, best_false)
        is_correct = best_true > best_false  # Ties count against the truth.
        return _logit(best) if are_probabilities else best, is_correct

    seen_logits, seen_correct = top_verb(seen)
    unseen_logits, unseen_correct = top_verb(~seen)
    lost = np.sort(seen_logits[seen_correct] - unseen_logits[seen_correct])
    won = np.sort(seen_logits[unseen_correct] - unseen_logits[unseen_correct])
    return lost, won


def _logit(scores: np.ndarray) -> np.ndarray:
    odds = np.maximum(scores, _MIN_ODDS) / np.clip(1 - scores, _MIN_ODDS, 1)
    return np.where(scores > -np.inf, np.log(odds), -np.inf)


def _unseen_map(pairs: ScoredPairs, seen: np.ndarray) -> float:
    """Return the unseen classes' mAP. Each is ranked among the pairs that have its object."""
    rows, verbs = np.nonzero(pairs.true & ~seen)
    precisions = []
    for obj, verb in np.unique(np.column_stack([pairs.objects[rows], verbs]), axis=0):
        ranked = (pairs.objects == obj) & (pairs.true[:, verb] | ~pairs.ignored[:, verb])
        precisions.append(_average_precision(pairs.scores[ranked, verb], pairs.true[ranked, verb]))
    return 100 * float(np.mean(precisions))


def _average_precision(scores: np.ndarray, true: np.ndarray) -> float:
    """Return the mean precision at the true rows. Equal scores count as one step."""
    negated_scores, steps = np.unique(-scores, return_inverse=True)
    hits = np.bincount(steps, true) * (negated_scores < np.inf)
    precisions = hits.cumsum() / np.bincount(steps).cumsum()
    return float(hits @ precisions / true.sum())
