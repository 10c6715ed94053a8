"""Label Studio's full JSON export: rectangles in percent, and relations between them."""

import re
from typing import Any, Literal
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Struct

from mmhoi.datasets.formats.builder import AnnotationBuilder, corners
from mmhoi.datasets.formats.coco import Id
from mmhoi.datasets.formats.parsing import typed
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import turned_bounds

# Label Studio puts eight hexadecimal digits before the name of an uploaded file.
_UPLOAD = re.compile(r"^.*/upload/\d+/(?:[0-9a-f]{8}-)?")
_PICTURE = re.compile(r"\.(jpe?g|png|webp|bmp|tiff?|gif)\b", re.IGNORECASE)


class _Annotation(Struct):
    result: list[dict]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation]


class _Shape(Struct):
    x: float
    y: float
    width: float
    height: float
    rotation: float = 0
    rectanglelabels: list[str] = []
    labels: list[str] = []


class _Rectangle(Struct):
    id: Id
    original_width: float
    original_height: float
    value: _Shape


class _Relation(Struct):
    from_id: Id
    to_id: Id
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[str] | None = None


def read_label_studio(data: list[Any]) -> Annotations:
    """Read parsed JSON. A task that was skipped or never opened is left out."""
    builder = AnnotationBuilder()
    for number, record in enumerate(typed(data, list[dict]), 1):
        name = _file_name(typed(record.get("data"), dict, f"task number {number}: data"), number)
        task = typed(record, _Task, f"image {name}")
        done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if done:
            best = max(reversed(done), key=lambda a: (bool(a.ground_truth), a.updated_at or ""))
            _add_image(builder, name, best.result)
    annotations = builder.build()
    if not len(annotations.verbs):
        raise InputError(
            "holds no interactions. Draw a relation from each subject to its object, "
            'give it a label, and export as "JSON"'
        )
    return annotations


def _file_name(data: dict[str, Any], number: int) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("image") or next(filter(_PICTURE.search, texts), None)
    if not isinstance(address, str):
        raise InputError(f"task number {number}: data: names no single image")
    try:
        url = urlsplit(address)
    except ValueError as error:
        raise InputError(f"task number {number}: data: {address!r}: {error}") from None
    if "local-files" in url.path and "d" in (query := parse_qs(url.query.replace("+", "%2B"))):
        return query["d"][0]
    if url.netloc or _UPLOAD.match(address):
        return _UPLOAD.sub("", unquote(url.path)).lstrip("/")
    return address


def _add_image(builder: AnnotationBuilder, name: str, results: list[dict[str, Any]]) -> None:
    rectangles = [
        typed(result, _Rectangle, f"image {name}: result {result.get('id')}")
        for result in results
        if _is_labelled_rectangle(result)
    ]
    size = (rectangles[0].original_width, rectangles[0].original_height) if rectangles else ()
    builder.add_image(name, *size)
    boxes: dict[str, int] = {}
    for rectangle in rectangles:
        if str(rectangle.id) in boxes:
            raise builder.error("result.id", f"{rectangle.id!r} is a duplicate id")
        boxes[str(rectangle.id)] = _add_rectangle(builder, rectangle)
    for result in results:
        if result.get("type") == "relation":
            _add_relation(builder, builder.typed(result, _Relation, "relation"), boxes)


def _is_labelled_rectangle(result: dict[str, Any]) -> bool:
    """A Rectangle tag with a separate Labels tag repeats its shape in a "labels" result."""
    kind, value = result.get("type"), result.get("value")
    shaped = isinstance(value, dict) and "height" in value
    return kind == "rectanglelabels" or (kind == "labels" and shaped)


def _add_rectangle(builder: AnnotationBuilder, rectangle: _Rectangle) -> int:
    shape, field = rectangle.value, f"rectangle {rectangle.id}"
    labels = shape.rectanglelabels or shape.labels
    if len(labels) != 1:
        raise builder.error(field, f"has {len(labels)} labels, not one")
    across, down = rectangle.original_width, rectangle.original_height
    percents = (shape.x * across, shape.y * down, shape.width * across, shape.height * down)
    box = corners([value / 100 for value in percents])
    return builder.add_box(labels[0], turned_bounds(box, shape.rotation, box[:2]), field)


def _add_relation(builder: AnnotationBuilder, relation: _Relation, boxes: dict[str, int]) -> None:
    for field, key in (("from_id", relation.from_id), ("to_id", relation.to_id)):
        if str(key) not in boxes:
            raise builder.error(f"relation.{field}", f"{key!r} is no labelled rectangle")
    if not relation.labels:
        field = f"labels of the relation from {relation.from_id} to {relation.to_id}"
        raise builder.error(field, "none is chosen; select the relation and give it a verb")
    ends = boxes[str(relation.from_id)], boxes[str(relation.to_id)]
    for verb in relation.labels:
        if relation.direction != "left":
            builder.add_interaction(ends[0], ends[1], verb)
        if relation.direction != "right":
            builder.add_interaction(ends[1], ends[0], verb)
