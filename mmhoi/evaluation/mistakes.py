"""Example mistakes for the report: each class's worst false positives and misses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.evaluation.hico import HicoResult
from mmhoi.evaluation.matching import MIN_OVERLAP, NO_MATCH, match_pairs, pair_keys
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import indexed_iou
from mmhoi.structures.groups import inner_join, rank_in_group
from mmhoi.structures.vocabulary import NO_OBJECT

PER_CLASS = 4
CLOSE_OVERLAP = 0.1  # Below this, a detection is not taken to mean a true pair.


class Pair(NamedTuple):
    """A true or a predicted interaction, as plain data. The defaults are those of a true one.

    Attributes:
        rank: Among the detections of the case's class, from 1; None if it is of another class.
        overlaps: The IoU of its subject, and of any object, with those of the nearest true pair.
        outcome: For a true pair's answer, ``found`` or the kind of miss.
    """

    subject_box: list[float]
    object_box: list[float] | None
    name: str
    score: float | None = None
    rank: int | None = None
    overlaps: tuple[float, ...] = ()
    outcome: str | None = None


class Case(NamedTuple):
    """One mistake in one image. ``predicted`` has one entry for each model."""

    class_id: int
    image: int
    kind: str
    true: list[Pair]
    predicted: list[Pair | None]


@dataclass(frozen=True, eq=False)
class Answers:
    """What a model has for each of T true pairs: its hit, or the best detection on its boxes.

    Attributes:
        outcomes: (T,) ``found`` for a hit among the top N of a class with N true pairs, and else
            the kind of miss.
        rows: (T,) indices of ``detections`` and ``ranks``, or ``NO_MATCH``.
    """

    outcomes: np.ndarray
    rows: np.ndarray
    detections: AlignedPredictions
    ranks: np.ndarray

    def pair(self, truth: Annotations, true_row: int) -> Pair | None:
        """Return the answer to one true pair."""
        row = self.rows[true_row]
        if row == NO_MATCH:
            return None
        is_same_class = self.detections.classes[row] == truth.classes[true_row]
        rank = self.ranks[row] * is_same_class
        pair = _predicted(self.detections, row, rank, truth, np.array([true_row]))
        return pair._replace(outcome=str(self.outcomes[true_row]))


class Mistakes(NamedTuple):
    """A model's worst mistakes, and its answers."""

    false_positives: list[Case]
    misses: list[Case]
    answers: Answers


def find_mistakes(result: HicoResult, wanted: np.ndarray) -> Mistakes:
    """Choose the cases among the images where (I,) ``wanted`` is True. The worst come first."""
    truth = result.truth
    detections = result.detections
    rows = result.ranking.rows
    ranks = np.zeros(len(detections), int)
    ranks[rows] = rank_in_group(detections.classes[rows]) + 1

    wrong = rows[~result.ranking.hits & wanted[detections.images[rows]]]
    wrong = wrong[np.argsort(-detections.scores[wrong], kind="stable")]
    wrong = _first_of_each_class(wrong, detections.classes)
    # The true pair that has each one's boxes and object class, whatever the verb.
    chosen = detections.select(wrong)
    localized = match_pairs(chosen, chosen.object_labels, truth, truth.object_labels)
    false_positives = [
        _false_positive(result, row, ranks[row], true_row)
        for row, true_row in zip(wrong, localized, strict=True)
    ]

    best = _best_on_each_pair(result)
    outcomes = _outcomes(result, best, ranks)
    kept = best[best != NO_MATCH]
    positions = np.where(best == NO_MATCH, NO_MATCH, np.cumsum(best != NO_MATCH) - 1)
    answers = Answers(outcomes, positions, detections.select(kept), ranks[kept])
    missed = np.flatnonzero((outcomes != "found") & _counted(truth, wanted))
    scores = np.where(outcomes == "low score", np.append(detections.scores, 0)[best], -np.inf)
    missed = _first_of_each_class(missed[np.argsort(scores[missed], kind="stable")], truth.classes)
    misses = [_true_pair_case(truth, row, str(outcomes[row]), [answers]) for row in missed.tolist()]
    for case, row in zip(misses, missed, strict=True):
        if case.kind == "shared detection":
            case.true.append(_pair(truth, result.matches[best[row]]))
    return Mistakes(false_positives, misses, answers)


def find_differences(
    truth: Annotations, models: Mapping[str, Answers], wanted: np.ndarray
) -> list[Case]:
    """Return the true pairs that only one of two named models found."""
    both = list(models.values())
    found = [(model.outcomes == "found") & _counted(truth, wanted) for model in both]
    cases = [
        _true_pair_case(truth, row, f"found only by {name}", both)
        for name, own, other in zip(models, found, reversed(found), strict=True)
        for row in _first_of_each_class(np.flatnonzero(own & ~other), truth.classes)
    ]
    return sorted(cases, key=lambda case: case.image)


def _counted(truth: Annotations, wanted: np.ndarray) -> np.ndarray:
    return ~truth.ignored & wanted[truth.interaction_images]


def _first_of_each_class(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes[rows], kind="stable")
    return rows[np.sort(order[rank_in_group(classes[rows[order]]) < PER_CLASS])]


