"""How much a difference in AP owes to the choice of test images: a paired bootstrap."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.average_precision import Ranking
from mmhoi.evaluation.hico import HicoResult, class_groups, mean_aps

DRAWS = 400
Z_95 = 1.96
LEAST_IMAGES = 5  # With fewer, the draws hardly differ, and an interval would look too sure.


class Difference(NamedTuple):
    """One model's percentage less another's, with the half-width of its 95% interval or NaN."""

    mean: float
    margin: float

    @classmethod
    def of(cls, mean: float, drawn: np.ndarray, images: int) -> "Difference":
        """Take the interval from the (B,) differences in the draws, of which some may be NaN.

        Args:
            images: How many images have the true pairs that the figure rests on.
        """
        has_interval = images >= LEAST_IMAGES
        return cls(mean, Z_95 * float(np.nanstd(drawn)) if has_interval else np.nan)

    @property
    def low(self) -> float:
        return max(self.mean - self.margin, -100)

    @property
    def high(self) -> float:
        return min(self.mean + self.margin, 100)

    @property
    def has_interval(self) -> bool:
        """False also where every draw gave the same."""
        return self.margin > 0

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of zero, and else 0."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.margin else 0


class Drawn(NamedTuple):
    """A model's figures in each of B draws of the test images, in percent.

    Attributes:
        summary: (B,) for each key of `HicoResult.summary`.
        aps: (C, B) in the default mode.
    """

    summary: dict[str, np.ndarray]
    aps: np.ndarray

    @classmethod
    def of(cls, result: HicoResult, zero_shot: str | None) -> "Drawn":
        """Score the draws. Every model gets the same ones."""
        draws = draw_images(len(result.truth))
        default = drawn_aps(result, result.ranking, draws)
        ranking = result.known_ranking
        known = drawn_aps(result, ranking, draws).T if ranking else [None] * DRAWS
        groups = class_groups(result.truth.vocabulary, zero_shot)
        means = [mean_aps(*modes, groups) for modes in zip(default.T, known, strict=True)]
        keys = result.summary(zero_shot)
        return cls(
            {k: np.array([one.get(k, np.nan) for one in means]) for k in keys}, 100 * default
        )


def draw_images(count: int) -> np.ndarray:
    """Return how often each image is in each draw, (I, B)."""
    drawn = np.random.default_rng(0).integers(count, size=(DRAWS, count))
    return np.array([np.bincount(one, minlength=count) for one in drawn], np.float32).T.copy()


def drawn_aps(result: HicoResult, ranking: Ranking, draws: np.ndarray) -> np.ndarray:
    """Return each class's AP in each draw, (C, B); NaN where the draw has no true pair of it."""
    from scipy.sparse import csr_array  # A slow import that one model's report does not need.

    truth = result.truth
    cells = truth.classes[~truth.ignored], truth.interaction_images[~truth.ignored]
    shape = len(ranking.positives), len(draws)
    positives = csr_array((np.ones(len(cells[0])), cells), shape) @ draws
    images = result.detections.images[ranking.rows]
    aps = np.zeros(positives.shape)
    for number, (begin, end) in enumerate(pairwise(ranking.starts.tolist())):
        hits = np.flatnonzero(ranking.hits[begin:end])
        if not len(hits):
            continue
        # Precision peaks only at hits, so the detections from one to the next are counted at once.
        own = images[begin : begin + hits[-1] + 1]
        parts = np.ones(len(own), np.float32), own, np.append(0, hits + 1)
        detections = (csr_array(parts, (len(hits), len(draws))) @ draws).cumsum(axis=0)
        found = draws[own[hits]].cumsum(axis=0)
        precision = found / detections.clip(1)
        recall = found / positives[number].clip(1)
        best = [(precision * (recall >= point)).max(axis=0) for point in result.grid]
        aps[number] = np.mean(best, axis=0)
    return np.where(positives > 0, aps, np.nan)
