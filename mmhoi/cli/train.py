"""`mmhoi train`: train a model from a config."""

import argparse

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="CKPT",
        help="resume from a checkpoint; alone, from the work folder's last, if it has one",
    )
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--auto-scale-lr",
        action="store_true",
        help="scale the learning rates with the global batch",
    )


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args)
    if cfg.get("train_dataloader") is None:
        raise InputError(f"{args.config}: has no training data; it is for `mmhoi test`")
    if args.amp:
        if cfg.optim_wrapper.get("type", "OptimWrapper") not in ("OptimWrapper", "AmpOptimWrapper"):
            raise InputError(f"--amp would replace {cfg.optim_wrapper.type}; leave out one of them")
        cfg.optim_wrapper.type = "AmpOptimWrapper"
    if args.auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise InputError(f"{args.config}: --auto-scale-lr needs auto_scale_lr.base_batch_size")
        cfg.auto_scale_lr.enable = True
    if args.resume:
        cfg.resume = True if args.resume == "auto" else args.resume
    with running(cfg) as runner:
        runner.train()
