"""The predictions of PPDM, and of QPIC and its heirs: ``predictions`` and ``hoi_prediction``."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import Box
from mmhoi.formats.numbering import Numbering, dense, numbering_of
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import parse_json, typed
from mmhoi.formats.ppdm import corners_of
from mmhoi.formats.predictions import Columns, Instance, Interaction, Line
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import has_hico_classes, hico_vocabulary
from mmhoi.structures.predictions import Predictions

_NUMPY_CALL = re.compile(r"\b(?:np\.\w+|array)\(([^()]*?)(?:,\s*dtype=\w+)?\)")


class _Box(Struct, gc=False):
    bbox: Box
    category_id: int | None = None


class _Link(Struct, gc=False):
    subject_id: int
    object_id: int
    category_id: int
    score: float


class _Image(Struct):
    predictions: list[_Box]
    hoi_prediction: list[_Link]
    file_name: str | None = None
    filename: str | None = None


def read_ppdm_results(data: Any, truth: Annotations, options: ReadOptions) -> Predictions:
    """Read parsed JSON. The number of the subjects' class tells who wrote it.

    PPDM has COCO's ids, in which a person is 1. QPIC counts objects and verbs from 0, with no
    gaps. GEN-VLKT gives boxes no class, and numbers HICO-DET's 600 classes from 0.
    """
    if isinstance(data, str):  # QPIC's heirs save Python's text of their dict as one JSON string.
        text = re.sub(r"(?<=\d)\.(?=[\s,\]])", ".0", _NUMPY_CALL.sub(r"\1", data))
        data = parse_json(text.replace("'", '"').encode())
    records = typed(data.get("preds") if isinstance(data, dict) else data, list[Any], "preds")
    images = [typed(record, _Image, f"image number {n}") for n, record in enumerate(records, 1)]
    names = _file_names(images, truth)
    if has_hico_classes(truth.vocabulary) and not (options.verbs or options.names):
        options = replace(options, verbs="hico")
    numbering = numbering_of(names, options)
    if 0 in _subject_classes(images) and 0 not in numbering.objects:
        numbering = dense(numbering)
    columns = Columns()
    for name, image in zip(names, images, strict=True):
        columns.add(_line(name, image, numbering, options.box_base))
    return columns.predictions()


def _file_names(images: list[_Image], truth: Annotations) -> list[str]:
    """QPIC names no image: its list follows its annotation file."""
    if all(names := [image.file_name or image.filename or "" for image in images]):
        return names
    for listed in (truth.file_names, truth.file_names[np.unique(truth.interaction_images)]):
        if len(listed) == len(images):
            return listed.tolist()
    raise InputError(
        f"lists {len(images):,} images with no file_name, but the truth has {len(truth):,}. "
        "Give the annotation file that they were predicted for"
    )


def _subject_classes(images: list[_Image]) -> set[int | None]:
    return {
        image.predictions[link.subject_id].category_id
        for image in images
        for link in image.hoi_prediction[:1]
        if 0 <= link.subject_id < len(image.predictions)
    }


def _line(name: str, image: _Image, numbering: Numbering, base: int | None) -> Line:
    def look_up(table: Mapping[int, Any], number: int, field: str) -> Any:
        if number not in table:
            raise InputError(f"image {name}: {field}: {number} is out of range")
        return table[number]

    boxes = dict(enumerate(image.predictions))
    found: dict[tuple[int, str], int] = {}

    def instance(number: int, field: str, label: str | None) -> int | None:
        box = look_up(boxes, number, field)
        if label is None:
            # QPIC's class after the last stands for no object.
            if numbering.dataset == "vcoco" and box.category_id == 80 and 0 in numbering.objects:
                return None
            label = look_up(numbering.objects, box.category_id, "predictions.category_id")
        return found.setdefault((number, label), len(found))

    links = []
    for link in image.hoi_prediction:
        subject_label = label = None
        if numbering.dataset == "hico" and image.predictions and boxes[0].category_id is None:
            verb, label = look_up(_hico_classes(), link.category_id, "hoi_prediction.category_id")
            subject_label = "person"
        else:
            verb = look_up(numbering.verbs, link.category_id, "hoi_prediction.category_id")
        subject = instance(link.subject_id, "subject_id", subject_label)
        alone = link.object_id == -1 or (numbering.dataset == "vcoco" and "_" not in verb)
        thing = None if alone else instance(link.object_id, "object_id", label)
        if subject is None:
            raise InputError(f"image {name}: subject_id: {link.subject_id} has no class")
        links.append(Interaction(subject, thing, verb, link.score))
    instances = [
        Instance(label, corners_of(boxes[n].bbox, name, numbering, base)) for n, label in found
    ]
    return Line(name, instances, links)


@cache
def _hico_classes() -> dict[int, tuple[str, str]]:
    return dict(enumerate(hico_vocabulary().combination_names()))
