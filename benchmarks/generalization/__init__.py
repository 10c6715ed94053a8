"""The studies of docs/generalization.md. Each is one call of `mmhoi compare`."""

import argparse
import os
from pathlib import Path

from benchmarks.generalization.studies import STUDIES, Model
from mmhoi.cli import compare
from mmhoi.errors import InputError
from mmhoi.evaluation.comparison import Comparison
from mmhoi.io.outputs import output_path

FIGURES = {"seen": "seen/R@1", "unseen": "unseen/R@1", "area": "unseen/area", "map": "unseen/mAP"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--setting", choices=STUDIES, default="labels")
    parser.add_argument(
        "--models", nargs="+", metavar="NAME", help="or 'ladder', or 'all' with the ablations"
    )
    parser.add_argument("--seeds", type=int, help="default: 3, or the photographs' 10 folds")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/generalization"))


def run(args: argparse.Namespace) -> dict[str, dict[str, float]]:
    comparison = run_study(args.setting, args.models, args.seeds, args.jobs, args.work_dir)
    return {
        model: {name: comparison.score(model, key).mean for name, key in FIGURES.items()}
        for model in comparison.runs
    }


def run_study(
    setting: str, names: list[str] | None, seeds: int | None, jobs: int, work_dir: Path
) -> Comparison:
    """Write a config for each model, and compare them. The first is the reference."""
    study = STUDIES[setting]()
    out = work_dir / setting
    known = study.models | study.further
    if names == ["all"]:
        names = list(known)
    elif names == ["ladder"]:
        names = ["baseline", *(name for name in known if name.startswith("ladder_")), "cadg_jsd"]
    elif not names:
        names = list(study.models)
    if not set(names) <= set(known):
        raise InputError(f"the models of this setting are {', '.join(known)}")
    configs = [_write_config(out / "configs" / f"{name}.py", known[name]) for name in names]
    parser = argparse.ArgumentParser()
    compare.add_arguments(parser)
    options = ["--seeds", seeds or study.seeds, "--jobs", jobs, "--out", out]
    options += ["--cfg-options", *study.options] if study.options else []
    return compare.compare(parser.parse_args(map(str, [*configs, *options])))


def _write_config(path: Path, model: Model) -> Path:
    settings = {"_base_": [model.base], **model.changes}
    with output_path(path, "table") as scratch:
        lines = (f"{key} = {value!r}\n" for key, value in settings.items())
        scratch.write_text("".join(lines), encoding="utf-8")
    return path
