"""`mmhoi split`: the novel split, or a random one."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mmhoi.cli.sources import (
    add_images_argument,
    add_reading_arguments,
    auxiliary_files,
    find_image_files,
    read_sources,
)
from mmhoi.cli.tables import Cell, print_table
from mmhoi.datasets.fingerprints import find_duplicates
from mmhoi.datasets.splits import NO_DUPLICATES, PARTS, novel_split, random_split
from mmhoi.errors import InputError
from mmhoi.formats import write_annotations
from mmhoi.formats.parsing import prefix_errors
from mmhoi.io.images import image_problem
from mmhoi.io.outputs import check_outputs, holding, output_path, remove_output
from mmhoi.notices import notify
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
    add_images_argument(parser, "the images, so that duplicates stay in one part")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.group_by and args.protocol == "novel":
        raise InputError("--group-by needs --protocol random")
    paths = {name: args.out / f"{name}.json" for name in PARTS}
    check_outputs(paths.values(), "annotations", [*args.sources, *auxiliary_files(args)])
    annotations = read_sources(args, *args.sources)
    duplicates = _duplicates(args, annotations.file_names.tolist())
    with prefix_errors(", ".join(map(str, args.sources))):
        if args.protocol == "novel":
            parts = novel_split(annotations, args.seed, duplicates)
        else:
            parts = random_split(annotations, args.seed, args.group_by, duplicates)
    # No part is put in place until all are written: parts of two splits would share images.
    with holding(args.out), ExitStack() as stack:
        for name, part in parts.items():
            write_annotations(part, stack.enter_context(output_path(paths[name], "annotations")))
        for name, path in paths.items():
            if name not in parts and path.exists():
                remove_output(path, "annotations")
                notify(f"Removed {path}, a part of an earlier split")
    print(f"Wrote the {args.protocol} split of seed {args.seed} to {args.out}")
    headers = ("Part", "Images", "Triplets", "Classes", "Set aside")
    print_table(headers, [(name, *_counts(part)) for name, part in parts.items()])
    _print_shortfalls(annotations, parts)


def _duplicates(args: argparse.Namespace, names: list[str]) -> np.ndarray:
    """Return (K, 2) duplicate images, and tell the user which could not be compared."""
    # HICO-DET's split must be the same with and without its image files.
    if not (args.images or args.only_images_in) and all("HICO_" in name for name in names):
        return NO_DUPLICATES
    found = enumerate(find_image_files(args, args.sources, names))
    readable = {image: path for image, path in found if path and not image_problem(path)}
    if missing := len(names) - len(readable):
        notify(
            f"Not compared, as their pictures are missing or broken: {missing:,} of {len(names):,} "
            "images. With the pictures in --images DIR, copies of one stay in one part"
        )
    if not readable:
        return NO_DUPLICATES
    duplicates = np.array(list(readable))[find_duplicates(list(readable.values()))]
    if len(duplicates):
        notify(
            f"{len(np.unique(duplicates)):,} images have a duplicate; duplicates stay in one part"
        )
    return duplicates


def _counts(part: Annotations) -> tuple[Cell, ...]:
    classes = part.classes[~part.ignored]
    return len(part), len(classes), len(np.unique(classes)), int(part.ignored.sum())


def _print_shortfalls(annotations: Annotations, parts: dict[str, Annotations]) -> None:
    train = parts["train"]
    vocabulary = annotations.vocabulary
    verbs = [vocabulary.verbs[n] for n in np.setdiff1d(annotations.verbs, train.verbs)]
    objects = np.setdiff1d(annotations.object_labels, train.object_labels)
    if missing := verbs + [vocabulary.objects[n] for n in objects[objects >= 0]]:
        print(f"The data is too small to keep these in train: {', '.join(map(repr, missing))}")
    if empty := [name for name, part in parts.items() if part.ignored.all()]:
        print(f"The data is too small to give these parts any interaction: {', '.join(empty)}")
