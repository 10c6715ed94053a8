#!/usr/bin/env python
"""Run one of the measurements that the docs report."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from mmhoi.cli.tables import print_table
from mmhoi.errors import InputError

BENCHMARKS = {
    "speed": "every feature against release 0.2.0, by command, from Python and exported",
    "map": "HICO-DET scoring against parsing the predictions",
    "scale": "loading, splitting and scoring ten times HICO-DET",
    "workers": "what a loader's worker copies of ten times HICO-DET",
    "context": "the context attention against Table 10's per-pair form",
    "adversary": "a CADG-JSD iteration over a baseline iteration",
    "three-branch": "a whole iteration over the backbone and the RoI blocks",
    "vsgat-head": "a VS-GAT training step against the per-edge form",
    "pair-token-heads": "UPT's and PViC's heads against twins in their authors' structure",
    "cache": "loading's share of a cached epoch, and memory",
    "detect": "everything around the detector, over the detector",
    "layout": "the shipped layout model on HICO-DET's annotated test pairs",
    "photographs": "the default and the layout model on V-COCO photographs",
    "phrases": "typed phrases on the photographs of Stanford 40 Actions",
    "people": "what is said of each person in crowds, with negated and absent phrases",
    "verbs": "fresh wordings of true verbs against absurd verbs, on the same objects",
    "teach": "teaching from a few examples, against typing the name",
    "search": "an index against detect, and a search among a million people",
    "own-verbs": "training from the default model on 40 and on 582 photographs",
    "deploy": "the default model in each arithmetic and exported, against transformers",
    "video": "episodes, events, speed and memory in videos",
    "serve": "the HTTP service against the Python call and a folder; overload; memory",
    "pages": "opening and filtering the pages of browse and report, in Chromium",
    "recipe": "a shipped config's images per second and peak memory",
    "generalization": "the adversaries, the controls and our recipe on unseen combinations",
    "shortcut": "mmhoi.adg in a plain PyTorch classifier with a shortcut",
}


def main() -> int:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="name", required=True, metavar="NAME")
    for name, summary in BENCHMARKS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.add_argument("--json", action="store_true", help="print one JSON object")
        if name in sys.argv[1:2]:
            benchmark = import_module(f"benchmarks.{name.replace('-', '_')}")
            if hasattr(benchmark, "add_arguments"):
                benchmark.add_arguments(subparser)
    args = parser.parse_args()
    try:
        with redirect_stdout(sys.stderr if args.json else sys.stdout):
            result = benchmark.run(args)
    except InputError as error:
        print(f"benchmark {args.name}: error: {error}", file=sys.stderr)
        return 1
    if args.json:
        print(json.dumps(result))
    elif rows := [(name, value) for name, value in result.items() if not isinstance(value, dict)]:
        print_table(
            ("Figure", "Value"), [(n, f"{v:.4g}" if isinstance(v, float) else v) for n, v in rows]
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
