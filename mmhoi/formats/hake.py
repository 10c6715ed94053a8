"""HAKE's copy of the HICO-DET annotations."""

from typing import Any

from msgspec import Struct

from mmhoi.formats.builder import AnnotationBuilder, Box, continuous
from mmhoi.formats.parsing import typed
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


def read_hake(data: dict[str, Any]) -> Annotations:
    """Read parsed JSON with 1-based classes and boxes."""
    builder = AnnotationBuilder(hico_vocabulary(), apply_exif=False)
    classes = hico_vocabulary().combination_names()
    for name, record in data.items():
        pairs = typed(record, _Image, f"image {name}").labels
        builder.add_image(name, *((pairs[0].width, pairs[0].height) if pairs else ()))
        for pair in pairs:
            verb, label = builder.pick(classes, pair.hoi_id, "hoi_id", base=1)
            boxes = continuous(pair.human_bbox), continuous(pair.object_bbox)
            builder.add_person_pair(verb, label, *boxes, ("human_bbox", "object_bbox"))
    return builder.build()
