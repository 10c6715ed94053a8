"""One HTML page that compares predictions by HICO-DET's mAP, and shows their mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from mmhoi.evaluation.alignment import align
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


class _ClassRow(TypedDict):
    """One class in the page's tables. ``trained`` and ``pairs`` count training and test pairs."""

    number: int
    verb: str
    object: str
    trained: int | None
    pairs: int
    aps: list[float]


@dataclass(frozen=True, eq=False)
class Run:
    """What the page shows of one predictions file.

    Attributes:
        precisions: (C,) AP in percent; NaN for a class with no true pair.
        missing: The number of images that have no predictions.
        unscored: The number of interactions that belong to no class.
        mistakes: None where there are no images to show them on.
    """

    name: str
    summary: dict[str, float]
    precisions: np.ndarray
    errors: dict[str, int]
    missing: int
    unscored: int
    mistakes: Mistakes | None


def measure(
    name: str,
    truth: Annotations,
    predictions: Predictions,
    protocol: str = "official",
    zero_shot: str | None = None,
    image_labels: ImageLabels | None = None,
    pictures: Sequence[Path | None] = (),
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


def _gallery(
    page: Page, truth: Annotations, runs: Sequence[Run], image_paths: Sequence[Path | None]
) -> dict[str, object]:
    """Return the lists of cases, each with the runs whose predictions it draws."""
    mistakes = [run.mistakes for run in runs if run.mistakes]
    views = []
    for number, (run, run_mistakes) in enumerate(zip(runs, mistakes, strict=True)):
        suffix = f" of {run.name}" if len(runs) > 1 else ""
        views.append((f"False positives{suffix}", [number], run_mistakes.false_positives))
        views.append((f"Misses{suffix}", [number], run_mistakes.misses))
    compared = {runs[0].name: mistakes[0], runs[-1].name: mistakes[-1]}
    if len(compared) > 1:
        cases = find_differences(truth, compared, _available(image_paths))
        views.append((f"Where {' and '.join(compared)} differ", [0, len(runs) - 1], cases))
    images = sorted({case.image for _, _, cases in views for case in cases})
    return {
        "runs": [run.name for run in runs],
        "classes": [" ".join(pair).strip() for pair in truth.vocabulary.combination_names()],
        "pictures": dict(zip(images, page.add_images(truth, images, image_paths), strict=True)),
        "views": views,
    }


def _class_rows(truth: Annotations, runs: Sequence[Run]) -> list[_ClassRow]:
    names = truth.vocabulary.combination_names()
    counts = train_counts(truth.vocabulary)
    pairs = np.bincount(truth.classes[~truth.ignored], minlength=len(names))
    return [
        {
            "number": n,
            "verb": verb,
            "object": obj or "(no object)",
            "trained": None if counts is None else int(counts[n]),
            "pairs": int(pairs[n]),
            "aps": [float(run.precisions[n]) for run in runs],
        }
        for n, (verb, obj) in enumerate(names)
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
