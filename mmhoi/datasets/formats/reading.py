"""One entry for every annotation layout: a file's keys tell which it is."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmhoi.datasets.formats.cvat import read_cvat
from mmhoi.datasets.formats.hake import read_hake
from mmhoi.datasets.formats.hico_mat import read_hico_mat
from mmhoi.datasets.formats.hicodet import read_hicodet
from mmhoi.datasets.formats.image_files import images_in
from mmhoi.datasets.formats.label_studio import read_label_studio
from mmhoi.datasets.formats.native import read_native
from mmhoi.datasets.formats.options import CHOICES, ReadOptions
from mmhoi.datasets.formats.parsing import blaming, load_mat, parse_json, reading
from mmhoi.datasets.formats.ppdm import read_ppdm
from mmhoi.datasets.formats.unrel import read_unrel
from mmhoi.datasets.formats.vcoco import read_vcoco
from mmhoi.datasets.formats.vcoco_pairs import read_vcoco_pairs
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.structures.annotations import Annotations

_EXPORTS = 'From Label Studio, export "JSON"; from CVAT, "CVAT for images 1.1"'


def read_annotations(
    *paths: PathLike, only_images_in: PathLike | None = None, **options: Any
) -> Annotations:
    """Read files of any layout, and pool them with their classes joined by name.

    Args:
        only_images_in: Keep the images that lie in this folder, at any depth.
        options: ``subset``, ``coco``, ``box_base`` and ``verbs``: see `ReadOptions`.
    """
    parts = [_read_file(path, ReadOptions(**options)) for path in paths]
    annotations = parts[0] if len(parts) == 1 else _pooled(parts, paths)
    return images_in(annotations, only_images_in)


def _pooled(parts: Sequence[Annotations], paths: Sequence[PathLike]) -> Annotations:
    with blaming(", ".join(map(str, paths))):
        pooled = Annotations.concatenate(parts)
        for name, count in Counter(pooled.file_names.tolist()).most_common(1):
            if count > 1:
                raise InputError(f"image {name}: file name: occurs in more than one file")
    return pooled


def _read_file(name: PathLike, options: ReadOptions) -> Annotations:
    with reading(name) as path:
        if path.suffix.lower() == ".mat":
            return _read_mat(path, options)
        if path.suffix.lower() == ".xml":
            return read_cvat(path)
        return _read_json(parse_json(path.read_bytes()), options)


def _read_mat(path: Path, options: ReadOptions) -> Annotations:
    subsets = [options.subset] if options.subset else CHOICES["subset"]
    names = [f"bbox_{subset}" for subset in subsets]
    variables = load_mat(path, [*names, "annotations"])
    if "annotations" in variables:
        return read_unrel(variables["annotations"], options.box_base)
    if not variables:
        raise InputError(
            f"is neither HICO-DET's anno_bbox.mat (it has no {' or '.join(names)}) "
            "nor UnRel's annotations.mat"
        )
    return read_hico_mat(list(variables.values()))


def _read_json(data: Any, options: ReadOptions) -> Annotations:
    keys = set(data) if isinstance(data, dict) else set()
    entries = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    first = next(iter(entries), None)
    entry_keys: set[str] = set(first) if isinstance(first, dict) else set()
    if {"images", "interactions"} <= keys:
        return read_native(data)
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
        return read_vcoco(data, options.coco)
    if {"data", "annotations"} <= entry_keys:
        return read_label_studio(data)
    raise InputError(f"is not an annotation file in any known layout. {_EXPORTS}")
