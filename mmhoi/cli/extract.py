"""`mmhoi extract`: fill the feature cache ahead of training."""

import argparse

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.config_files import is_hoi_config
from mmhoi.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args)
    with running(cfg) as runner:
        if not (is_hoi_config(cfg) and runner.extract()):
            raise InputError(f"{args.config}: no dataset of it uses detected boxes")
