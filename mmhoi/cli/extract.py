"""`mmhoi extract`."""

import argparse

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    with running(load_config(args)) as runner:
        if not hasattr(runner, "extract") or not runner.extract():
            raise InputError(f"{args.config}: no dataset of it uses detected boxes")
