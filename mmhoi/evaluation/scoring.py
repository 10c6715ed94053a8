"""The entry point of every metric. `mmhoi evaluate` and the MMEngine metric both use it."""

from dataclasses import dataclass, field

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import (
    AlignedPredictions,
    align,
    refuse_unknown_labels,
    refuse_unknown_verbs,
)
from mmhoi.evaluation.average_precision import Ranking
from mmhoi.evaluation.hico import score_hico
from mmhoi.evaluation.recall import ScoredPairs, recall_of_scores, scores_of_pairs
from mmhoi.evaluation.vcoco import score_vcoco
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.hico import ImageLabels
from mmhoi.structures.merging import merge_pairs
from mmhoi.structures.predictions import Predictions

METRICS = ("hico", "vcoco", "recall")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A metric's results, in percent.

    Attributes:
        per_class: For each column, such as ``hico/ap``, the value of each class that has one.
        detections: The detections that were scored.
        true_pairs: The number of merged pairs for recall, and else that of true interactions.
        class_sizes: The true pairs of each class of ``per_class``.
        ranking: The detections' ranks and hits; None for recall.
        class_verbs: (C,) the verb of each class of the ranking.
        unscored: The number of predicted interactions that belong to no class.
        pairs: For recall, the true pairs with their scores.
    """

    summary: dict[str, float]
    per_class: dict[str, dict[str, float]]
    detections: AlignedPredictions
    true_pairs: int
    class_sizes: dict[str, int]
    ranking: Ranking | None = None
    class_verbs: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    unscored: int = 0
    pairs: ScoredPairs | None = None


def score(
    truth: Annotations,
    predictions: Predictions,
    metric: str,
    protocol: str = "official",
    zero_shot: str | None = None,
    image_labels: ImageLabels | None = None,
) -> dict[str, float]:
    """Return the percentages of ``mmhoi evaluate --json``. A key with no truth is left out.

    Args:
        metric: "hico", "vcoco" or "recall". The further arguments are for "hico".
        image_labels: From `read_image_labels`; they add the Known Object mode.
    """
    return evaluate(truth, predictions, metric, protocol, zero_shot, image_labels).summary


def evaluate(
    truth: Annotations,
    predictions: Predictions,
    metric: str,
    protocol: str = "official",
    zero_shot: str | None = None,
    image_labels: ImageLabels | None = None,
) -> Evaluation:
    """Return what `score` does, with the results of each class."""
    check_settings(metric, protocol, zero_shot, image_labels)
    detections = align(truth, predictions)
    if metric == "hico":
        return _hico(truth, detections, protocol, zero_shot, image_labels)
    return _vcoco(truth, detections) if metric == "vcoco" else _recall(truth, detections)


def check_settings(metric: str, protocol: str, zero_shot: object, image_labels: object) -> None:
    """Refuse an unknown metric, and settings that the metric would ignore."""
    if metric not in METRICS:
        raise InputError(f"{metric!r} is no metric; choose from {', '.join(METRICS)}")
    if metric != "hico" and (protocol != "official" or zero_shot or image_labels):
        raise InputError(f"a protocol, zero-shot and image labels are for hico, not for {metric}")


def refuse_unknown_classes(truth: Annotations, predictions: Predictions, metric: str) -> None:
    """Raise an error for a name that the truth does not list: most often it is a mistake."""
    if metric == "vcoco":  # It ignores object classes, and not every layout lists every verb.
        refuse_unknown_verbs(
            predictions, [*truth.vocabulary.verbs, *VCOCO_ROLES, *VCOCO_ROLE_VERBS]
        )
    else:
        refuse_unknown_verbs(predictions, truth.vocabulary.verbs)
        refuse_unknown_labels(predictions, truth.vocabulary.objects)


def _hico(
    truth: Annotations,
    detections: AlignedPredictions,
    protocol: str,
    zero_shot: str | None,
    image_labels: ImageLabels | None,
) -> Evaluation:
    result = score_hico(truth, detections, protocol, image_labels)
    names = [" ".join(pair).strip() for pair in truth.vocabulary.combination_names()]
    modes = {"hico/ap": result.default, "hico/ko_ap": result.known_object}
    return Evaluation(
        summary=result.summary(zero_shot),
        per_class={
            key: _percent_by_name(names, aps) for key, aps in modes.items() if aps is not None
        },
        detections=result.detections,
        true_pairs=int(result.ranking.positives.sum()),
        class_sizes=dict(zip(names, result.ranking.positives.tolist(), strict=True)),
        ranking=result.ranking,
        class_verbs=np.array([verb for verb, _ in truth.vocabulary.combinations], np.int64),
        unscored=int(np.count_nonzero(detections.classes < 0)),
    )


def _vcoco(truth: Annotations, detections: AlignedPredictions) -> Evaluation:
    result = score_vcoco(truth, detections)
    verbs = list(detections.vocabulary.verbs)
    return Evaluation(
        summary=result.summary(),
        per_class={
            f"vcoco/{mode}": _percent_by_name(verbs, aps) for mode, aps in result.precisions.items()
        },
        detections=detections,
        true_pairs=int(result.ranking.positives.sum()),
        class_sizes=dict(zip(verbs, result.ranking.positives.tolist(), strict=True)),
        ranking=result.ranking,
        class_verbs=np.arange(len(verbs)),
        unscored=int(np.count_nonzero(detections.verbs >= len(truth.vocabulary.verbs))),
    )


def _recall(truth: Annotations, detections: AlignedPredictions) -> Evaluation:
    pairs = merge_pairs(truth)
    scored = ScoredPairs.of(truth, pairs, scores_of_pairs(truth, pairs, detections))
    sizes = dict(zip(truth.vocabulary.verbs, scored.true.sum(axis=0).tolist(), strict=False))
    evaluation = Evaluation(
        summary={},
        per_class={},
        detections=detections,
        true_pairs=int(scored.true.any(axis=1).sum()),
        class_sizes=sizes,
        pairs=scored,
    )
    for key, value in recall_of_scores(truth, pairs, scored.scores, per_verb=True).items():
        task, name, *verb = key.split("/", 2)
        if verb:
            evaluation.per_class.setdefault(f"{task}/{name}", {})[verb[0]] = value
        else:
            evaluation.summary[key] = value
    return evaluation


def _percent_by_name(names: list[str], precisions: np.ndarray) -> dict[str, float]:
    return {names[n]: 100 * float(precisions[n]) for n in np.flatnonzero(~np.isnan(precisions))}
