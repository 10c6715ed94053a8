"""Predictions in HICO-DET's verbs, scored against the roles of V-COCO photographs.

As in V-COCO, the object's class is not checked, and a person whom nobody annotated is not judged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# A role scores as the best of its verbs. Any other role is its first word.
VERBS_OF_ROLE = {
    **dict.fromkeys(("ski_instr", "surf_instr", "skateboard_instr", "snowboard_instr"), ("ride",)),
    "sit_instr": ("sit_on",),
    "look_obj": ("watch", "inspect"),
    "hit_instr": ("swing",),
    "eat_instr": ("hold",),
    "lay_instr": ("lie_on",),
    "talk_on_phone_instr": ("talk_on",),
    "cut_instr": ("cut_with",),
    "work_on_computer_instr": ("type_on",),
    "drink_instr": ("drink_with",),
}
MATCH_IOU = 0.5
LEAST_TRUE_PAIRS = 5  # For a role to count in the mean.
THRESHOLD = 0.3
MISS = -1


class Judged(NamedTuple):
    """Scored claims about one image.

    Attributes:
        roles: (K,) indices of the truth's verbs.
        scores: (K,).
        matches: (K,) the true interaction that each is, or ``MISS``.
        holders: (H,) for each confident claim to hold a truly held object: is it the holder's?
        held: The true ``hold_obj`` interactions that those claims find.
    """

    roles: np.ndarray
    scores: np.ndarray
    matches: np.ndarray
    holders: np.ndarray
    held: np.ndarray


class RoleScorer:
    """Judges the predictions of a model with ``vocabulary``, whose verbs may be roles too."""

    def __init__(self, truth: Annotations, vocabulary: Vocabulary) -> None:
        self.truth, roles = truth, truth.vocabulary.verbs
        self.hold = int(join_names(["hold_obj"], roles)[0])
        names = [(role, *VERBS_OF_ROLE.get(role, role.split("_")[:1])) for role in roles]
        self.stands_for = np.stack([join_names(vocabulary.verbs, own) >= 0 for own in names], 1)
        classes = join_names(vocabulary.objects, truth.vocabulary.objects)
        self.possible = truth.vocabulary.table(True, False).T[classes] & (classes >= 0)[:, None]

    def judge(self, image: int, found: ImagePrediction) -> Judged:
        """Match one image's predictions with its truth."""
        truth = self.truth
        rows = np.arange(*truth.interaction_starts[image : image + 2])
        pairs, scores = self._role_scores(found)
        who, what = (
            box_iou(found.boxes[own], truth.boxes[true[rows]])
            for own, true in zip(pairs.T, (truth.subjects, truth.objects), strict=True)
        )
        claimed = (what >= MATCH_IOU) & (truth.verbs[rows] == self.hold)
        claimed &= scores[:, [self.hold]] >= THRESHOLD
        right = claimed & (who >= MATCH_IOU)

        annotated = (who >= MATCH_IOU).any(axis=1, keepdims=True)
        pair, roles = np.nonzero(
            annotated & (scores > 0) & self.possible[found.labels[pairs[:, 1]]]
        )
        overlap = np.minimum(who, what)[pair] * (truth.verbs[rows] == roles[:, None])
        # The column in front wins unless a true pair overlaps enough.
        best = np.insert(overlap, 0, np.nextafter(MATCH_IOU, 0), axis=1).argmax(axis=1)
        matches = np.insert(rows, 0, MISS)[best]
        holders = right.any(axis=1)[claimed.any(axis=1)]
        return Judged(roles, scores[pair, roles], matches, holders, rows[right.any(axis=0)])

    def figures(self, judged: Sequence[Judged], images: np.ndarray) -> dict[str, float]:
        """Return percentages over these images, of which one may be drawn more than once."""
        truth, drawn = self.truth, [judged[image] for image in images]
        roles, scores, matches, holders, held = map(np.concatenate, zip(*drawn, strict=True))
        draws = np.repeat(np.arange(len(drawn)), [len(one.roles) for one in drawn])
        matches = np.where(matches == MISS, MISS, matches + draws * len(truth.verbs))
        times = np.bincount(images, minlength=len(truth))[truth.interaction_images]
        counts = np.bincount(truth.verbs, times, len(truth.vocabulary.verbs))
        counted = (np.bincount(truth.verbs, minlength=len(counts)) >= LEAST_TRUE_PAIRS) & (
            counts > 0
        )
        precisions = [
            average_precision(scores[roles == role], matches[roles == role], counts[role])
            for role in np.flatnonzero(counted)
        ]
        return {
            "map": 100 * float(np.mean(precisions)),
            "held_found": 100 * len(held) / max(counts[self.hold], 1),
            "wrong_holder": 100 * float((~holders).sum()) / max(len(holders), 1),
            **_calibration(roles, scores, matches),
        }

    def _role_scores(self, found: ImagePrediction) -> tuple[np.ndarray, np.ndarray]:
        """Return the (P, 2) pairs that have an object, and their (P, roles) scores."""
        rows = np.flatnonzero(found.objects != NO_OBJECT)
        ends = np.stack([found.subjects[rows], found.objects[rows]], axis=1)
        pairs, pair_of = np.unique(ends, axis=0, return_inverse=True)
        scores = np.zeros((len(pairs), self.stands_for.shape[1]))
        own = found.scores[rows, None] * self.stands_for[found.verbs[rows]]
        np.maximum.at(scores, pair_of.ravel(), own)
        return pairs, scores


def _calibration(roles: np.ndarray, scores: np.ndarray, matches: np.ndarray) -> dict[str, float]:
    """Of the confident claims: the share that is true, and a role's distance from its scores."""
    confident = scores >= THRESHOLD
    true, count = matches[confident] != MISS, max(confident.sum(), 1)
    gaps = np.bincount(roles[confident], scores[confident] - true)
    return {
        "claims": int(confident.sum()),
        "precision": 100 * float(true.sum()) / count,
        "calibration_gap": 100 * float(np.abs(gaps).sum()) / count,
    }


def average_precision(scores: np.ndarray, matches: np.ndarray, true_count: float) -> float:
    """Return the area under the precision envelope. A true pair counts the first time only."""
    ranked = matches[np.argsort(-scores, kind="stable")]
    hits = np.zeros(len(ranked), bool)
    hits[np.unique(ranked, return_index=True)[1]] = True
    hits &= ranked != MISS
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1] @ hits) / true_count
