"""`mmhoi compare`: train and test configs over several seeds, and tabulate them."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from mmhoi.cli.running import add_overrides_argument, load_config
from mmhoi.cli.tables import print_table
from mmhoi.cli.trials import Result, Trial, run_trials, seeded_split_datasets
from mmhoi.errors import InputError
from mmhoi.evaluation.comparison import Comparison
from mmhoi.io.outputs import check_outputs, holding, output_path
from mmhoi.notices import notify, printable
from mmhoi.visualization.comparison_plot import Curves, plot_comparison

TABLES = ("table.md", "table.tex", "table.csv", "runs.csv")
PLOT = "curves.png"
# The columns are the first of these groups that the runs have.
COLUMNS = (
    ("unseen/area", "unseen/mAP", "seen/R@1", "unseen/R@1", "unseen/R@1_for_5"),
    ("hico/full", "hico/rare", "hico/non_rare", "hico/unseen", "hico/seen"),
    ("predcls/R@1", "predcls/R@5", "preddet/R@5", "preddet/R@10"),
    ("vcoco/role_s1", "vcoco/role_s2", "vcoco/agent"),
    ("vcoco/pair_map",),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("configs", nargs="+", metavar="CONFIG", help="paths, or mmhoi::NAME")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--out", type=Path, default=Path("work_dirs/compare"), metavar="DIR", help="runs and tables"
    )
    parser.add_argument(
        "--reference", metavar="NAME", help="the model to take differences from; default: the first"
    )
    parser.add_argument(
        "--metrics", nargs="+", metavar="KEY", help="the columns, such as predcls/mR@1"
    )
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="runs in parallel")
    add_overrides_argument(parser, "override settings of every config")


def run(args: argparse.Namespace) -> None:
    compare(args)


def compare(args: argparse.Namespace) -> Comparison:
    """Run what has not run yet, then print and write the tables."""
    if min(args.seeds, args.jobs) < 1 or args.first_seed < 0:
        raise InputError("--seeds and --jobs must be 1 or more, and --first-seed 0 or more")
    names = _names(args.configs)
    configs = {name: _load(path, args) for name, path in zip(names, args.configs, strict=True)}
    reference = args.reference or next(iter(configs))
    if reference not in configs:
        raise InputError(f"--reference is {reference!r}; choose among {', '.join(configs)}")
    check_outputs([args.out / name for name in TABLES], "table")
    check_outputs([args.out / PLOT], "drawing")
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    with holding(args.out):
        results = _results(configs, seeds, args.out, args.jobs)
        scores = {name: [run["scores"] for run in runs] for name, runs in results.items()}
        curves = {
            name: [run["curve"] for run in runs if run["curve"]] for name, runs in results.items()
        }
        comparison = Comparison(scores, seeds, reference)
        keys = _columns(comparison.keys(), args.metrics)
        _report(comparison, {name: own for name, own in curves.items() if own}, keys, args.out)
    return comparison


def _load(config: str, args: argparse.Namespace) -> Config:
    one_rank = {"config": config, "work_dir": str(args.out), "launcher": "none", "local_rank": 0}
    cfg = load_config(argparse.Namespace(**vars(args), **one_rank))
    if cfg.get("test_dataloader") is None:
        raise InputError(f"{config}: has no test data")
    if not seeded_split_datasets(cfg):
        notify(f"{config}: its parts are fixed, so the seeds vary only its training")
    return cfg


def _names(configs: Sequence[str]) -> list[str]:
    """Name each config by its file, with as many folders as it takes to tell them apart."""
    paths = [Path(name.replace("mmhoi::", "/mmhoi/")).resolve().with_suffix("") for name in configs]
    if len(set(paths)) < len(paths):
        raise InputError("a config is listed twice")

    def name(path: Path) -> str:
        others = [other.parts for other in paths if other != path]
        depth = 1
        while any(parts[-depth:] == path.parts[-depth:] for parts in others):
            depth += 1
        return "/".join(path.parts[1:][-depth:])

    return [name(path) for path in paths]


def _results(
    configs: dict[str, Config], seeds: range, out: Path, jobs: int
) -> dict[str, list[Result]]:
    # Seed by seed, so that a mistake in any config shows early.
    trials = [Trial.of(name, cfg, seed, out) for seed in seeds for name, cfg in configs.items()]
    pending = [trial for trial in trials if trial.result() is None]
    notify(f"{len(pending)} of {len(trials)} runs to do; their logs go under {out / 'runs'}")
    for number, trial in enumerate(run_trials(pending, jobs), 1):
        notify(f"{number}/{len(pending)}: {trial.name}, seed {trial.seed}")
    return {
        name: [result for trial in trials if trial.name == name and (result := trial.result())]
        for name in configs
    }


def _columns(known: Sequence[str], wanted: Sequence[str] | None) -> Sequence[str]:
    for key in wanted or ():
        if key not in known:
            raise InputError(f"no run has the metric {key!r}; they have {', '.join(known)}")
    groups = ([key for key in group if key in known] for group in COLUMNS if group[0] in known)
    return wanted or next(groups, [key for key in known if not key.startswith("val/")])


def _report(comparison: Comparison, curves: Curves, keys: Sequence[str], out: Path) -> None:
    tables = comparison.tables(keys)
    texts = (
        "\n".join(table.markdown() for table in tables),
        "\n".join(table.latex() for table in tables),
        comparison.summary_csv(),
        comparison.runs_csv(),
    )
    for name, text in zip(TABLES, texts, strict=True):
        with output_path(out / name, "table") as temporary:
            temporary.write_text(text, encoding="utf-8", newline="")
    with output_path(out / PLOT, "drawing") as temporary:
        plot_comparison(comparison, curves, keys[0]).savefig(temporary, dpi=100)
    for table in tables:
        print(f"\n{printable(table.caption)}")
        print_table(table.headers, table.rows)
    print(f"\nWrote {', '.join(TABLES)} and {PLOT} in {out}")
