"""UnRel's ``annotations.mat``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mmhoi.formats.builder import AnnotationBuilder, Box, to_continuous
from mmhoi.formats.parsing import matlab_layout
from mmhoi.structures.annotations import Annotations


def read_unrel(cell: np.ndarray, box_base: int | None) -> Annotations:
    """Read the variable ``annotations``. Its boxes are 1-based by default."""
    base = 1 if box_base is None else box_base
    builder = AnnotationBuilder(apply_exif=False)
    for number, image in enumerate(_unwrap(cell), 1):
        with matlab_layout(f"image number {number}"):
            name = _text(image["filename"])
        with matlab_layout(f"image {name}"):
            builder.add_image(name)
            for obj in _unwrap(image["objects"]):
                builder.shared_box(_text(obj["category"]), _box(obj["box"], base), "box")
            for relationship in _unwrap(image["relationships"]):
                _add_relationship(builder, relationship, base)
    return builder.build()


def _add_relationship(builder: AnnotationBuilder, relationship: np.void, base: int) -> None:
    subject = builder.shared_box(
        _text(relationship["sub"]), _box(relationship["sub_box"], base), "sub_box"
    )
    obj = builder.shared_box(
        _text(relationship["obj"]), _box(relationship["obj_box"], base), "obj_box", subject
    )
    for verb in _unwrap(relationship["rels"]):
        builder.add_interaction(subject, obj, str(verb).strip())


def _unwrap(value: object) -> Iterator[Any]:
    """Yield the structs, strings or numbers of an array, however it is wrapped in cells."""
    if isinstance(value, np.ndarray):
        for item in value.flat:
            yield from _unwrap(item)
    else:
        yield value


def _text(value: np.ndarray) -> str:
    (text,) = _unwrap(value)
    return str(text).strip()


def _box(value: np.ndarray, base: int) -> Box:
    x1, y1, x2, y2 = map(float, _unwrap(value))
    return to_continuous((x1, y1, x2, y2), base)
