"""Several models' scores over the same seeds, with their paired differences."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from mmhoi.io.spreadsheets import csv_row
from mmhoi.notices import printable

Scores = Mapping[str, float]

_LATEX_ESCAPES = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"},
}


class Estimate(NamedTuple):
    """A mean over seeds, its standard deviation and its 95% CI. With one seed they are NaN."""

    seeds: int
    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """Use Student's t. NaNs stand for seeds that gave no value."""
        values = values[~np.isnan(values)]
        count = len(values)
        if count < 2:
            return cls(count, float(values[0]) if count else np.nan, np.nan, np.nan, np.nan)
        mean = float(values.mean())
        deviation = float(values.std(ddof=1))
        margin = float(stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count))
        return cls(count, mean, deviation, mean - margin, mean + margin)

    def as_score(self) -> str:
        """Return the mean and the standard deviation."""
        if self.seeds < 2:
            return f"{self.mean:.2f}" if self.seeds else "-"
        return f"{self.mean:.2f} ± {self.deviation:.2f}"

    def as_difference(self) -> str:
        """Return the mean and its interval, with a star if that excludes zero."""
        if self.seeds < 2:
            return f"{self.mean:+.2f}" if self.seeds else "-"
        star = "*" if self.low > 0 or self.high < 0 else ""
        return f"{self.mean:+.2f} ({self.low:+.2f}, {self.high:+.2f}){star}"


class Table(NamedTuple):
    """Cells of plain text; the first column holds names."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        """Return the caption and a pipe table."""

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(_markdown_text, cells))} |"

        rule = "|---|" + "---:|" * (len(self.headers) - 1)
        lines = [_markdown_text(self.caption), "", line(self.headers), rule, *map(line, self.rows)]
        return "\n".join(lines) + "\n"

    def latex(self) -> str:
        """Return a table for the booktabs package."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex_text, cells)) + r" \\"

        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex_text(self.caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.headers) - 1)}}}",
            r"\toprule",
            line(self.headers),
            r"\midrule",
            *map(line, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Comparison:
    """Several models' runs. Pairing them by seed removes the variation that the split causes.

    Attributes:
        runs: Each model's scores, in the order of ``seeds``.
        reference: The baseline, whose scores are subtracted from the others'.
    """

    runs: Mapping[str, Sequence[Scores]]
    seeds: Sequence[int]
    reference: str

    def keys(self) -> list[str]:
        """Return every metric that some run has."""
        all_runs = (run for runs in self.runs.values() for run in runs)
        return list(dict.fromkeys(key for run in all_runs for key in run))

    def values(self, model: str, key: str) -> np.ndarray:
        """Return a value for each seed, NaN where there is none."""
        return np.array([run.get(key, np.nan) for run in self.runs[model]], float)

    def score(self, model: str, key: str) -> Estimate:
        """Return a model's mean."""
        return Estimate.of(self.values(model, key))

    def difference(self, model: str, key: str) -> Estimate:
        """Return a model's paired difference from the reference."""
        return Estimate.of(self.values(model, key) - self.values(self.reference, key))

    def tables(self, keys: Sequence[str]) -> list[Table]:
        """Return the scores and, with several models, the differences."""
        headers = ("Model", *keys)
        others = [name for name in self.runs if name != self.reference]
        scores = [
            (model, *(self.score(model, key).as_score() for key in keys)) for model in self.runs
        ]
        differences = [
            (model, *(self.difference(model, key).as_difference() for key in keys))
            for model in others
        ]
        spread = f"Mean ± standard deviation over {len(self.seeds)} seeds"
        intervals = "with their 95% intervals; * marks those that exclude zero"
        if len(self.seeds) == 1:
            spread = "One seed"
            intervals = "with no intervals, as there is one seed"
        tables = [
            Table(f"{spread}{self._sizes()}.", headers, scores),
            Table(f"Paired differences from {self.reference}, {intervals}.", headers, differences),
        ]
        return [table for table in tables if table.rows]

    def summary_csv(self) -> str:
        """Return a row for each model and metric."""
        rows: list[Sequence[str | float]] = [
            (
                "model",
                "metric",
                "seeds",
                "mean",
                "std",
                "reference",
                "difference",
                "low_95",
                "high_95",
            )
        ]
        for model in self.runs:
            for key in self.keys():
                seeds, mean, deviation, _, _ = self.score(model, key)
                _, difference, _, low, high = self.difference(model, key)
                rows.append(
                    (model, key, seeds, mean, deviation, self.reference, difference, low, high)
                )
        return _csv(rows)

    def runs_csv(self) -> str:
        """Return a row for each model and seed."""
        keys = self.keys()
        rows: list[Sequence[str | float]] = [
            [model, seed, *(run.get(key, np.nan) for key in keys)]
            for model, runs in self.runs.items()
            for seed, run in zip(self.seeds, runs, strict=True)
        ]
        return _csv([("model", "seed", *keys), *rows])

    def _sizes(self) -> str:
        images = self.score(self.reference, "images").mean
        pairs = self.score(self.reference, "true_pairs").mean
        if np.isnan(images):
            return ""
        return f"; a test has {images:,.0f} images and {pairs:,.0f} true pairs on average"


def _csv(rows: Iterable[Sequence[str | float]]) -> str:
    def cell(value: str | float) -> str | float | None:
        if isinstance(value, str):
            return value
        return None if np.isnan(value) else round(value, 6)

    return "".join(csv_row(map(cell, row)) for row in rows)


def _markdown_text(text: str) -> str:
    # An underscore inside a word is not markup, so it needs no escape.
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    return re.sub(
        r"(?<!\w)-(?=\d)", "$-$", printable(text).translate(str.maketrans(_LATEX_ESCAPES))
    )
