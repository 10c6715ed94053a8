"""The plot of `mmhoi compare`."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmhoi.evaluation.comparison import Comparison
from mmhoi.evaluation.trade_off import COST_GRID
from mmhoi.notices import printable

# Each model's curves, seed by seed, as `Curve.sampled` gives them.
Curves = Mapping[str, Sequence[Sequence[Sequence[float]]]]
_MARKERS = "osD^vPX<>h"


class _Style(TypedDict):
    color: str
    marker: str


def plot_comparison(comparison: Comparison, curves: Curves, key: str) -> Figure:
    """Draw the mean curves if there are any, and each seed's difference in the metric ``key``."""
    figure = Figure(figsize=(11 if curves else 6, 4.6), layout="constrained")
    panels = figure.subplots(1, 1 + bool(curves), squeeze=False)[0]
    if curves:
        draw_curves(panels[0], comparison, curves)
    _draw_differences(panels[-1], comparison, key)
    return figure


def draw_curves(axes: Axes, comparison: Comparison, curves: Curves) -> None:
    """Average each model's curves at equal drops in seen recall. A marker shows no bias."""
    handles = []
    for number, model in enumerate(comparison.runs):
        if model in curves:
            seen, unseen = np.reshape(curves[model], (-1, 2, len(COST_GRID))).mean(axis=0)
            axes.plot(seen, unseen, color=f"C{number}")
            point = (comparison.score(model, f"{kind}/R@1").mean for kind in ("seen", "unseen"))
            handles += axes.plot(*point, label=model, markersize=8, **_style(number))
    legend = axes.legend(handles, [printable(str(handle.get_label())) for handle in handles])
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Seen R@1", ylabel="Unseen R@1", title="As the unseen bias varies")
    axes.grid(alpha=0.3)


def _draw_differences(axes: Axes, comparison: Comparison, key: str) -> None:
    for number, model in enumerate(comparison.runs):
        differences = comparison.values(model, key) - comparison.values(comparison.reference, key)
        axes.plot(
            differences, np.full(len(differences), number), ".", color=f"C{number}", alpha=0.4
        )
        difference = comparison.difference(model, key)
        axes.errorbar(
            difference.mean,
            number,
            xerr=difference.high - difference.mean,
            capsize=4,
            **_style(number),
        )
    axes.axvline(0, color="grey", linewidth=1)
    axes.set_yticks(range(len(comparison.runs)), map(printable, comparison.runs), parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(printable(f"{key}, less that of {comparison.reference}"), parse_math=False)
    axes.set_title("Each seed, and the 95% interval")


def _style(number: int) -> _Style:
    return {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
