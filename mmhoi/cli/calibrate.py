"""`mmhoi calibrate`: fit a checkpoint's bias for unseen combinations."""

import argparse
from pathlib import Path

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.cli.scores import size_text
from mmhoi.config_files import is_hoi_config
from mmhoi.errors import InputError
from mmhoi.io.outputs import check_outputs, output_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("checkpoint", metavar="CKPT")
    parser.add_argument(
        "--seen-cost",
        type=float,
        required=True,
        metavar="POINTS",
        help="how much R@1 on seen combinations to give up at most",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the calibrated checkpoint"
    )


def run(args: argparse.Namespace) -> None:
    from mmhoi.engine.calibration import (
        NO_CURVE,
        check_has_bias,
        checked_cost,
        copy_calibrated,
        fit_bias,
    )

    cost = checked_cost(args.seen_cost)
    cfg = load_config(args)
    if not is_hoi_config(cfg) or cfg.get("val_dataloader") is None:
        raise InputError(f"{args.config}: {NO_CURVE}")
    check_outputs([args.out], "model", [args.checkpoint, cfg.filename])
    cfg.update(load_from=args.checkpoint, resume=False, test_only=True, custom_hooks=[])
    with running(cfg) as runner:
        check_has_bias(runner)
        if not cfg.get("allow_trained_images"):
            runner.trained_on.check_images_unseen(runner.val_dataset, args.checkpoint)
        scores = runner.val()
        point = fit_bias(runner, cost)
        if point is None:
            raise InputError(f"{args.config}: {NO_CURVE}")
        if runner.rank == 0:
            with output_path(args.out, "model") as temporary:
                copy_calibrated(args.checkpoint, temporary, runner.model.network)
            print(f"\nValidation: {size_text(scores['images'], scores['true_pairs'])}")
            print(f"Seen R@1: {scores['seen/R@1']:.2f} -> {point.seen:.2f}")
            print(f"Unseen R@1: {scores['unseen/R@1']:.2f} -> {point.unseen:.2f}")
            print(f"Wrote {args.out}, with unseen_bias={point.bias:.4g}")
