"""One self-contained HTML page that compares predictions by HICO-DET's mAP."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.breakdown import count_errors
from mmhoi.evaluation.hico import RARE_BELOW, score_hico, train_counts
from mmhoi.files import PathLike
from mmhoi.outputs import output_path
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import ImageLabels
from mmhoi.structures.predictions import Predictions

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


@dataclass(frozen=True, eq=False)
class Run:
    """What the page shows of one predictions file.

    Attributes:
        precisions: (C,) AP in percent; NaN for a class with no true pair.
        missing: The number of images that have no predictions.
        unscored: The number of interactions that belong to no class.
    """

    name: str
    summary: dict[str, float]
    precisions: np.ndarray
    errors: dict[str, int]
    missing: int
    unscored: int


def measure(
    name: str,
    truth: Annotations,
    predictions: Predictions,
    protocol: str = "official",
    zero_shot: str | None = None,
    image_labels: ImageLabels | None = None,
) -> Run:
    """Score one file. The result is small, so that files can be read one after another."""
    found = align(truth, predictions)
    result = score_hico(truth, found, protocol, image_labels)
    return Run(
        name=name,
        summary=result.summary(zero_shot),
        precisions=100 * result.default,
        errors=count_errors(result),
        missing=len(truth) - len(predictions),
        unscored=int(np.count_nonzero(found.classes < 0)),
    )


def write_report(
    path: PathLike, truth: Annotations, title: str, protocol: str, runs: Sequence[Run]
) -> None:
    """Write the page. It loads nothing from elsewhere, and every name in it is escaped."""
    classes = _class_rows(truth, runs)
    scored = [row for row in classes if row["pairs"]]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["commas"] = "{:,}".format
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        title=title,
        protocol=protocol,
        images=len(truth),
        runs=runs,
        columns={key: name for key, name in _COLUMNS.items() if key in runs[0].summary},
        classes=scored,
        spreads=_spreads(scored),
        training=_training_chart(classes),
        rare_below=RARE_BELOW,
    )
    with output_path(path, "page") as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _class_rows(truth: Annotations, runs: Sequence[Run]) -> list[dict[str, Any]]:
    names, counts = truth.vocabulary.combination_names(), train_counts(truth.vocabulary)
    pairs = np.bincount(truth.classes[~truth.ignored], minlength=len(names))
    return [
        {
            "verb": verb,
            "object": thing or "(no object)",
            "trained": None if counts is None else int(counts[n]),
            "pairs": int(pairs[n]),
            "aps": [float(run.precisions[n]) for run in runs],
        }
        for n, (verb, thing) in enumerate(names)
    ]


def _spreads(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each verb's classes and each run's five quartile points, most objects first."""
    by_verb: dict[str, list[dict[str, Any]]] = {}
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


def _training_chart(classes: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return bars and ticks as percentages of a logarithmic axis, or None without counts."""
    if not classes or classes[0]["trained"] is None:
        return None
    ordered = sorted(classes, key=lambda row: -row["trained"])
    top = max(ordered[0]["trained"], RARE_BELOW)

    def height(count: int) -> float:
        return round(100 * float(np.log1p(count) / np.log1p(top)), 2)

    return {
        "bars": [row | {"height": height(row["trained"])} for row in ordered],
        "ticks": {10**power: height(10**power) for power in range(len(str(top)))},
        "objects": sorted({row["object"] for row in classes}),
    }
