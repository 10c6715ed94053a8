"""The arguments shared by the commands that read annotations."""

import argparse
from pathlib import Path

from mmhoi.errors import InputError
from mmhoi.evaluation.hico import PROTOCOLS
from mmhoi.formats import read_annotations, results
from mmhoi.formats.image_files import find_image_folders, find_images
from mmhoi.formats.image_labels import read_image_labels
from mmhoi.formats.options import CHOICES
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import ZERO_SHOT_PROTOCOLS, ImageLabels
from mmhoi.structures.predictions import Predictions

READING_OPTIONS = ("subset", "coco", "only_images_in", "box_base", "verbs", "names")


def add_reading_arguments(parser: argparse.ArgumentParser, subset: str | None = None) -> None:
    """Add the options of `read_annotations`, with ``subset`` as the default subset."""
    group = parser.add_argument_group("reading annotations")
    group.add_argument(
        "--subset",
        choices=CHOICES["subset"],
        default=subset,
        help=f"the half of anno_bbox.mat to read (default: {subset or 'both'})",
    )
    group.add_argument(
        "--coco", type=Path, metavar="FILE", help="the COCO instances file of official V-COCO"
    )
    group.add_argument(
        "--only-images-in",
        type=Path,
        metavar="DIR",
        help="keep only the images that are in this folder or its subfolders",
    )
    group.add_argument(
        "--box-base",
        type=int,
        choices=(0, 1),
        help="the first pixel's number in PPDM, QPIC and UnRel files "
        "(default: 0 for train2015 and V-COCO images, else 1)",
    )
    group.add_argument(
        "--verbs",
        choices=CHOICES["verbs"],
        help="whose verbs a PPDM or QPIC file numbers (default: from its images and objects)",
    )
    group.add_argument(
        "--names",
        type=Path,
        metavar="FILE",
        help='the names of other classes in a PPDM or QPIC file: {"objects": {"1": "person"}, '
        '"verbs": {"1": "hold"}}',
    )


def add_images_argument(parser: argparse.ArgumentParser, purpose: str) -> None:
    """Add the option that `images_of` follows."""
    text = f"{purpose} (default: a folder beside the input, or in the working folder)"
    parser.add_argument("--images", type=Path, metavar="DIR", help=text)


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the settings that `evaluate` and `report` share."""
    parser.add_argument(
        "--allow-unknown",
        action="store_true",
        help="accept predicted verbs and objects that the truth does not list",
    )
    group = parser.add_argument_group("HICO-DET mAP")
    group.add_argument(
        "--protocol",
        choices=PROTOCOLS,
        default="official",
        help="whose rules to follow (default: official)",
    )
    group.add_argument(
        "--zero-shot", choices=ZERO_SHOT_PROTOCOLS, help="also give the unseen and seen classes"
    )
    group.add_argument(
        "--image-labels", type=Path, metavar="anno.mat", help="also give the Known Object mode"
    )


def read_sources(args: argparse.Namespace, *paths: Path) -> Annotations:
    """Read annotations as the arguments say."""
    annotations = read_annotations(*paths, **{key: getattr(args, key) for key in READING_OPTIONS})
    if not len(annotations):
        where = f" that lies in {args.only_images_in}" if args.only_images_in else ""
        raise InputError(f"{', '.join(map(str, paths))}: holds no image{where}")
    return annotations


def read_truth(args: argparse.Namespace) -> Annotations:
    """Read ``args.truth``, which must have something to score."""
    truth = read_sources(args, args.truth)
    if truth.ignored.all():
        raise InputError(f"{args.truth}: holds no interactions to score")
    return truth


def read_results(
    args: argparse.Namespace, path: Path, truth: Annotations, metric: str
) -> Predictions:
    """Read predictions in any layout, to be scored by ``metric``."""
    if metric != "vcoco" and results.layout_of(path) == "pickle":
        raise InputError(
            f"{path}: V-COCO's pickle names no object's class, so it needs --metric vcoco"
        )
    options = {name: getattr(args, name) for name in ("box_base", "verbs", "names")}
    return results.read_results(path, truth, **options)


def find_image_files(
    args: argparse.Namespace, files: list[Path], names: list[str]
) -> list[Path | None]:
    """Return the path of each named image, or None. By default, look beside ``files``."""
    if args.images and not args.images.is_dir():
        raise InputError(f"{args.images}: no such folder")
    given = args.images or getattr(args, "only_images_in", None)
    return find_images(names, *([given] if given else find_image_folders(files, names)))


def auxiliary_files(args: argparse.Namespace) -> list[Path | None]:
    """Return the further input files that the shared options name."""
    return [args.coco, args.names, getattr(args, "image_labels", None)]


def image_labels_of(args: argparse.Namespace) -> ImageLabels | None:
    """Read ``--image-labels``, if it is given."""
    return args.image_labels and read_image_labels(args.image_labels, args.subset)
