"""One HTML page that compares predictions by HICO-DET's mAP, and shows their mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import TypedDict

import numpy as np

from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.bootstrap import Difference, Drawn
from mmhoi.evaluation.breakdown import count_errors
from mmhoi.evaluation.hico import RARE_BELOW, score_hico, train_counts
from mmhoi.evaluation.mistakes import PER_CLASS, Mistakes, find_differences, find_mistakes
from mmhoi.files import PathLike
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import ImageLabels
from mmhoi.structures.predictions import Predictions
from mmhoi.visualization.pages import Page

_GROUPS = {
    "full": "Full",
    "rare": "Rare",
    "non_rare": "Non-rare",
    "unseen": "Unseen",
    "seen": "Seen",
}
_COLUMNS = {
    f"hico/{mode}{group}": f"{prefix}{title}"
    for mode, prefix in (("", ""), ("ko_", "Known Object "))
    for group, title in _GROUPS.items()
}

# One for each model, in tables and on images. None is the green of the truth.
_COLOURS = ("#56B4E9", "#FF9F5A", "#B4A7F5", "#FFD43B", "#E39BC4", "#C9B29B", "#B8C2CC")


class _ClassRow(TypedDict):
    """One class in the page's tables. ``trained`` and ``pairs`` count training and test pairs."""

    name: str
    verb: str
    object: str
    trained: int | None
    pairs: int
    aps: list[float]
    difference: Difference | None


@dataclass(frozen=True, eq=False)
class Run:
    """What the page shows of one predictions file.

    Attributes:
        precisions: (C,) AP in percent; NaN for a class with no true pair.
        missing: The number of images that have no predictions.
        unscored: The number of interactions that belong to no class.
        mistakes: None where there are no images to show them on.
        drawn: None where there is no other file to compare it with.
    """

    name: str
    summary: dict[str, float]
    precisions: np.ndarray
    errors: dict[str, int]
    missing: int
    unscored: int
    mistakes: Mistakes | None
    drawn: Drawn | None


def measure(
    name: str,
    truth: Annotations,
    predictions: Predictions,
    protocol: str = "official",
    zero_shot: str | None = None,
    image_labels: ImageLabels | None = None,
    pictures: Sequence[Path | None] = (),
    is_compared: bool = False,
) -> Run:
    """Score one file. The result is small, so that files can be read one after another."""
    detections = align(truth, predictions)
    result = score_hico(truth, detections, protocol, image_labels)
    return Run(
        name=name,
        summary=result.summary(zero_shot),
        precisions=100 * result.default,
        errors=count_errors(result),
        missing=len(truth) - len(predictions),
        unscored=int(np.count_nonzero(detections.classes < 0)),
        mistakes=find_mistakes(result, _available(pictures)) if pictures else None,
        drawn=Drawn.of(result, zero_shot) if is_compared else None,
    )


def write_report(
    path: PathLike,
    truth: Annotations,
    title: str,
    protocol: str,
    runs: Sequence[Run],
    image_paths: Sequence[Path | None] = (),
) -> None:
    """Write the page. With the image paths that `measure` had, it shows mistakes."""
    classes = _class_rows(truth, runs)
    scored = [row for row in classes if row["pairs"]]
    page = Page(path)
    page.write(
        "report.html",
        title=title,
        protocol=protocol,
        images=len(truth),
        runs=runs,
        colours=_colours(runs),
        differences=[_differences(truth, runs[0], run) for run in runs[1:]],
        columns={key: name for key, name in _COLUMNS.items() if key in runs[0].summary},
        classes=scored,
        spreads=_verb_spreads(scored),
        training=_training_chart(classes),
        rare_below=RARE_BELOW,
        mistakes=_gallery(page, truth, runs, image_paths) if image_paths else None,
        available=int(_available(image_paths).sum()),
        per_class=PER_CLASS,
    )


def _available(image_paths: Sequence[Path | None]) -> np.ndarray:
    return np.array([path is not None for path in image_paths])


def _colours(runs: Sequence[Run]) -> list[str]:
    return list(islice(cycle(_COLOURS), len(runs)))


def _class_names(truth: Annotations) -> list[str]:
    return [" ".join(pair).strip() for pair in truth.vocabulary.combination_names()]


def _true_pairs(truth: Annotations) -> np.ndarray:
    return np.bincount(truth.classes[~truth.ignored], minlength=len(truth.vocabulary.combinations))


