"""One entry for every annotation layout: a file's keys tell which it is."""

import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.cvat import read_cvat
from mmhoi.formats.hake import read_hake
from mmhoi.formats.hico_mat import read_hico_mat
from mmhoi.formats.hicodet import read_hicodet
from mmhoi.formats.image_files import PictureFolder, images_in
from mmhoi.formats.label_studio import read_label_studio
from mmhoi.formats.native import read_native
from mmhoi.formats.options import CHOICES, ReadOptions
from mmhoi.formats.parsing import LeftOut, blaming, describe, load_mat, parse_json, reading
from mmhoi.formats.ppdm import read_ppdm
from mmhoi.formats.unrel import read_unrel
from mmhoi.formats.vcoco import read_vcoco, read_vcoco_pairs
from mmhoi.limits import MAX_FILE_BYTES
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations

_EXPORTS = 'From Label Studio, export "JSON"; from CVAT, "CVAT for images 1.1"'


def read_annotations(
    *paths: PathLike, only_images_in: PathLike | None = None, **options: Any
) -> Annotations:
    """Read files of any layout, and pool them with their classes joined by name.

    Whatever is left out is counted on standard error.

    Args:
        only_images_in: Keep the images that lie in this folder, at any depth.
        options: ``subset``, ``coco``, ``box_base``, ``verbs`` and ``names``: see `ReadOptions`.
    """
    annotations, notes = read_with_notes(paths, ReadOptions(**options), only_images_in)
    for note in notes:
        notify(note)
    return annotations


def read_with_notes(
    paths: Sequence[PathLike], options: ReadOptions, only_images_in: PathLike | None = None
) -> tuple[Annotations, list[str]]:
    """Return the annotations, and the messages that count what was left out."""
    pictures = None if only_images_in is None else PictureFolder(only_images_in)
    parts, notes = [], []
    for path in paths:
        left_out = LeftOut()
        with reading(path) as file:
            parts.append(_read_file(file, options, pictures, left_out))
        notes += describe(path, left_out)
    whole = parts[0] if len(parts) == 1 else _pooled(parts, paths)
    if pictures is None:
        return whole, notes
    kept = images_in(whole, pictures)
    lacking = LeftOut({pictures.lacking: len(whole) - len(kept)})
    return kept, notes + describe(", ".join(map(str, paths)), lacking)


def _pooled(parts: Sequence[Annotations], paths: Sequence[PathLike]) -> Annotations:
    with blaming(", ".join(map(str, paths))):
        pooled = Annotations.concatenate(parts)
        for name, count in Counter(pooled.file_names.tolist()).most_common(1):
            if count > 1:
                raise InputError(f"image {name}: file name: occurs in more than one file")
    return pooled


def _read_file(
    path: Path, options: ReadOptions, pictures: PictureFolder | None, left_out: LeftOut
) -> Annotations:
    if path.suffix.lower() == ".mat":
        return _read_mat(path, options, left_out)
    name, content = (
        _unzip(path) if path.suffix.lower() == ".zip" else (path.name, path.read_bytes())
    )
    if name.lower().endswith(".xml"):
        return read_cvat(content, pictures, left_out)
    return _read_json(parse_json(content), options, pictures, left_out)


def _unzip(path: Path) -> tuple[str, bytes]:
    """Return the name and the content of the one annotation file among an export's pictures."""
    try:
        with ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if (name := PurePosixPath(member.filename.lower())).suffix in (".xml", ".json")
                and not name.name.startswith(".")
            ]
            if len(members) != 1:
                raise InputError(f"holds {len(members)} XML or JSON files, not one. {_EXPORTS}")
            if members[0].file_size > MAX_FILE_BYTES:
                raise InputError(f"unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            return members[0].filename, archive.read(members[0])
    except (BadZipFile, EOFError, RuntimeError, zlib.error) as error:
        raise InputError(f"is not a zip file, or is cut off or locked ({error})") from None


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
    data: Any, options: ReadOptions, pictures: PictureFolder | None, left_out: LeftOut
) -> Annotations:
    keys = set(data) if isinstance(data, dict) else set()
    entries = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    first = next(iter(entries), None)
    entry_keys: set[str] = set(first) if isinstance(first, dict) else set()
    if {"images", "interactions"} <= keys:
        return read_native(data, left_out)
    if {"annotation", "filenames"} <= keys:
        return read_hicodet(data)
    if {"annotations", "classes"} <= keys:
        return read_vcoco_pairs(data)
    if {"images", "annotations"} <= keys:
        raise InputError(f"is a COCO file with no list of interactions. {_EXPORTS}")
    if keys and "labels" in entry_keys:
        return read_hake(data)
    if "hoi_annotation" in entry_keys:
        return read_ppdm(data, options)
    if "action_name" in entry_keys:
        return read_vcoco(data, options.coco, left_out)
    if "data" in entry_keys and not keys:
        return read_label_studio(data, pictures, left_out)
    raise InputError(f"is not an annotation file in any known layout. {_EXPORTS}")
