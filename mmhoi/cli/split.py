"""`mmhoi split`: the novel split, or a random one."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mmhoi.cli.sources import add_reading_arguments, read_sources
from mmhoi.cli.tables import Cell, print_table
from mmhoi.datasets.formats import write_annotations
from mmhoi.datasets.formats.parsing import blaming
from mmhoi.datasets.splits import novel_split, random_split
from mmhoi.errors import InputError
from mmhoi.files import atomic_path, refuse_overwriting
from mmhoi.structures.annotations import Annotations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SRC", help="files to pool")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="one file per part")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--protocol",
        choices=("novel", "random"),
        default="novel",
        help="novel (the default) holds out verb-object combinations; random holds out images",
    )
    parser.add_argument(
        "--group-by", choices=("folder",), help="keep each folder's images in one random part"
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.group_by and args.protocol == "novel":
        raise InputError("--group-by needs --protocol random")
    annotations = read_sources(args, *args.sources)
    with blaming(", ".join(map(str, args.sources))):
        if args.protocol == "novel":
            parts = novel_split(annotations, args.seed)
        else:
            parts = random_split(annotations, args.seed, args.group_by)
    # No part is put in place until all are written: parts of two splits would share images.
    with ExitStack() as stack:
        for name, part in parts.items():
            path = args.out / f"{name}.json"
            refuse_overwriting([path], [*args.sources, args.coco])
            write_annotations(part, stack.enter_context(atomic_path(path)))
    print(f"Wrote the {args.protocol} split of seed {args.seed} to {args.out}")
    headers = ("Part", "Images", "Triplets", "Classes", "Set aside")
    print_table(headers, [(name, *_counts(part)) for name, part in parts.items()])
    _print_shortfalls(annotations, parts)


def _counts(part: Annotations) -> tuple[Cell, ...]:
    classes = part.classes[~part.ignored]
    return len(part), len(classes), len(np.unique(classes)), int(part.ignored.sum())


def _print_shortfalls(whole: Annotations, parts: dict[str, Annotations]) -> None:
    train, vocabulary = parts["train"], whole.vocabulary
    verbs = [vocabulary.verbs[n] for n in np.setdiff1d(whole.verbs, train.verbs)]
    objects = np.setdiff1d(whole.object_labels, train.object_labels)
    if lacking := verbs + [vocabulary.objects[n] for n in objects[objects >= 0]]:
        print(f"The data is too small to keep these in train: {', '.join(map(repr, lacking))}")
    if empty := [name for name, part in parts.items() if part.ignored.all()]:
        print(f"The data is too small to give these parts any interaction: {', '.join(empty)}")
