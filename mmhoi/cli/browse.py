"""`mmhoi browse`: annotations, or a config's samples, drawn on their images."""

import argparse
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.datasets.splits import PARTS
from mmhoi.errors import InputError
from mmhoi.io.outputs import check_outputs, holding
from mmhoi.notices import notify
from mmhoi.visualization.browse import annotated_scenes, evenly_spaced, write_browser
from mmhoi.visualization.pages import Page

_CONFIG_SAMPLES = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="ANNOTATIONS|CONFIG",
        help="a file of any layout, a folder of parts, or a config",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="gets index.html")
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help=f"show N evenly spread images (default: all, or {_CONFIG_SAMPLES} of a config)",
    )
    sources.add_images_argument(parser, "the images")
    sources.add_reading_arguments(parser)
    group = parser.add_argument_group("a config")
    group.add_argument("--stage", choices=("train", "val", "test"), help="default: train")
    group.add_argument("--seed", type=int, metavar="N", help="of the augmentation (default: 0)")
    group.add_argument("--cfg-options", nargs="+", metavar="KEY=VALUE", help="override settings")


def run(args: argparse.Namespace) -> None:
    is_config = args.source.suffix in (".py", ".yml", ".yaml")
    _check_arguments(args, is_config)
    page = Page(args.out / "index.html")
    check_outputs([page.path], "page", [args.source, *sources.auxiliary_files(args)])
    with holding(args.out):
        if is_config:
            from mmhoi.cli.browse_config import browse_config

            browse_config(
                page,
                args.source.as_posix(),
                args.cfg_options,
                stage=args.stage or "train",
                limit=args.limit or _CONFIG_SAMPLES,
                seed=args.seed or 0,
            )
        else:
            _browse_annotations(args, page)
    print(f"Wrote {page.path}")


def _check_arguments(args: argparse.Namespace, is_config: bool) -> None:
    forbidden: tuple[str, ...]
    if is_config:
        forbidden = ("images", *sources.READING_OPTIONS)
        purpose = "annotations; a config takes --cfg-options"
    else:
        forbidden = ("stage", "seed", "cfg_options")
        purpose = "a .py config"
    for name in forbidden:
        if getattr(args, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}")
    if (args.limit is not None and args.limit < 1) or not 0 <= (args.seed or 0) < 2**32:
        raise InputError(f"--limit must be 1 or more, and --seed between 0 and {2**32 - 1}")


def _browse_annotations(args: argparse.Namespace, page: Page) -> None:
    parts = [path for name in PARTS if (path := args.source / f"{name}.json").is_file()]
    files = parts or [args.source]
    truth = sources.read_sources(args, *files)
    about = f"{len(truth):,} images, {len(truth.boxes):,} boxes, {len(truth.verbs):,} interactions."
    if args.limit and args.limit < len(truth):
        truth = truth.select(evenly_spaced(len(truth), args.limit))
        about += f" {len(truth):,} of the images are shown."
    paths = sources.find_image_files(args, files, truth.file_names.tolist())
    if missing := paths.count(None):
        about += f" The pictures of {missing:,} images were not found, so they are blank."
        notify(f"Shown blank, as their pictures were not found: {missing:,} images. See --images")
    scenes = annotated_scenes(page, truth, paths)
    write_browser(page, args.source.absolute().name, about, truth.vocabulary, scenes)
