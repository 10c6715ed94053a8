"""The JSON annotations of PPDM and QPIC: HICO-DET, V-COCO, or any other numbered classes."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.blemishes import is_hico_det
from mmhoi.formats.builder import AnnotationBuilder, Box, to_continuous
from mmhoi.formats.numbering import ASK_FOR_NAMES, Numbering, numbering_of
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_class_ids
from mmhoi.structures.vocabulary import NO_OBJECT


class _Box(Struct):
    bbox: Box
    category_id: int


class _Interaction(Struct):
    subject_id: int
    object_id: int
    category_id: int


class _Image(Struct):
    file_name: str
    annotations: list[_Box]
    hoi_annotation: list[_Interaction]


def read_ppdm(data: object, options: ReadOptions, left_out: LeftOut) -> Annotations:
    """Read parsed JSON. Unless the options name the classes, the image names decide."""
    images = [
        typed(record, _Image, f"image {record.get('file_name', f'number {number}')}")
        for number, record in enumerate(typed(data, list[dict]), 1)
    ]
    numbering = numbering_of([image.file_name for image in images], options, _pairs(images))
    blemishes = left_out if is_hico_det(image.file_name for image in images) else None
    builder = AnnotationBuilder(numbering.vocabulary(), apply_exif=False, blemishes=blemishes)
    for image in images:
        _add_image(builder, image, numbering, options.box_base)
    annotations = builder.build()
    if numbering.dataset == "hico" and not options.verbs:
        invalid = hico_class_ids(annotations.vocabulary)[annotations.classes] < 0
        if invalid.sum() > len(invalid) / 10:
            raise InputError(
                f"{invalid.sum():,} of its {len(invalid):,} interactions would be of no class of "
                f"HICO-DET, so it is numbered in another way. {ASK_FOR_NAMES}"
            )
    return annotations


def convert_box(box: Box, file_name: str, numbering: Numbering, base: int | None) -> Box:
    """Return continuous corners. V-COCO's already are; all others are inclusive pixel indices."""
    if numbering.dataset == "vcoco" and not base:
        return box
    if base is None:
        base = 0 if "train2015" in file_name else 1
    return to_continuous(box, base)


def _pairs(images: list[_Image]) -> Iterator[tuple[int, int | None]]:
    for image in images:
        classes = dict(enumerate(box.category_id for box in image.annotations))
        for pair in image.hoi_annotation:
            has_object = pair.object_id != pair.subject_id
            yield pair.category_id, classes.get(pair.object_id) if has_object else None


def _add_image(
    builder: AnnotationBuilder, image: _Image, numbering: Numbering, base: int | None
) -> None:
    def class_name(table: Mapping[int, str], number: int, field: str) -> str:
        if number not in table:
            raise builder.error(field, f"{number} is the number of no class. {ASK_FOR_NAMES}")
        return table[number]

    builder.add_image(image.file_name)
    boxes = [
        builder.add_box(
            class_name(numbering.objects, box.category_id, "annotations.category_id"),
            convert_box(box.bbox, image.file_name, numbering, base),
            "bbox",
        )
        for box in image.annotations
    ]
    for interaction in image.hoi_annotation:
        verb = class_name(numbering.verbs, interaction.category_id, "hoi_annotation.category_id")
        objectless = numbering.dataset != "hico" and interaction.object_id == NO_OBJECT
        obj = NO_OBJECT if objectless else builder.pick(boxes, interaction.object_id, "object_id")
        builder.add_interaction(
            builder.pick(boxes, interaction.subject_id, "subject_id"), obj, verb
        )
