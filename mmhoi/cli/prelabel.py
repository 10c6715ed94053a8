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
from mmhoi.formats.predictions import read_predictions
from mmhoi.io.images import check_size, image_size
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
        help="the lowest score to propose (default: %(default)s)",
    )
    sources.add_images_argument(parser, "the images")
    parser.add_argument(
        "--url",
        metavar="PREFIX",
        help="the URL of an image in Label Studio, up to its name (default: its local storage)",
    )


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.threshold <= 1:
        raise InputError(f"--threshold is {args.threshold}; it must be between 0 and 1")
    if args.url and args.tool == "cvat":
        raise InputError("--url is for Label Studio; CVAT finds its pictures by name")
    setup = args.out.with_name(args.out.stem + _SETUP_SUFFIXES[args.tool])
    check_outputs([args.out, setup], "export", [args.predictions])
    predictions = read_predictions(args.predictions)
    names = list(predictions.file_names)
    paths = dict(zip(names, sources.find_image_files(args, [args.predictions], names), strict=True))
    proposals = _proposals(args, predictions, paths)
    classes = prelabels.classes_of(predictions)
    if args.tool == "cvat":
        texts = prelabels.cvat_annotations(proposals), prelabels.cvat_labels(classes)
        steps = [f"Create a task with the pictures, and paste {setup} into its Raw labels."]
        steps.append(f'Upload {args.out} as annotations in the format "CVAT 1.1".')
    else:
        images = [(proposal.name, paths[proposal.name]) for proposal in proposals]
        urls, steps = _image_urls(args, images)
        tasks = prelabels.label_studio_tasks(proposals, urls)
        texts = tasks, prelabels.label_studio_interface(classes)
        steps.append(f"Paste {setup} as the project's labelling interface, then import {args.out}.")
    for path, text in zip((args.out, setup), texts, strict=True):
        with output_path(path, "export") as temporary:
            temporary.write_text(text, encoding="utf-8")
    count = sum(len(verbs) for proposal in proposals for verbs in proposal.verbs.values())
    print(
        f"Wrote {args.out}: {len(proposals):,} pictures, {count:,} interactions", *steps, sep="\n"
    )


def _proposals(
    args: argparse.Namespace, predictions: Predictions, paths: dict[str, Path | None]
) -> list[prelabels.Prelabel]:
    """Return each image's pre-labels, the least certain first."""
    proposals = {}
    left_out = LeftOut()
    for number, name in enumerate(predictions.file_names):
        if predictions.frames is not None and predictions.frames[number] != NO_FRAME:
            left_out["video frames"] += 1
            continue
        if name in proposals:
            raise InputError(f"{args.predictions}: image {name}: has more than one line")
        path = paths[name]
        shape = predictions.stated_shape(number)
        if path:
            found = image_size(path)
            check_size(found, shape, f"{args.predictions}: image {name}: {path}")
            shape = found
        size = shape[::-1]
        if not all(size) and args.tool == "label-studio":
            raise InputError(
                f"{args.predictions}: image {name}: Label Studio needs its size, and its picture "
                "was not found. Name the pictures' folder with --images"
            )
        record = predictions.record(number)
        if all(size):
            check_convention(record.boxes, size[::-1], f"{args.predictions}: image {name}")
        proposal = prelabels.prelabel_of(record, predictions, size, args.threshold)
        proposals[name] = proposal
        proposed = sum(map(len, proposal.verbs.values()))
        left_out["interactions under the threshold, or of no verb"] += len(record.scores) - proposed
    if not proposals:
        raise InputError(f"{args.predictions}: has no line of a picture; video frames do not count")
    for note in left_out_messages(args.predictions, left_out):
        notify(note)
    return sorted(proposals.values(), key=lambda proposal: proposal.certainty)


def _image_urls(
    args: argparse.Namespace, images: list[tuple[str, Path | None]]
) -> tuple[list[str], list[str]]:
    """Return each image's URL in Label Studio, and the steps that the user must take for it."""
    names = [name for name, _ in images]
    if args.url is not None:
        return _with_prefix(args.url, names), []
    paths = [path.absolute() for _, path in images if path]
    if len(paths) < len(images):
        steps = ["Not all pictures were found: see --images or --url."]
        return _with_prefix(_LOCAL_STORAGE, names), steps
    # A storage must be a subfolder of the document root.
    storage = Path(os.path.commonpath([os.path.normpath(path.parent) for path in paths]))
    names = [Path(os.path.relpath(path, storage.parent)).as_posix() for path in paths]
    steps = [
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(storage.parent))}",
        f"Add {storage} to the project as a Local files source storage, and do not sync it.",
    ]
    return _with_prefix(_LOCAL_STORAGE, names), steps


def _with_prefix(prefix: str, names: list[str]) -> list[str]:
    prefix = prefix if prefix.endswith(("/", "=")) else f"{prefix}/"
    return [prefix + quote(os.fsencode(name)) for name in names]
