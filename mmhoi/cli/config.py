"""`mmhoi config`: print a config, merged with its bases and the command line."""

import argparse

from mmhoi.cli.running import add_options_argument, merged_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a path, or mmhoi::NAME for a shipped one")
    add_options_argument(parser, "override settings, such as train_cfg.max_iters=4")


def run(args: argparse.Namespace) -> None:
    from mmhoi.engine.overrides import resolve_data_overrides

    # Resolved, the text means the same as a config of its own.
    print(resolve_data_overrides(merged_config(args.config, args.cfg_options)).pretty_text, end="")
