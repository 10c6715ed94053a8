"""V-COCO as pairs of boxes (``instances_vcoco_test.json``): visible objects only."""

from typing import Any

from msgspec import Struct

from mmhoi.datasets.formats.builder import AnnotationBuilder, Box
from mmhoi.datasets.formats.parsing import typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.names import NameTable
from mmhoi.structures.vocabulary import Vocabulary


class _File(Struct):
    annotations: list[dict]
    classes: list[str]
    objects: list[str]  # The first is the background.


class _Image(Struct):
    file_name: str
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


def read_vcoco_pairs(data: Any) -> Annotations:
    """Read parsed JSON. The class ``hold obj`` becomes the verb ``hold_obj``."""
    file = typed(data, _File)
    objects, verbs = file.objects[1:], ["_".join(name.split()) for name in file.classes]
    names = tuple(NameTable(objects).names), tuple(NameTable(verbs).names)
    builder = AnnotationBuilder(Vocabulary(*names, (), ()), apply_exif=False)
    for number, record in enumerate(file.annotations, 1):
        image = typed(record, _Image, f"image {record.get('file_name', f'number {number}')}")
        builder.add_image(image.file_name)
        columns = {name: getattr(image, name) for name in _Image.__struct_fields__[1:]}
        builder.check_lengths(**columns)
        for person, thing, action, label in zip(*columns.values(), strict=True):
            verb = builder.pick(verbs, action, "actions")
            name = builder.pick(objects, label, "objects", base=1)
            builder.add_person_pair(verb, name, person, thing, ("boxes_h", "boxes_o"))
    return builder.build()
