"""`mmhoi test`."""

import argparse
from pathlib import Path

from mmhoi.cli.running import add_config_arguments, is_hoi_config, load_config, running
from mmhoi.cli.tables import print_table
from mmhoi.errors import InputError
from mmhoi.files import refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "checkpoint", nargs="?", metavar="CKPT", help="only Frequency does without one"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the predictions")
    parser.add_argument("--show-dir", metavar="DIR", help="write a picture of each image")
    parser.add_argument(
        "--allow-trained-images",
        action="store_true",
        help="test even on images that the checkpoint was trained on",
    )


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args)
    cfg.update(load_from=args.checkpoint, resume=False, test_only=True)
    if args.allow_trained_images:
        cfg.allow_trained_images = True
    if (args.out or args.show_dir) and not is_hoi_config(cfg):
        raise InputError(f"{args.config}: --out and --show-dir are for HOI models, not detectors")
    if args.out:
        refuse_overwriting([args.out], [Path(args.checkpoint or args.config), Path(args.config)])
        cfg.test_evaluator.out_file = str(args.out)
    if args.show_dir:
        cfg.default_hooks.visualization.show_dir = args.show_dir
    with running(cfg) as runner:
        scores = runner.test()
        if runner.rank == 0:
            _print_scores(scores)


def _print_scores(scores: dict[str, float]) -> None:
    """Print a row for each part of the split, as in the papers, or else a plain list."""
    parts: dict[str, dict[str, float]] = {}
    for key, value in scores.items():
        part, _, name = key.partition("/")
        if "/" in name:
            parts.setdefault(part, {})[name] = value
    if not parts:
        print_table(("Metric", "Score"), scores.items())
        return
    names = list(dict.fromkeys(name for row in parts.values() for name in row))
    print_table(("Part", *names), [(part, *map(row.get, names)) for part, row in parts.items()])
