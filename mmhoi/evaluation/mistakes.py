"""Single mistakes to look at: each class's worst false positives and misses."""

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
    """One thing that went wrong in one image. ``predicted`` has one entry for each model."""

    class_id: int
    image: int
    kind: str
    true: list[Pair]
    predicted: list[Pair | None]


@dataclass(frozen=True, eq=False)
class Mistakes:
    """What a model got wrong, and what it made of each of the T true pairs.

    Attributes:
        found: (T,) True for a pair that is hit among its class's N best detections, N being
            the class's true pairs.
        answers: Each pair's hit, else the best detection on its boxes, else None.
    """

    false_positives: list[Case]
    misses: list[Case]
    found: np.ndarray
    answers: list[Pair | None]


def find_mistakes(result: HicoResult, wanted: np.ndarray) -> Mistakes:
    """Choose the cases among the images where (I,) ``wanted`` is True. The worst come first."""
    truth, found, ranking = result.truth, result.found, result.ranking
    classes, rows = found.classes[ranking.rows], ranking.rows
    # Whatever its verb, a detection with the boxes and the object of a true pair is placed.
    placed = match_pairs(found, found.object_labels, truth, truth.object_labels)
    wrong = rows[~ranking.hits & wanted[found.images[rows]]]
    wrong = _first_of_each_class(
        wrong[np.argsort(-found.scores[wrong], kind="stable")], found.classes
    )

    hits = np.full(len(truth.verbs), NO_MATCH)
    hits[result.matches[rows[ranking.hits]]] = rows[ranking.hits]
    early = ranking.hits & (rank_in_group(classes) < ranking.positives[classes])
    is_found = np.isin(np.arange(len(hits)), result.matches[rows[early]])
    best = np.where(hits == NO_MATCH, _best_on_each_pair(result, placed), hits)
    answers = [None if row == NO_MATCH else _predicted(result, row) for row in best.tolist()]

    missed = np.flatnonzero(~is_found & ~truth.ignored & wanted[truth.interaction_images])
    scores = np.append(found.scores, -np.inf)[hits[missed]]
    missed = _first_of_each_class(missed[np.argsort(scores, kind="stable")], truth.classes)
    kinds = np.select(
        [hits != NO_MATCH, best != NO_MATCH], ["low score", "wrong verb"], "not detected"
    )
    return Mistakes(
        false_positives=[_false_positive(result, row, placed[row]) for row in wrong.tolist()],
        misses=[_about(truth, row, str(kinds[row]), [answers[row]]) for row in missed.tolist()],
        found=is_found,
        answers=answers,
    )


def find_differences(
    truth: Annotations, models: dict[str, Mistakes], wanted: np.ndarray
) -> list[Case]:
    """Return the true pairs that only one of two named models found."""
    cases = []
    for (name, own), other in zip(models.items(), reversed(models.values()), strict=True):
        rows = np.flatnonzero(own.found & ~other.found & wanted[truth.interaction_images])
        for row in _first_of_each_class(rows, truth.classes).tolist():
            answers = [model.answers[row] for model in models.values()]
            cases.append(_about(truth, row, f"found only by {name}", answers))
    return sorted(cases, key=lambda case: case.image)


def _first_of_each_class(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes[rows], kind="stable")
    return rows[np.sort(order[rank_in_group(classes[rows[order]]) < PER_CLASS])]


def _best_on_each_pair(result: HicoResult, placed: np.ndarray) -> np.ndarray:
    """Return the (T,) best placed detections. True pairs that share their boxes share one."""
    truth, best = result.truth, np.full(len(result.truth.verbs), NO_MATCH)
    rows = np.flatnonzero(placed != NO_MATCH)
    rows = rows[np.argsort(-result.found.scores[rows], kind="stable")]
    pairs, first = np.unique(placed[rows], return_index=True)
    best[pairs] = rows[first]
    as_detections = replace(
        result.found,
        boxes=truth.boxes,
        images=truth.interaction_images,
        subjects=truth.subjects,
        objects=truth.objects,
    )
    answered = truth.select_interactions(best != NO_MATCH)
    nearest = match_pairs(as_detections, truth.object_labels, answered, answered.object_labels)
    return np.append(best[pairs], NO_MATCH)[nearest]


def _false_positive(result: HicoResult, row: int, placed: int) -> Case:
    truth, image = result.truth, int(result.found.images[row])
    class_id, match = int(result.found.classes[row]), result.matches[row]
    near = np.arange(*truth.interaction_starts[image : image + 2])
    if match != NO_MATCH:
        kind, near = "duplicate", np.array([match])
    elif placed != NO_MATCH:
        same = (truth.subjects[near] == truth.subjects[placed]) & (
            truth.objects[near] == truth.objects[placed]
        )
        kind, near = "wrong verb", near[same]
    else:
        own = near[truth.classes[near] == class_id]
        kind, near = "wrong box", own if len(own) else near
    true = [_pair(truth, n) for n in near[:PER_CLASS].tolist()]
    return Case(class_id, image, kind, true, [_predicted(result, row)])


def _about(truth: Annotations, row: int, kind: str, answers: list[Pair | None]) -> Case:
    image = int(truth.interaction_images[row])
    return Case(int(truth.classes[row]), image, kind, [_pair(truth, row)], answers)


def _predicted(result: HicoResult, row: int) -> Pair:
    return _pair(result.found, row)._replace(score=float(result.found.scores[row]))


def _pair(source: Annotations | AlignedPredictions, row: int) -> Pair:
    subject, name = source.boxes[source.subjects[row]], source.vocabulary.verbs[source.verbs[row]]
    if (thing := source.objects[row]) == NO_OBJECT:
        return Pair(subject.round(1).tolist(), None, name)
    label = source.vocabulary.objects[source.labels[thing]]
    return Pair(subject.round(1).tolist(), source.boxes[thing].round(1).tolist(), f"{name} {label}")
