"""Reading annotations of any layout. The layout is detected from the file's keys."""

import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.cvat import read_cvat
from mmhoi.formats.hake import read_hake
from mmhoi.formats.hico_mat import read_hico_mat
from mmhoi.formats.hicodet import read_hicodet
from mmhoi.formats.image_files import ImageFolder, images_in
from mmhoi.formats.label_studio import read_label_studio
from mmhoi.formats.native import read_native
from mmhoi.formats.options import CHOICES, ReadOptions
from mmhoi.formats.parsing import (
    LeftOut,
    left_out_messages,
    load_mat,
    parse_json,
    prefix_errors,
    reading,
)
from mmhoi.formats.ppdm import read_ppdm
from mmhoi.formats.unrel import read_unrel
from mmhoi.formats.vcoco import read_vcoco, read_vcoco_pairs
from mmhoi.limits import MAX_FILE_BYTES
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations

_EXPORT_HINT = 'From Label Studio, export "JSON"; from CVAT, "CVAT for images 1.1"'


def read_annotations(
    *paths: PathLike,
    only_images_in: PathLike | None = None,
    subset: str | None = None,
    coco: PathLike | None = None,
    box_base: int | None = None,
    verbs: str | None = None,
    names: PathLike | None = None,
) -> Annotations:
    """Read files of any layout and concatenate them, matching their classes by name.

    Whatever is left out is counted on standard error. `ReadOptions` describes the last five
    arguments.

    Args:
        only_images_in: Keep the images that are in this folder, at any depth.
    """
    options = ReadOptions(subset, coco, box_base, verbs, names)
    annotations, notes = read_with_notes(paths, options, only_images_in)
    for note in notes:
        notify(note)
    return annotations


def read_with_notes(
    paths: Sequence[PathLike], options: ReadOptions, only_images_in: PathLike | None = None
) -> tuple[Annotations, list[str]]:
    """Return the annotations, and the messages that count what was left out."""
    folder = None if only_images_in is None else ImageFolder(only_images_in)
    parts = []
    notes = []
    for path in paths:
        left_out = LeftOut()
        # An infinite coordinate becomes NaN on its way to the check that names it.
        with reading(path) as file, np.errstate(invalid="ignore", over="ignore"):
            parts.append(_read_file(file, options, folder, left_out))
        notes += left_out_messages(path, left_out)
    annotations = parts[0] if len(parts) == 1 else _concatenate(parts, paths)
    if folder is None:
        return annotations, notes
    kept = images_in(annotations, folder)
    missing = LeftOut({folder.missing_label: len(annotations) - len(kept)})
    return kept, notes + left_out_messages(", ".join(map(str, paths)), missing)


def _concatenate(parts: Sequence[Annotations], paths: Sequence[PathLike]) -> Annotations:
    with prefix_errors(", ".join(map(str, paths))):
        pooled = Annotations.concatenate(parts)
        for name, count in Counter(pooled.file_names.tolist()).most_common(1):
            if count > 1:
                raise InputError(f"image {name}: file name: occurs in more than one file")
    return pooled


def _read_file(
    path: Path, options: ReadOptions, folder: ImageFolder | None, left_out: LeftOut
) -> Annotations:
    if path.suffix.lower() == ".mat":
        return _read_mat(path, options, left_out)
    if path.suffix.lower() == ".zip":
        name, content = _unzip(path)
    else:
        name = path.name
        content = path.read_bytes()
    if name.lower().endswith(".xml"):
        return read_cvat(content, folder, left_out)
    return _read_json(parse_json(content), options, folder, left_out)


def _unzip(path: Path) -> tuple[str, bytes]:
    """Return the name and the content of the one annotation file among an export's images."""
    try:
        with ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_annotation(member.filename)]
            if len(members) != 1:
                raise InputError(f"holds {len(members)} XML or JSON files, not one. {_EXPORT_HINT}")
            if members[0].file_size > MAX_FILE_BYTES:
                raise InputError(f"unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            return members[0].filename, archive.read(members[0])
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error) as error:
        raise InputError(f"is not a zip file, or is cut off or locked ({error})") from None


def _is_annotation(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.suffix in (".xml", ".json") and not path.name.startswith(".")


def _read_mat(path: Path, options: ReadOptions, left_out: LeftOut) -> Annotations:
    subsets = [options.subset] if options.subset else CHOICES["subset"]
    names = [f"bbox_{subset}" for subset in subsets]
    variables = load_mat(path, [*names, "list_action", "annotations"])
    if "annotations" in variables:
        return read_unrel(variables["annotations"], options.box_base)
    actions = variables.pop("list_action", None)
    if not variables:
        raise InputError(
            f"is neither HICO-DET's anno_bbox.mat (it has no {' or '.join(names)}) "
            "nor UnRel's annotations.mat"
        )
    return read_hico_mat(list(variables.values()), actions, left_out)


def _read_json(
    data: object, options: ReadOptions, folder: ImageFolder | None, left_out: LeftOut
) -> Annotations:
    record_keys = _keys_of_first_record(data)
    if isinstance(data, dict):
        if {"images", "interactions"} <= data.keys():
            return read_native(data, left_out)
        if {"annotation", "filenames"} <= data.keys():
            return read_hicodet(data, left_out)
        if {"annotations", "classes"} <= data.keys():
            return read_vcoco_pairs(data)
        if {"images", "annotations"} <= data.keys():
            raise InputError(f"is a COCO file with no list of interactions. {_EXPORT_HINT}")
        if "labels" in record_keys:
            return read_hake(data, left_out)
    if "hoi_annotation" in record_keys:
        return read_ppdm(data, options, left_out)
    if "action_name" in record_keys:
        return read_vcoco(data, options.coco, left_out)
    if "data" in record_keys and isinstance(data, list):
        return read_label_studio(data, folder, left_out)
    raise InputError(f"is not an annotation file in any known layout. {_EXPORT_HINT}")


def _keys_of_first_record(data: object) -> set[str]:
    """Return the keys of a list's first item, or of a dict's first value."""
    records = list(data.values()) if isinstance(data, dict) else data
    if isinstance(records, list) and records and isinstance(records[0], dict):
        return set(records[0])
    return set()
