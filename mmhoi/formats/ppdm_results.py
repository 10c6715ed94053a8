"""The predictions of PPDM, QPIC and their forks: ``predictions`` and ``hoi_prediction``."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np
from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import Box
from mmhoi.formats.image_order import check_image_order
from mmhoi.formats.numbering import Numbering, contiguous, numbering_of
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import parse_json, typed
from mmhoi.formats.ppdm import convert_box
from mmhoi.formats.predictions import (
    Instance,
    Interaction,
    Line,
    PredictionsBuilder,
    check_predictions,
)
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import has_hico_classes, hico_vocabulary
from mmhoi.structures.predictions import Predictions

Value = TypeVar("Value")

_NUMPY_CALL = re.compile(r"\b(?:np\.\w+|array)\(([^()]*?)(?:,\s*dtype=\w+)?\)")


class _Box(Struct, gc=False):
    bbox: Box
    category_id: int | None = None


class _Interaction(Struct, gc=False):
    subject_id: int
    object_id: int
    category_id: int
    score: float


class _Image(Struct):
    predictions: list[_Box]
    hoi_prediction: list[_Interaction]
    file_name: str | None = None
    filename: str | None = None


def read_ppdm_results(data: object, truth: Annotations, options: ReadOptions) -> Predictions:
    """Read parsed JSON. The id of the subjects' class shows which project wrote it.

    PPDM has COCO's ids, in which a person is 1. QPIC counts objects and verbs from 0, with no
    gaps. GEN-VLKT gives boxes no class, and numbers HICO-DET's 600 classes from 0.
    """
    if isinstance(data, str):  # Forks of QPIC save the `str` of their dict as a JSON string.
        text = re.sub(r"(?<=\d)\.(?=[\s,\]])", ".0", _NUMPY_CALL.sub(r"\1", data))
        data = parse_json(text.replace("'", '"').encode())
    records = typed(data.get("preds") if isinstance(data, dict) else data, list, "preds")
    images = [typed(record, _Image, f"image number {n}") for n, record in enumerate(records, 1)]
    names = _file_names(images, truth)
    if has_hico_classes(truth.vocabulary) and not (options.verbs or options.names):
        options = replace(options, verbs="hico")
    is_qpic = 0 in _subject_classes(images)
    # QPIC's objects are not COCO's ids, and say nothing; without pairs its order is taken.
    numbering = numbering_of(names, options, () if is_qpic else _best_pairs(images))
    if is_qpic and 0 not in numbering.objects:
        numbering = contiguous(numbering)
    builder = PredictionsBuilder()
    for name, image in zip(names, images, strict=True):
        builder.add(_line(name, image, numbering, options.box_base))
    predictions = builder.build()
    check_predictions(predictions)
    if not all(image.file_name or image.filename for image in images):
        check_image_order(predictions, truth)
    return predictions


def _best_pairs(images: list[_Image]) -> Iterator[tuple[int, int | None]]:
    """Yield the verb and the object of each image's best interaction: the others may be absurd."""
    for image in images:
        best = max(image.hoi_prediction, key=lambda pair: pair.score, default=None)
        if best is not None and 0 <= best.object_id < len(image.predictions):
            yield best.category_id, image.predictions[best.object_id].category_id


def _file_names(images: list[_Image], truth: Annotations) -> list[str]:
    """QPIC has no image names: its list is in the order of its annotation file."""
    names = [image.file_name or image.filename or "" for image in images]
    if all(names):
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
        image.predictions[interaction.subject_id].category_id
        for image in images
        for interaction in image.hoi_prediction[:1]
        if 0 <= interaction.subject_id < len(image.predictions)
    }


def _line(name: str, image: _Image, numbering: Numbering, base: int | None) -> Line:
    def look_up(table: Mapping[int, Value], number: int | None, field: str) -> Value:
        if number is None or number not in table:
            raise InputError(f"image {name}: {field}: {number} is out of range")
        return table[number]

    boxes = dict(enumerate(image.predictions))
    instance_ids: dict[tuple[int, str], int] = {}

    def instance(number: int, field: str, label: str | None) -> int | None:
        box = look_up(boxes, number, field)
        if label is None:
            # In QPIC, the id after the last class means no object.
            if numbering.dataset == "vcoco" and box.category_id == 80 and 0 in numbering.objects:
                return None
            label = look_up(numbering.objects, box.category_id, "predictions.category_id")
        return instance_ids.setdefault((number, label), len(instance_ids))

    interactions = []
    for interaction in image.hoi_prediction:
        subject_label = label = None
        if numbering.dataset == "hico" and image.predictions and boxes[0].category_id is None:
            verb, label = look_up(
                _hico_classes(), interaction.category_id, "hoi_prediction.category_id"
            )
            subject_label = "person"
        else:
            verb = look_up(numbering.verbs, interaction.category_id, "hoi_prediction.category_id")
        subject = instance(interaction.subject_id, "subject_id", subject_label)
        objectless = interaction.object_id == -1 or (
            numbering.dataset == "vcoco" and "_" not in verb
        )
        obj = None if objectless else instance(interaction.object_id, "object_id", label)
        if subject is None:
            raise InputError(f"image {name}: subject_id: {interaction.subject_id} has no class")
        interactions.append(Interaction(subject, obj, verb, interaction.score))
    instances = [
        Instance(label, convert_box(boxes[n].bbox, name, numbering, base))
        for n, label in instance_ids
    ]
    return Line(name, instances, interactions)


@cache
def _hico_classes() -> dict[int, tuple[str, str]]:
    return dict(enumerate(hico_vocabulary().combination_names()))
