"""The JSON files of PPDM and QPIC, for HICO-DET and for V-COCO."""

from typing import Any

from msgspec import Struct

from mmhoi.datasets.formats.builder import AnnotationBuilder, Box, continuous
from mmhoi.datasets.formats.options import ReadOptions
from mmhoi.datasets.formats.parsing import typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.coco import COCO_NAME_OF_ID, COCO_OBJECTS, VCOCO_ROLES
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# QPIC numbers one verb per role, and one for each action that has no role.
_VCOCO_VERBS = tuple(
    verb
    for action, roles in VCOCO_ROLES.items()
    for verb in [f"{action}_{role}" for role in roles] or [action]
)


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
    named_as_coco = "coco_" in images[0].file_name.lower()
    vcoco = options.verbs == "vcoco" if options.verbs else named_as_coco
    vocabulary = Vocabulary(COCO_OBJECTS, _VCOCO_VERBS, (), ()) if vcoco else hico_vocabulary()
    builder = AnnotationBuilder(vocabulary, apply_exif=False)
    for image in images:
        builder.add_image(image.file_name)
        zero_based = vcoco or "train2015" in image.file_name
        base = int(not zero_based) if options.box_base is None else options.box_base
        boxes = [_add_box(builder, box, base) for box in image.annotations]
        for link in image.hoi_annotation:
            verb = builder.pick(
                vocabulary.verbs, link.category_id, "hoi_annotation.category_id", int(not vcoco)
            )
            alone = vcoco and link.object_id == NO_OBJECT
            thing = NO_OBJECT if alone else builder.pick(boxes, link.object_id, "object_id")
            builder.add_interaction(builder.pick(boxes, link.subject_id, "subject_id"), thing, verb)
    return builder.build()


def _add_box(builder: AnnotationBuilder, box: _Box, base: int) -> int:
    if box.category_id not in COCO_NAME_OF_ID:
        raise builder.error("annotations.category_id", f"{box.category_id} is no COCO class")
    return builder.add_box(COCO_NAME_OF_ID[box.category_id], continuous(box.bbox, base), "bbox")
