"""`mmhoi prelabel`: predictions as an import for a labelling tool."""

import argparse
import os
import shlex
from pathlib import Path
from urllib.parse import quote

from mmhoi.cli import sources
from mmhoi.errors import InputError
from mmhoi.formats import prelabels
from mmhoi.formats.parsing import LeftOut, left_out_messages
from mmhoi.formats.predictions import read_predictions, read_sizes
from mmhoi.io.images import image_size
from mmhoi.io.outputs import check_outputs, output_path
from mmhoi.notices import notify
from mmhoi.structures.conventions import check_convention
from mmhoi.structures.predictions import DEFAULT_THRESHOLD, NO_FRAME, Predictions

_LOCAL_STORAGE = "/data/local-files/?d="
_SETUP_SUFFIXES = {"label-studio": ".interface.xml", "cvat": ".labels.json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a JSON Lines file")
    parser.add_argument("--for", required=True, dest="tool", choices=_SETUP_SUFFIXES)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="the tool's setup goes beside it"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        metavar="T",
        help="the least score to propose (default: %(default)s)",
    )
    sources.add_images_argument(parser, "the pictures")
    parser.add_argument(
        "--url",
        metavar="PREFIX",
        help="where Label Studio gets a picture, less its name (default: its local storage)",
    )


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.threshold <= 1:
        raise InputError(f"--threshold is {args.threshold}; it must be between 0 and 1")
    if args.url and args.tool == "cvat":
        raise InputError("--url is for Label Studio; CVAT finds its pictures by name")
    setup = args.out.with_name(args.out.stem + _SETUP_SUFFIXES[args.tool])
    check_outputs([args.out, setup], "export", [args.predictions])
    found = read_predictions(args.predictions)
    names = list(found.file_names)
    paths = dict(zip(names, sources.pictures_of(args, [args.predictions], names), strict=True))
    drafts, classes = _drafts(args, found, paths), prelabels.classes_of(found)
    if args.tool == "cvat":
        texts = prelabels.cvat_annotations(drafts), prelabels.cvat_labels(classes)
        steps = [f"Create a task with the pictures, and paste {setup} into its Raw labels."]
        steps.append(f'Upload {args.out} as annotations in the format "CVAT 1.1".')
    else:
        addresses, steps = _addresses(args, [(d.name, paths[d.name]) for d in drafts])
        tasks = prelabels.label_studio_tasks(drafts, addresses)
        texts = tasks, prelabels.label_studio_interface(classes)
        steps.append(f"Paste {setup} as the project's labelling interface, then import {args.out}.")
    for path, text in zip((args.out, setup), texts, strict=True):
        with output_path(path, "export") as scratch:
            scratch.write_text(text, encoding="utf-8")
    count = sum(len(verbs) for draft in drafts for verbs in draft.verbs.values())
    print(f"Wrote {args.out}: {len(drafts):,} pictures, {count:,} interactions", *steps, sep="\n")


def _drafts(
    args: argparse.Namespace, found: Predictions, paths: dict[str, Path | None]
) -> list[prelabels.Prelabel]:
    """Return the images' drafts, the least certain first."""
    sizes, drafts, left_out = read_sizes(args.predictions), {}, LeftOut()
    for number, name in enumerate(found.file_names):
        if found.frames is not None and found.frames[number] != NO_FRAME:
            left_out["video frames"] += 1
            continue
        if name in drafts:
            raise InputError(f"{args.predictions}: image {name}: has more than one line")
        path = paths[name]
        size = sizes.get(name) or (image_size(path)[::-1] if path else (0, 0))
        if not all(size) and args.tool == "label-studio":
            raise InputError(
                f"{args.predictions}: image {name}: Label Studio needs its size, and its picture "
                "was not found. Name the pictures' folder with --images"
            )
        record = found.record(number)
        if all(size):
            check_convention(record.boxes, size[::-1], f"{args.predictions}: image {name}")
        drafts[name] = draft = prelabels.prelabel_of(record, found, size, args.threshold)
        proposed = sum(map(len, draft.verbs.values()))
        left_out["interactions under the threshold, or of no verb"] += len(record.scores) - proposed
    if not drafts:
        raise InputError(f"{args.predictions}: has no line of a picture; video frames do not count")
    for note in left_out_messages(args.predictions, left_out):
        notify(note)
    return sorted(drafts.values(), key=lambda draft: draft.certainty)


def _addresses(
    args: argparse.Namespace, pictures: list[tuple[str, Path | None]]
) -> tuple[list[str], list[str]]:
    """Return where Label Studio finds each image, and what the user must do for that."""
    prefix, names, steps = args.url, [name for name, _ in pictures], []
    if prefix is None:
        prefix, paths = _LOCAL_STORAGE, [path.absolute() for _, path in pictures if path]
        if len(paths) < len(pictures):
            return _joined(prefix, names), ["Not all pictures were found: see --images or --url."]
        # A storage must lie below the document root.
        storage = Path(os.path.commonpath([os.path.normpath(path.parent) for path in paths]))
        names = [Path(os.path.relpath(path, storage.parent)).as_posix() for path in paths]
        steps = [
            "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
            f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(storage.parent))}",
            f"Add {storage} to the project as a Local files source storage, and do not sync it.",
        ]
    return _joined(prefix, names), steps


def _joined(prefix: str, names: list[str]) -> list[str]:
    prefix = prefix if prefix.endswith(("/", "=")) else f"{prefix}/"
    return [prefix + quote(os.fsencode(name)) for name in names]
