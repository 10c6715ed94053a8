"""`mmhoi browse`: annotations, or a config's samples, drawn on their pictures."""

import argparse
from pathlib import Path

from mmhoi.cli import sources
from mmhoi.datasets.splits import PARTS
from mmhoi.notices import notify
from mmhoi.outputs import check_outputs
from mmhoi.visualization.browse import annotated_scenes, write_browser
from mmhoi.visualization.pages import Page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="ANNOTATIONS",
        help="a file of any layout, or a folder of parts",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="gets index.html")
    sources.add_images_argument(parser, "the pictures")
    sources.add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    page = Page(args.out / "index.html")
    check_outputs([page.path], "page", [args.source, *sources.side_files(args)])
    _browse_annotations(args, page)
    print(f"Wrote {page.path}")


def _browse_annotations(args: argparse.Namespace, page: Page) -> None:
    parts = [path for name in PARTS if (path := args.source / f"{name}.json").is_file()]
    files = parts or [args.source]
    truth = sources.read_sources(args, *files)
    paths = sources.pictures_of(args, files, truth.file_names.tolist())
    about = f"{len(truth):,} images, {len(truth.boxes):,} boxes, {len(truth.verbs):,} interactions."
    if lacking := paths.count(None):
        about += f" The pictures of {lacking:,} images were not found, so they are blank."
        notify(f"Shown blank, as their pictures were not found: {lacking:,} images. See --images")
    scenes = annotated_scenes(page, truth, paths)
    write_browser(page, args.source.absolute().name, about, truth.vocabulary, scenes)