def _best_on_each_pair(result: HicoResult) -> np.ndarray:
    """Return each true pair's (T,) best detection with its boxes and object class.

    One that is matched to it goes first, then one with its verb, and then the highest score.
    Failing those, it is a false positive of its class whose boxes come close.
    """
    truth = result.truth
    detections = result.detections
    keys = pair_keys(detections, detections.object_labels, truth, truth.object_labels)
    candidates = [np.empty((3, 0), int)]
    for rows, true_rows in inner_join(*keys):
        overlaps = _overlaps(detections, rows, truth, true_rows).min(axis=1)
        has_boxes = overlaps >= MIN_OVERLAP
        has_verb = detections.classes[rows] == truth.classes[true_rows]
        matches = result.matches[rows]
        is_close = has_verb & (matches == NO_MATCH) & (overlaps >= CLOSE_OVERLAP)
        priority = np.select([matches == true_rows, has_boxes & has_verb, has_boxes], [0, 1, 2], 3)
        candidates.append(np.stack([rows, true_rows, priority])[:, has_boxes | is_close])
    rows, true_rows, priority = np.concatenate(candidates, axis=1)
    order = np.lexsort((-detections.scores[rows], priority))
    answered, first = np.unique(true_rows[order], return_index=True)
    best = np.full(len(truth.verbs), NO_MATCH)
    best[answered] = rows[order[first]]
    return best


def _outcomes(result: HicoResult, best: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return `Answers.outcomes`, from each true pair's best detection."""
    truth = result.truth
    matches = np.append(result.matches, NO_MATCH)[best]
    is_hit = matches == np.arange(len(best))
    is_top = np.append(ranks, 0)[best] <= result.ranking.positives[truth.classes]
    has_verb = np.append(result.detections.classes, -1)[best] == truth.classes
    conditions = {
        "not detected": best == NO_MATCH,
        "found": is_hit & is_top,
        "low score": is_hit,
        "shared detection": has_verb & (matches != NO_MATCH),
        "wrong box": has_verb,
        "missing verb": matches != NO_MATCH,
    }
    return np.select(list(conditions.values()), list(conditions), "wrong verb")


def _false_positive(result: HicoResult, row: int, rank: int, localized: int) -> Case:
    truth = result.truth
    image = int(result.detections.images[row])
    class_id = int(result.detections.classes[row])
    match = result.matches[row]
    in_image = np.arange(*truth.interaction_starts[image : image + 2])
    if match != NO_MATCH:
        kind = "duplicate"
        shown = np.array([match])
    elif localized != NO_MATCH:
        kind = "wrong verb"
        same_subject = truth.subjects[in_image] == truth.subjects[localized]
        same_object = truth.objects[in_image] == truth.objects[localized]
        shown = in_image[same_subject & same_object]
    else:
        kind = "wrong box"
        same_class = in_image[truth.classes[in_image] == class_id]
        shown = same_class if len(same_class) else in_image
        nearness = _overlaps(result.detections, row, truth, shown).sum(axis=1)
        shown = shown[np.argsort(-nearness, kind="stable")]
    true = [_pair(truth, true_row) for true_row in shown[:PER_CLASS]]
    return Case(
        class_id, image, kind, true, [_predicted(result.detections, row, rank, truth, shown)]
    )


def _true_pair_case(truth: Annotations, row: int, kind: str, models: list[Answers]) -> Case:
    image = int(truth.interaction_images[row])
    answers = [model.pair(truth, row) for model in models]
    return Case(int(truth.classes[row]), image, kind, [_pair(truth, row)], answers)


def _overlaps(
    detections: AlignedPredictions,
    rows: np.ndarray | int,
    truth: Annotations,
    true_rows: np.ndarray,
) -> np.ndarray:
    """Return the (K, 2) IoUs of the subjects and of the objects, of one or K detections."""
    own = np.column_stack([detections.subjects[rows], detections.objects[rows]])
    true = np.column_stack([truth.subjects[true_rows], truth.objects[true_rows]])
    return indexed_iou(detections.boxes, own, truth.boxes, true)


def _predicted(
    detections: AlignedPredictions, row: int, rank: int, truth: Annotations, true_rows: np.ndarray
) -> Pair:
    """Its overlaps are with the first of ``true_rows``."""
    pair = _pair(detections, row)
    boxes = 2 if pair.object_box else 1
    overlaps = _overlaps(detections, row, truth, true_rows[:1]).ravel()[:boxes]
    return pair._replace(
        score=float(detections.scores[row]),
        rank=int(rank) or None,
        # Rounding up could show a box that fails as one that passes.
        overlaps=tuple((np.floor(100 * overlaps.astype(float)) / 100).tolist()),
    )


def _pair(source: Annotations | AlignedPredictions, row: int) -> Pair:
    def box(index: int) -> list[float]:
        return [round(value, 1) for value in source.boxes[index].tolist()]

    verb = source.vocabulary.verbs[source.verbs[row]]
    obj = source.objects[row]
    if obj == NO_OBJECT:
        return Pair(box(source.subjects[row]), None, verb)
    label = source.vocabulary.objects[source.labels[obj]]
    return Pair(box(source.subjects[row]), box(obj), f"{verb} {label}")