def _differences(truth: Annotations, first: Run, run: Run) -> dict[str, Difference]:
    """Return each figure of a run's summary, less the first run's."""
    assert first.drawn and run.drawn
    images = len(np.unique(truth.interaction_images[~truth.ignored]))
    return {
        key: Difference.of(
            mean - first.summary[key], run.drawn.summary[key] - first.drawn.summary[key], images
        )
        for key, mean in run.summary.items()
    }


def _class_differences(truth: Annotations, first: Run, last: Run) -> Sequence[Difference | None]:
    if not (first.drawn and last.drawn):
        return [None] * len(first.precisions)
    cells = np.unique((truth.classes * len(truth) + truth.interaction_images)[~truth.ignored])
    images = np.bincount(cells // len(truth), minlength=len(first.precisions))
    means = (last.precisions - first.precisions).tolist()
    return list(map(Difference.of, means, last.drawn.aps - first.drawn.aps, images))


def _gallery(
    page: Page, truth: Annotations, runs: Sequence[Run], image_paths: Sequence[Path | None]
) -> dict[str, object]:
    """Return the lists of cases, each with the runs whose predictions it draws."""
    mistakes = [run.mistakes for run in runs if run.mistakes]
    lists = [
        *(("false positives", [n], own.false_positives) for n, own in enumerate(mistakes)),
        *(("misses", [n], own.misses) for n, own in enumerate(mistakes)),
    ]
    compared = {runs[0].name: mistakes[0].answers, runs[-1].name: mistakes[-1].answers}
    if len(compared) > 1:
        cases = find_differences(truth, compared, _available(image_paths))
        lists.append(("differences", [0, len(runs) - 1], cases))
    predicted: dict[int, list[list[float]]] = {}
    for case in (case for _, _, cases in lists for case in cases):
        boxes = [pair.object_box or pair.subject_box for pair in case.predicted if pair]
        predicted.setdefault(case.image, []).extend(boxes)
    images = page.add_images(truth, list(predicted), image_paths, predicted)
    return {
        "runs": [run.name for run in runs],
        "colours": _colours(runs),
        "classes": _class_names(truth),
        "true_pairs": _true_pairs(truth).tolist(),
        "images": dict(zip(predicted, images, strict=True)),
        "lists": lists,
    }


def _class_rows(truth: Annotations, runs: Sequence[Run]) -> list[_ClassRow]:
    names = _class_names(truth)
    counts = train_counts(truth.vocabulary)
    pairs = _true_pairs(truth)
    differences = _class_differences(truth, runs[0], runs[-1])
    return [
        {
            "name": names[n],
            "verb": verb,
            "object": obj or "(no object)",
            "trained": None if counts is None else int(counts[n]),
            "pairs": int(pairs[n]),
            "aps": [float(run.precisions[n]) for run in runs],
            "difference": differences[n],
        }
        for n, (verb, obj) in enumerate(truth.vocabulary.combination_names())
    ]


def _verb_spreads(classes: list[_ClassRow]) -> list[dict[str, object]]:
    """Return each verb's classes and each run's five quartile points, most objects first."""
    by_verb: dict[str, list[_ClassRow]] = {}
    for row in classes:
        by_verb.setdefault(row["verb"], []).append(row)
    return [
        {
            "verb": verb,
            "classes": rows,
            "quartiles": np.percentile([r["aps"] for r in rows], range(0, 101, 25), axis=0).T,
        }
        for verb, rows in sorted(by_verb.items(), key=lambda item: (-len(item[1]), item[0]))
    ]


def _training_chart(classes: list[_ClassRow]) -> dict[str, object] | None:
    """Return bars and ticks as percentages of a logarithmic axis, or None without counts."""
    if not classes or classes[0]["trained"] is None:
        return None
    ordered = sorted(classes, key=lambda row: -(row["trained"] or 0))
    top = max(ordered[0]["trained"] or 0, RARE_BELOW)

    def height(count: int) -> float:
        return round(100 * float(np.log1p(count) / np.log1p(top)), 2)

    return {
        "bars": [{**row, "height": height(row["trained"] or 0)} for row in ordered],
        "ticks": {10**power: height(10**power) for power in range(len(str(top)))},
        "objects": sorted({row["object"] for row in classes}),
    }
