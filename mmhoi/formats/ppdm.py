"""The JSON annotations of PPDM and QPIC: HICO-DET, V-COCO, or any other numbered classes."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import AnnotationBuilder, Box, continuous
from mmhoi.formats.numbering import ASK_FOR_NAMES, Numbering, numbering_of
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_class_ids
from mmhoi.structures.vocabulary import NO_OBJECT


class _Box(Struct):
    bbox: Box
    category_id: int


class _Link(Struct):
    subject_id: int
    object_id: int
    category_id: int


class _Image(Struct):
    file_name: str
    annotations: list[_Box]
    hoi_annotation: list[_Link]


def read_ppdm(data: list[Any], options: ReadOptions) -> Annotations:
    """Read parsed JSON. Where the options are silent, the images' names tell the dataset."""
    images = [
        typed(record, _Image, f"image {record.get('file_name', f'number {number}')}")
        for number, record in enumerate(typed(data, list[dict]), 1)
    ]
    numbering = numbering_of([image.file_name for image in images], options)
    builder = AnnotationBuilder(numbering.vocabulary(), apply_exif=False)
    for image in images:
        _add_image(builder, image, numbering, options.box_base)
    annotations = builder.build()
    if numbering.dataset == "hico" and not options.verbs:
        strange = hico_class_ids(annotations.vocabulary)[annotations.classes] < 0
        if strange.sum() > len(strange) / 10:
            raise InputError(
                f"{strange.sum():,} of its {len(strange):,} interactions would be of no class of "
                f"HICO-DET, so it is numbered in another way. {ASK_FOR_NAMES}"
            )
    return annotations


def corners_of(box: Box, file_name: str, numbering: Numbering, base: int | None) -> Box:
    """V-COCO's boxes are COCO's own. All others count their last pixel in."""
    if numbering.dataset == "vcoco" and not base:
        return box
    return continuous(box, int("train2015" not in file_name) if base is None else base)


def _add_image(
    builder: AnnotationBuilder, image: _Image, numbering: Numbering, base: int | None
) -> None:
    def name(table: Mapping[int, str], number: int, field: str) -> str:
        if number not in table:
            raise builder.error(field, f"{number} is the number of no class. {ASK_FOR_NAMES}")
        return table[number]

    builder.add_image(image.file_name)
    boxes = [
        builder.add_box(
            name(numbering.objects, box.category_id, "annotations.category_id"),
            corners_of(box.bbox, image.file_name, numbering, base),
            "bbox",
        )
        for box in image.annotations
    ]
    for link in image.hoi_annotation:
        verb = name(numbering.verbs, link.category_id, "hoi_annotation.category_id")
        alone = numbering.dataset != "hico" and link.object_id == NO_OBJECT
        thing = NO_OBJECT if alone else builder.pick(boxes, link.object_id, "object_id")
        builder.add_interaction(builder.pick(boxes, link.subject_id, "subject_id"), thing, verb)
