"""`mmhoi explain`."""

import argparse

from mmhoi.cli.inference import add_model_arguments, load_inferencer
from mmhoi.cli.tables import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="CKPT", help="default, layout or a checkpoint")
    parser.add_argument("image", metavar="IMAGE")
    add_model_arguments(parser)
    parser.add_argument("--top", type=int, default=3, metavar="N", help="how many pairs to explain")
    asked = parser.add_mutually_exclusive_group()
    asked.add_argument("--verb", help="explain this verb instead of each pair's best")
    asked.add_argument("--find", nargs="+", metavar="PHRASE", help="explain these phrases instead")


def run(args: argparse.Namespace) -> None:
    from mmhoi.apis.explain import explain

    options = args.top, args.verb, args.boxes, args.find
    written = explain(load_inferencer(args), args.image, args.out, *options)
    for path, caption in written.items():
        print(printable(f"{path}: {caption}"))
    if not written:
        print(printable(f"{args.image}: found no pair to explain"))
