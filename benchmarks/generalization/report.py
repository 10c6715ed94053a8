"""The trials as tables and as a plot."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.generalization.trials import PARTS
from mmhoi.cli.tables import print_table
from mmhoi.files import atomic_path

Results = dict[str, list[dict[str, float]]]  # Each method's figures, draw by draw.

TITLES = {"labels": "Real HICO-DET labels, true boxes, no pixels", "scenes": "Generated scenes"}
RECALLS = ("predcls/R@1", "predcls/R@5", "preddet/R@5", "preddet/R@10")
DIAGNOSTICS = ("test/predcls/filtered_R@1", "test/predcls/mR@1", "leak/nats", "norm")
MARKERS = "oPs^DXv"


def mean_of(draws: list[dict[str, float]], key: str) -> float:
    """Return a figure's mean over the draws."""
    return statistics.mean(draw[key] for draw in draws)


def print_tables(setting: str, results: Results) -> None:
    """Print the form of the ADG paper's Table 3, a part at a time, and then the diagnostics."""
    print(f"\n{TITLES[setting]}: mean ± standard deviation over the draws")
    for keys in (*([f"{part}/{key}" for key in RECALLS] for part in PARTS), DIAGNOSTICS):
        rows = [(method, *(_cell(draws, key) for key in keys)) for method, draws in results.items()]
        print_table(("Method", *keys), rows)


def plot(results: dict[str, Results], path: Path) -> None:
    """Plot seen against unseen recall: each draw small, their mean large."""
    figure = Figure(figsize=(5.5 * len(results), 4.6), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (setting, own) in zip(panels, results.items(), strict=True):
        for number, (method, draws) in enumerate(own.items()):
            seen, unseen = (
                [draw[f"{part}/predcls/R@1"] for draw in draws] for part in ("trainval", "test")
            )
            style = {"color": f"C{number}", "marker": MARKERS[number]}
            axes.scatter(seen, unseen, s=16, alpha=0.4, **style)
            axes.scatter(
                statistics.mean(seen), statistics.mean(unseen), s=90, label=method, **style
            )
        axes.set(
            title=TITLES[setting],
            xlabel="Seen: trainval PredCls R@1",
            ylabel="Unseen: test PredCls R@1",
        )
        axes.grid(alpha=0.3)
    panels[-1].legend()
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=100)


def _cell(draws: list[dict[str, float]], key: str) -> str | None:
    if key not in draws[0]:
        return None
    digits = 2 if key == "leak/nats" else 1
    spread = statistics.stdev(draw[key] for draw in draws)
    return f"{mean_of(draws, key):.{digits}f} ± {spread:.{digits}f}"
