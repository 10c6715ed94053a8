"""HAKE's copy of the HICO-DET annotations."""

from msgspec import Struct

from mmhoi.formats.blemishes import is_hico_det
from mmhoi.formats.builder import AnnotationBuilder, Box, to_continuous
from mmhoi.formats.parsing import JsonObject, LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary


class _Label(Struct):
    hoi_id: int
    human_bbox: Box
    object_bbox: Box
    width: float = 0
    height: float = 0


class _Image(Struct):
    labels: list[_Label]


def read_hake(data: JsonObject, left_out: LeftOut) -> Annotations:
    """Read parsed JSON with 1-based classes and boxes."""
    blemishes = left_out if is_hico_det(data) else None
    builder = AnnotationBuilder(hico_vocabulary(), apply_exif=False, blemishes=blemishes)
    classes = hico_vocabulary().combination_names()
    for name, record in data.items():
        pairs = typed(record, _Image, f"image {name}").labels
        size = (pairs[0].width, pairs[0].height) if pairs else (0, 0)
        builder.add_image(name, *size)
        for pair in pairs:
            verb, label = builder.pick(classes, pair.hoi_id, "hoi_id", base=1)
            person = to_continuous(pair.human_bbox)
            obj = to_continuous(pair.object_bbox)
            builder.add_person_pair(verb, label, person, obj, ("human_bbox", "object_bbox"))
    return builder.build()
