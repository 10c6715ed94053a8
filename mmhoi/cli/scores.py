"""What `mmhoi test` and `mmhoi evaluate` print."""

from collections.abc import Mapping
from pathlib import Path

from mmhoi.cli.tables import print_table
from mmhoi.evaluation.trade_off import COSTS, Curve
from mmhoi.io.outputs import output_path


def print_test_scores(scores: Mapping[str, float], curve: Curve | None, folder: str) -> None:
    """Print a row for each part of the split, as in the papers, or else a plain list.

    Args:
        folder: Where the curve is written, if there is one.
    """
    parts: dict[str, dict[str, float]] = {}
    for key, value in scores.items():
        part, _, name = key.partition("/")
        if "/" in name:
            parts.setdefault(part, {})[name] = value
    if not parts:
        print_table(("Metric", "Score"), scores.items())
    else:
        names = list(dict.fromkeys(name for row in parts.values() for name in row))
        print_table(("Part", *names), [(part, *map(row.get, names)) for part, row in parts.items()])
        print()
        for part in parts:
            print(f"{part}: {size_text(scores[f'{part}/images'], scores[f'{part}/true_pairs'])}")
    if curve is not None:
        print_curve(curve, scores)
        write_curve(curve, Path(folder, "curve.csv"))
        print(f"The whole curve: {Path(folder, 'curve.csv')}")


def size_text(images: float, true_pairs: float) -> str:
    """Return the size of the ground truth that a score was computed on."""
    return f"{images:,.0f} images, {true_pairs:,.0f} true pairs"


def print_curve(curve: Curve, scores: Mapping[str, float]) -> None:
    """Print the curve at a few points, beside the scores with no added bias."""
    rows = [("as it is", 0.0, scores["seen/R@1"], scores["unseen/R@1"])]
    rows += [(f"at most {cost}", *curve.at_cost(cost)) for cost in (0, *COSTS, 100)]
    print_table(("Seen recall given up", "Added bias", "Seen R@1", "Unseen R@1"), rows)
    print(f"\nArea under the curve: {scores['unseen/area']:.2f}")
    print(f"Unseen classes' mAP: {scores['unseen/mAP']:.2f}")


def write_curve(curve: Curve, path: Path) -> None:
    """Write every point as CSV."""
    with output_path(path, "table") as temporary:
        temporary.write_text(curve.to_csv(), encoding="utf-8")
