"""Example mistakes for the report: each class's worst false positives and misses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.evaluation.hico import HicoResult
from mmhoi.evaluation.matching import NO_MATCH, match_pairs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import rank_in_group
from mmhoi.structures.vocabulary import NO_OBJECT

PER_CLASS = 4


class Pair(NamedTuple):
    """A true or a predicted interaction, as plain data."""

    subject_box: list[float]
    object_box: list[float] | None
    name: str
    score: float | None = None


class Case(NamedTuple):
    """One mistake in one image. ``predicted`` has one entry for each model."""

    class_id: int
    image: int
    kind: str
    true: list[Pair]
    predicted: list[Pair | None]


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A model's worst mistakes, and its result for each of the T true pairs.

    Attributes:
        recalled: (T,) True for a pair that is hit among its class's top N detections, where N is
            the class's number of true pairs.
        answers: Each pair's hit, or else the best detection on its boxes, or else None.
    """

    false_positives: list[Case]
    misses: list[Case]
    recalled: np.ndarray
    answers: list[Pair | None]


def find_mistakes(result: HicoResult, wanted: np.ndarray) -> Mistakes:
    """Choose the cases among the images where (I,) ``wanted`` is True. The worst come first."""
    truth = result.truth
    detections = result.detections
    ranking = result.ranking
    rows = ranking.rows
    # The true pair that has each detection's boxes and object class, whatever the verb.
    localized = match_pairs(detections, detections.object_labels, truth, truth.object_labels)

    wrong = rows[~ranking.hits & wanted[detections.images[rows]]]
    wrong = wrong[np.argsort(-detections.scores[wrong], kind="stable")]
    wrong = _first_of_each_class(wrong, detections.classes)

    hits = np.full(len(truth.verbs), NO_MATCH)
    hits[result.matches[rows[ranking.hits]]] = rows[ranking.hits]
    classes = detections.classes[rows]
    is_top_hit = ranking.hits & (rank_in_group(classes) < ranking.positives[classes])
    recalled = np.isin(np.arange(len(hits)), result.matches[rows[is_top_hit]])
    best = np.where(hits == NO_MATCH, _best_on_each_pair(result, localized), hits)
    answers = [None if row == NO_MATCH else _predicted(result, row) for row in best.tolist()]

    missed = np.flatnonzero(~recalled & ~truth.ignored & wanted[truth.interaction_images])
    scores = np.append(detections.scores, -np.inf)[hits[missed]]
    missed = _first_of_each_class(missed[np.argsort(scores, kind="stable")], truth.classes)
    kinds = np.select(
        [hits != NO_MATCH, best != NO_MATCH], ["low score", "wrong verb"], "not detected"
    )
    return Mistakes(
        false_positives=[_false_positive(result, row, localized[row]) for row in wrong.tolist()],
        misses=[
            _true_pair_case(truth, row, str(kinds[row]), [answers[row]]) for row in missed.tolist()
        ],
        recalled=recalled,
        answers=answers,
    )


def find_differences(
    truth: Annotations, models: dict[str, Mistakes], wanted: np.ndarray
) -> list[Case]:
    """Return the true pairs that only one of two named models found."""
    cases = []
    for (name, model), other in zip(models.items(), reversed(models.values()), strict=True):
        rows = np.flatnonzero(model.recalled & ~other.recalled & wanted[truth.interaction_images])
        for row in _first_of_each_class(rows, truth.classes).tolist():
            answers = [mistakes.answers[row] for mistakes in models.values()]
            cases.append(_true_pair_case(truth, row, f"found only by {name}", answers))
    return sorted(cases, key=lambda case: case.image)


def _first_of_each_class(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes[rows], kind="stable")
    return rows[np.sort(order[rank_in_group(classes[rows[order]]) < PER_CLASS])]


def _best_on_each_pair(result: HicoResult, localized: np.ndarray) -> np.ndarray:
    """Return each true pair's (T,) best localized detection. Pairs with equal boxes share it."""
    truth = result.truth
    best = np.full(len(truth.verbs), NO_MATCH)
    rows = np.flatnonzero(localized != NO_MATCH)
    rows = rows[np.argsort(-result.detections.scores[rows], kind="stable")]
    pairs, first = np.unique(localized[rows], return_index=True)
    best[pairs] = rows[first]
    as_detections = replace(
        result.detections,
        boxes=truth.boxes,
        images=truth.interaction_images,
        subjects=truth.subjects,
        objects=truth.objects,
    )
    answered = truth.select_interactions(best != NO_MATCH)
    nearest = match_pairs(as_detections, truth.object_labels, answered, answered.object_labels)
    return np.append(best[pairs], NO_MATCH)[nearest]


def _false_positive(result: HicoResult, row: int, localized: int) -> Case:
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
    true = [_pair(truth, n) for n in shown[:PER_CLASS].tolist()]
    return Case(class_id, image, kind, true, [_predicted(result, row)])


def _true_pair_case(truth: Annotations, row: int, kind: str, answers: list[Pair | None]) -> Case:
    image = int(truth.interaction_images[row])
    return Case(int(truth.classes[row]), image, kind, [_pair(truth, row)], answers)


def _predicted(result: HicoResult, row: int) -> Pair:
    return _pair(result.detections, row)._replace(score=float(result.detections.scores[row]))


def _pair(source: Annotations | AlignedPredictions, row: int) -> Pair:
    subject_box = source.boxes[source.subjects[row]].round(1).tolist()
    verb = source.vocabulary.verbs[source.verbs[row]]
    obj = source.objects[row]
    if obj == NO_OBJECT:
        return Pair(subject_box, None, verb)
    label = source.vocabulary.objects[source.labels[obj]]
    return Pair(subject_box, source.boxes[obj].round(1).tolist(), f"{verb} {label}")
