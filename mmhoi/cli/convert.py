"""`mmhoi convert`: any annotation layout to ours."""

import argparse
from pathlib import Path

import numpy as np

from mmhoi.cli.sources import add_reading_arguments, auxiliary_files, read_sources
from mmhoi.cli.tables import print_table
from mmhoi.formats import write_annotations
from mmhoi.formats.image_files import with_sizes_from
from mmhoi.io.outputs import check_outputs, output_path
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.merging import with_boxes_merged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SRC", help="files to pool")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a JSON file")
    parser.add_argument(
        "--for-detector",
        action="store_true",
        help="merge duplicate boxes, for training a detector",
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs([args.out], "annotations", [*args.sources, *auxiliary_files(args)])
    annotations = read_sources(args, *args.sources)
    if args.only_images_in:
        annotations = with_sizes_from(annotations, args.only_images_in)
    if args.for_detector:
        annotations = with_boxes_merged(annotations)
    with output_path(args.out, "annotations") as temporary:
        write_annotations(annotations, temporary)
    print(
        f"Wrote {args.out}: {len(annotations):,} images, {len(annotations.boxes):,} boxes, "
        f"{len(annotations.verbs):,} interactions"
    )
    if unsized := np.count_nonzero(annotations.sizes.min(axis=1) == 0):
        print(f"{unsized:,} images have no size; --only-images-in DIR reads it from the pictures")
    _print_counts(annotations)


def _print_counts(annotations: Annotations) -> None:
    vocabulary = annotations.vocabulary
    combinations = [" ".join(pair).strip() for pair in vocabulary.combination_names()]
    for headers, names, indices in (
        (("Object", "Boxes"), vocabulary.objects, annotations.labels),
        (("Interaction", "Pairs"), combinations, annotations.classes),
    ):
        counts = np.bincount(indices, minlength=len(names)).tolist()
        print_table(headers, [row for row in zip(names, counts, strict=True) if row[1]])
