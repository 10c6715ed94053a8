"""`teach`: from a few examples to a checkpoint that knows their names."""

from pathlib import Path
from typing import Any

from mmhoi.checkpoint.paths import checkpoint_path
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats import read_annotations
from mmhoi.formats.image_files import find_image_folders, find_images
from mmhoi.inference.loading import load_checkpoint
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.outputs import check_outputs
from mmhoi.structures.annotations import Annotations
from mmhoi.teaching.checkpoint import write_taught
from mmhoi.teaching.examples import from_annotations, from_folders
from mmhoi.teaching.teacher import Report, Teacher


def teach(
    examples: PathLike,
    out: PathLike,
    *,
    images: PathLike | None = None,
    model: PathLike | None = None,
    device: str | None = None,
    precision: str = "auto",
    progress: bool = False,
    **reading: Any,
) -> list[Report]:
    """Write a copy of a model that also answers to the examples' names, and say how well.

    >>> (report,) = teach("examples/", "mine.pth")
    >>> report.name, report.untaught_auc, report.auc
    ('wearing a hairnet', 71.0, 96.5)

    Args:
        examples: Annotations of any layout, or a folder of folders that are named for what the
            main person of their images does. ``none`` holds counter-examples.
        images: The folder of the annotated images; by default one beside the file.
        model: The one to start from; by default the default model. It may have been taught before.
        reading: The options of `read_annotations`.
    """
    source = checkpoint_path(model)
    check_outputs([out], "model", [source])
    loaded = load_checkpoint(model, device, precision)
    if not loaded.network.head.reads_text:
        raise InputError(
            f"{model}: only a model that reads crops, as the default does, can be taught"
        )
    if not Path(examples).is_dir():
        truth = read_annotations(examples, **reading)
        course = from_annotations(truth, _image_paths(truth, examples, images), loaded.vocabulary)
    elif images is None:
        course = from_folders(Path(examples))
    else:
        raise InputError("images is for annotations; folders of examples hold their own")
    lessons, reports = Teacher(Predictor(TorchBackend(loaded)), course)(progress)
    write_taught(source, loaded.lessons, lessons, out)
    return reports


def _image_paths(truth: Annotations, file: PathLike, images: PathLike | None) -> list[Path]:
    names = truth.file_names.tolist()
    folders = [Path(images)] if images else find_image_folders([Path(file)], names)
    paths = find_images(names, *folders)
    if None in paths:
        raise InputError(
            f"{file}: {paths.count(None):,} of its images were not found, such as "
            f"{names[paths.index(None)]}. Name their folder with --images"
        )
    return list(filter(None, paths))
