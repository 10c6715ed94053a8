"""The JSON files of the hicodet repository (``instances_test2015.json``)."""

from typing import Any

from msgspec import Struct

from mmhoi.datasets.formats.builder import AnnotationBuilder, Box, continuous
from mmhoi.datasets.formats.parsing import typed
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary


class _File(Struct):
    annotation: list[Any]
    filenames: list[str]
    size: list[tuple[float, float]]
    correspondence: list[Any] | None = None


class _Pairs(Struct):
    boxes_h: list[Box]
    boxes_o: list[Box]
    hoi: list[int]  # `object` is in COCO's order in an older release, so only this is read.


def read_hicodet(data: Any) -> Annotations:
    """Read parsed JSON with 0-based classes and 1-based boxes."""
    file = typed(data, _File)
    if not len(file.annotation) == len(file.filenames) == len(file.size):
        raise InputError("annotation, filenames and size differ in length")
    builder = AnnotationBuilder(hico_vocabulary(), apply_exif=False)
    classes = hico_vocabulary().combination_names()
    if file.correspondence and len(file.correspondence) != len(classes):
        raise InputError(f"correspondence: does not list HICO-DET's {len(classes)} classes")
    for name, size, record in zip(file.filenames, file.size, file.annotation, strict=True):
        builder.add_image(name, *size)
        pairs = builder.typed(record, _Pairs, "annotation")
        builder.check_lengths(boxes_h=pairs.boxes_h, boxes_o=pairs.boxes_o, hoi=pairs.hoi)
        for person, thing, hoi in zip(pairs.boxes_h, pairs.boxes_o, pairs.hoi, strict=True):
            verb, label = builder.pick(classes, hoi, "hoi")
            boxes = continuous(person), continuous(thing)
            builder.add_person_pair(verb, label, *boxes, ("boxes_h", "boxes_o"))
    return builder.build()
