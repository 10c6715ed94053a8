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

_ROLES_IN_PAPERS = [verb for verb in VCOCO_ROLE_VERBS if verb != "point_instr"]
# For each reported mean: its mode, and the verbs that it averages over.
_MEANS = {
    "agent": ("agent", list(VCOCO_ROLES)),
    "role_s1": ("role_s1", _ROLES_IN_PAPERS),
    "role_s2": ("role_s2", _ROLES_IN_PAPERS),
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

    detections: AlignedPredictions
    ranking: Ranking
    precisions: dict[str, np.ndarray]

    def summary(self) -> dict[str, float]:
        """Return the means, in percent."""
        summary: dict[str, float] = {}
        for key, (mode, verbs) in _MEANS.items():
            if mode in self.precisions:
                members = _verb_mask(self.detections.vocabulary, verbs)
                summary |= percent_means(self.precisions[mode], {f"vcoco/{key}": members})
        return summary


def score_vcoco(truth: Annotations, detections: AlignedPredictions) -> VcocoResult:
    """Score as the official code does; or, on a truth without agent labels, by pairs alone."""
    vocabulary = detections.vocabulary
    is_role = _verb_mask(vocabulary, VCOCO_ROLE_VERBS)
    is_action = _verb_mask(vocabulary, list(VCOCO_ROLES))
    if not is_role[: len(truth.vocabulary.verbs)].any():
        raise InputError(
            "the truth has none of V-COCO's verbs, such as hold_obj; try --metric hico"
        )

    def ranked(verbs: np.ndarray, matches: np.ndarray) -> Ranking:
        return rank(verbs, detections.scores, matches, truth.verbs, truth.ignored, len(is_role))

    actions_with_roles = [action for action, roles in VCOCO_ROLES.items() if roles]
    has_agent_labels = _verb_mask(vocabulary, actions_with_roles)[truth.verbs].any()
    if not has_agent_labels:
        # Such a file cannot say whether a detection with no object is right.
        undecidable = (detections.objects == NO_OBJECT) & (truth.objects != NO_OBJECT).all()
        matches = match_pairs(detections, detections.verbs, truth, truth.verbs)
        pairs = ranked(np.where(undecidable, -1, detections.verbs), matches)
        return VcocoResult(detections, pairs, {"pair": np.where(is_role, pairs.area_ap(), np.nan)})
    people, dropped = match_people(truth, detections)
    verbs = np.where(dropped, -1, detections.verbs)
    scenario_1 = ranked(verbs, _match_roles(truth, detections, people, ~is_role[truth.verbs]))
    scenario_2 = ranked(verbs, _match_roles(truth, detections, people, truth.objects == NO_OBJECT))
    precisions = {
        "agent": np.where(is_action, scenario_2.area_ap(), np.nan),
        "role_s1": np.where(is_role, scenario_1.area_ap(), np.nan),
        "role_s2": np.where(is_role, scenario_2.area_ap(), np.nan),
    }
    return VcocoResult(detections, scenario_1, precisions)


def _verb_mask(vocabulary: Vocabulary, verbs: Sequence[str]) -> np.ndarray:
    return join_names(vocabulary.verbs, verbs) >= 0


def match_people(
    truth: Annotations, detections: AlignedPredictions
) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's person box or ``NO_MATCH``, and whether it is dropped.

    It is dropped if its best person, even at IoU 0, has no V-COCO annotation.
    """
    people = np.flatnonzero(truth.labels == join_names(["person"], truth.vocabulary.objects))
    people = np.append(people, NO_MATCH)

    def iou(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        return indexed_iou(
            detections.boxes, detections.subjects[rows], truth.boxes, people[true_rows]
        )

    best = best_match(detections.images, truth.box_images[people[:-1]], iou, min_overlap=0)
    near = iou(np.arange(len(detections)), best) >= MIN_OVERLAP
    is_dropped = np.append(truth.unlabelled, False)[people[best]]
    return np.where(near, people[best], NO_MATCH), is_dropped


def _match_roles(
    truth: Annotations, detections: AlignedPredictions, people: np.ndarray, any_object: np.ndarray
) -> np.ndarray:
    """Match on person, verb and object box; where (T,) ``any_object``, on the first two."""

    def overlap(rows: np.ndarray, true_rows: np.ndarray) -> np.ndarray:
        iou = indexed_iou(
            detections.boxes, detections.objects[rows], truth.boxes, truth.objects[true_rows]
        )
        return np.where(any_object[true_rows], 1, iou)

    stride = len(detections.vocabulary.verbs)
    return best_match(
        people * stride + detections.verbs, truth.subjects * stride + truth.verbs, overlap
    )
