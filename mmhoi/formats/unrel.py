"""UnRel's ``annotations.mat``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mmhoi.formats.builder import AnnotationBuilder, Box, continuous
from mmhoi.formats.parsing import matlab_layout
from mmhoi.structures.annotations import Annotations


def read_unrel(cell: np.ndarray, box_base: int | None) -> Annotations:
    """Read the variable ``annotations``. Its boxes are 1-based by default."""
    base = 1 if box_base is None else box_base
    builder = AnnotationBuilder(apply_exif=False)
    for number, image in enumerate(_items(cell), 1):
        with matlab_layout(f"image number {number}"):
            name = _text(image["filename"])
        with matlab_layout(f"image {name}"):
            builder.add_image(name)
            for thing in _items(image["objects"]):
                builder.shared_box(_text(thing["category"]), _box(thing["box"], base), "box")
            for link in _items(image["relationships"]):
                _add_relationship(builder, link, base)
    return builder.build()


def _add_relationship(builder: AnnotationBuilder, link: Any, base: int) -> None:
    subject = builder.shared_box(_text(link["sub"]), _box(link["sub_box"], base), "sub_box")
    thing = builder.shared_box(_text(link["obj"]), _box(link["obj_box"], base), "obj_box", subject)
    for verb in _items(link["rels"]):
        builder.add_interaction(subject, thing, str(verb).strip())


def _items(value: Any) -> Iterator[Any]:
    """Yield the structs, strings or numbers of an array, however it is wrapped in cells."""
    if isinstance(value, np.ndarray):
        for item in value.flat:
            yield from _items(item)
    else:
        yield value


def _text(value: np.ndarray) -> str:
    (text,) = _items(value)
    return str(text).strip()


def _box(value: np.ndarray, base: int) -> Box:
    x1, y1, x2, y2 = map(float, _items(value))
    return continuous((x1, y1, x2, y2), base)
