"""V-COCO's agent AP and role AP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.evaluation.average_precision import Ranking, percent_means, rank
from mmhoi.evaluation.matching import MIN_OVERLAP, NO_MATCH, best_match, match_pairs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

_PAPERS_ROLES = [verb for verb in VCOCO_ROLE_VERBS if verb != "point_instr"]
# Each key's mode and classes.
_MEANS = {
    "agent": ("agent", list(VCOCO_ROLES)),
    "role_s1": ("role_s1", _PAPERS_ROLES),
    "role_s2": ("role_s2", _PAPERS_ROLES),
    "role_s1_25": ("role_s1", list(VCOCO_ROLE_VERBS)),
    "role_s2_25": ("role_s2", list(VCOCO_ROLE_VERBS)),
    "pair_map": ("pair", list(VCOCO_ROLE_VERBS)),
}


@dataclass(frozen=True, eq=False)
class VcocoResult:
    """Rankings whose classes are the verbs of ``found.vocabulary``.

    Attributes:
        ranking: That of scenario 1, or of the pairs.
        precisions: (V,) AP from 0 to 1 for each mode; NaN for a verb that it does not score.
    """

    found: AlignedPredictions
    ranking: Ranking
    precisions: dict[str, np.ndarray]

    def summary(self) -> dict[str, float]:
        """Return the means, in percent."""
        summary: dict[str, float] = {}
        for key, (mode, verbs) in _MEANS.items():
            if mode in self.precisions:
                members = _among(self.found.vocabulary, verbs)
                summary |= percent_means(self.precisions[mode], {f"vcoco/{key}": members})
        return summary


def score_vcoco(truth: Annotations, found: AlignedPredictions) -> VcocoResult:
    """Score as the official code does; or, on a truth without agent labels, by pairs alone."""
    vocabulary = found.vocabulary
    is_role, is_action = _among(vocabulary, VCOCO_ROLE_VERBS), _among(vocabulary, list(VCOCO_ROLES))
    if not is_role[: len(truth.vocabulary.verbs)].any():
        raise InputError(
            "the truth has none of V-COCO's verbs, such as hold_obj; try --metric hico"
        )

    def ranked(verbs: np.ndarray, matches: np.ndarray) -> Ranking:
        return rank(verbs, found.scores, matches, truth.verbs, truth.ignored, len(is_role))

    if not _among(vocabulary, [a for a, roles in VCOCO_ROLES.items() if roles])[truth.verbs].any():
        # Such a file cannot say whether a detection with no object is right.
        unknowable = (found.objects == NO_OBJECT) & (truth.objects != NO_OBJECT).all()
        matches = match_pairs(found, found.verbs, truth, truth.verbs)
        pairs = ranked(np.where(unknowable, -1, found.verbs), matches)
        return VcocoResult(found, pairs, {"pair": np.where(is_role, pairs.area_ap(), np.nan)})
    people, dropped = match_people(truth, found)
    verbs = np.where(dropped, -1, found.verbs)
    strict = ranked(verbs, _match_roles(truth, found, people, ~is_role[truth.verbs]))
    lenient = ranked(verbs, _match_roles(truth, found, people, truth.objects == NO_OBJECT))
    precisions = {
        "agent": np.where(is_action, lenient.area_ap(), np.nan),
        "role_s1": np.where(is_role, strict.area_ap(), np.nan),
        "role_s2": np.where(is_role, lenient.area_ap(), np.nan),
    }
    return VcocoResult(found, strict, precisions)


def _among(vocabulary: Vocabulary, verbs: Sequence[str]) -> np.ndarray:
    return join_names(vocabulary.verbs, verbs) >= 0


def match_people(truth: Annotations, found: AlignedPredictions) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's person box or ``NO_MATCH``, and whether it is dropped.

    It is dropped if its best person, even at IoU 0, has no V-COCO annotation.
    """
    people = np.flatnonzero(truth.labels == join_names(["person"], truth.vocabulary.objects))
    people = np.append(people, NO_MATCH)

    def iou(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        return indexed_iou(found.boxes, found.subjects[rows], truth.boxes, people[true_rows])

    best = best_match(found.images, truth.box_images[people[:-1]], iou, least=0)
    near = iou(np.arange(len(found)), best) >= MIN_OVERLAP
    return np.where(near, people[best], NO_MATCH), np.append(truth.unlabelled, False)[people[best]]


def _match_roles(
    truth: Annotations, found: AlignedPredictions, people: np.ndarray, any_object: np.ndarray
) -> np.ndarray:
    """Match on person, verb and object box; where (T,) ``any_object``, on the first two."""

    def overlap(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        iou = indexed_iou(found.boxes, found.objects[rows], truth.boxes, truth.objects[true_rows])
        return np.where(any_object[true_rows], 1, iou)

    span = len(found.vocabulary.verbs)
    return best_match(people * span + found.verbs, truth.subjects * span + truth.verbs, overlap)
