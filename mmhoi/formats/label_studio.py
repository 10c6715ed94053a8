"""Label Studio's full JSON export: shapes in percent, and relations between them."""

import re
from base64 import urlsafe_b64decode
from collections import Counter
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import AnnotationBuilder, Box, bounds_of, ellipse_bounds
from mmhoi.formats.coco import Id
from mmhoi.formats.image_files import PictureFolder
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.io.images import IMAGE_SUFFIXES, image_size
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import rotated_bounds
from mmhoi.structures.image_names import UPLOAD_PREFIX
from mmhoi.structures.vocabulary import NO_OBJECT

LONE_VERBS = "verbs_without_object"  # The name of a per-region Choices tag that holds them.
OWN_NAME = "mmhoi_name"  # The key of a task's data that has the name before it became an address.

_UPLOAD = re.compile(r"^(?:.*/)?upload/(\d+)/")
_PICTURE = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b", re.IGNORECASE)
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


class _Annotation(Struct):
    result: list[dict]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


class _Size(Struct):
    original_width: float | None = None
    original_height: float | None = None


class _Rectangle(Struct):
    x: float
    y: float
    width: float
    height: float
    rotation: float = 0


class _Ellipse(Struct, rename="camel"):
    x: float
    y: float
    radius_x: float
    radius_y: float
    rotation: float = 0


class _Polygon(Struct):
    points: Annotated[list[tuple[float, float]], Meta(min_length=3)]


class _Choices(Struct):
    choices: list[str]


class _Relation(Struct):
    from_id: Id
    to_id: Id
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[str] | None = None


class _Names(NamedTuple):
    """A picture's name as its owner knows it, and as the storage tells it from others."""

    short: str
    whole: str


def read_label_studio(
    data: list[Any], pictures: PictureFolder | None, left_out: LeftOut
) -> Annotations:
    """Read parsed JSON. With ``pictures``, each image gets its path there as its name."""
    best = _best_annotations(data, left_out)
    repeats = Counter(names.short for names in best)
    names = [whole if repeats[short] > 1 else short for short, whole in best]
    builder = AnnotationBuilder()
    own_names = pictures.own_names(names, left_out) if pictures else names
    for name, annotation in zip(own_names, best.values(), strict=True):
        if name is not None:
            _add_image(builder, name, annotation.result, pictures, left_out)
    annotations = builder.build()
    if not len(annotations.verbs) and None not in own_names:
        raise InputError(
            "holds no interactions. Draw a relation from each subject to its object, "
            'give it a label, submit the task, and export as "JSON"'
        )
    return annotations


def _best_annotations(data: list[Any], left_out: LeftOut) -> dict[_Names, _Annotation]:
    """Return each picture's ground truth, or else its newest annotation."""
    done: dict[_Names, list[_Annotation]] = {}
    for number, record in enumerate(typed(data, list[dict]), 1):
        where = f"task number {number}: data"
        names = _names(_address(typed(record.get("data"), dict, where), where), where)
        task = typed(record, _Task, f"image {names.short}")
        names = names._replace(short=typed(task.data.get(OWN_NAME, names.short), str, where))
        if kept := [annotation for annotation in task.annotations if not annotation.was_cancelled]:
            done.setdefault(names, []).extend(kept)
        else:
            left_out["tasks that were skipped or never submitted"] += 1
    left_out["further annotations of one picture"] += sum(map(len, done.values())) - len(done)
    return {
        names: max(reversed(found), key=lambda a: (bool(a.ground_truth), a.updated_at or ""))
        for names, found in done.items()
    }


def _address(data: dict[str, Any], where: str) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("image") or next(filter(_PICTURE.search, texts), None)
    if not isinstance(address, str):
        raise InputError(f"{where}: names no single image")
    return address


def _names(address: str, where: str) -> _Names:
    try:
        url = urlsplit(address)
        query = {key: values[0] for key, values in parse_qs(url.query.replace("+", "%2B")).items()}
        if "fileuri" in query:  # Cloud storage, seen through Label Studio's proxy.
            return _names(urlsafe_b64decode(query["fileuri"]).decode(), where)
    except ValueError as error:
        raise InputError(f"{where}: {address!r}: {error}") from None
    if "local-files" in url.path and "d" in query:
        return _Names(query["d"], query["d"])
    path = query.get("filepath") or unquote(url.path)
    if upload := _UPLOAD.match(path):
        stored = path[upload.end() :]
        return _Names(UPLOAD_PREFIX.sub("", stored), stored)
    return _Names(path.lstrip("/"), url.netloc + path) if url.netloc else _Names(address, address)


def _add_image(
    builder: AnnotationBuilder,
    name: str,
    results: list[dict[str, Any]],
    pictures: PictureFolder | None,
    left_out: LeftOut,
) -> None:
    shapes = [result for result in results if _labels(result) is not None]
    size = _size(name, results, pictures)
    if shapes and not all(size):
        raise InputError(
            f"image {name}: original_width: is missing, and the boxes are in percent. Let "
            "`mmhoi convert --only-images-in DIR` read the sizes from the pictures"
        )
    builder.add_image(name, *size)
    boxes: dict[str, int] = {}
    for number, shape in enumerate(shapes, 1):
        key = str(shape.get("id", f"number {number}"))
        if key in boxes:
            raise builder.error("result.id", f"{key!r} is a duplicate id")
        field, labels = f"region {key}", builder.typed(_labels(shape), list[str], f"region {key}")
        if len(labels) != 1:
            raise builder.error(field, f"has {len(labels)} labels, not one")
        boxes[key] = builder.add_box(labels[0], _box(builder, shape["value"], size, field), field)
    for result in results:
        if result.get("type") == "relation":
            _add_relation(builder, builder.typed(result, _Relation, "relation"), boxes)
        elif result.get("from_name") == LONE_VERBS and str(result.get("id")) in boxes:
            for verb in builder.typed(result.get("value"), _Choices, LONE_VERBS).choices:
                builder.add_interaction(boxes[str(result["id"])], NO_OBJECT, verb)
        elif _labels(result) is None and str(result.get("id")) not in boxes:
            left_out["results that are no labelled rectangle, polygon or ellipse"] += 1


def _labels(result: dict[str, Any]) -> Any:
    """A shape's tag with a separate Labels tag repeats the shape in a "labels" result."""
    kind, value = result.get("type"), result.get("value")
    if kind not in _LABEL_KEYS or not isinstance(value, dict):
        return None
    if kind == "labels" and not {"height", "points", "radiusX"} & set(value):
        return None
    return value.get(kind) or value.get("labels") or []


def _size(
    name: str, results: list[dict[str, Any]], pictures: PictureFolder | None
) -> tuple[float, float]:
    for result in results:
        size = typed(result, _Size, f"image {name}: result {result.get('id')}")
        # Label Studio writes 1 where the picture had not loaded yet.
        if size.original_width not in (None, 0, 1) and size.original_height not in (None, 0, 1):
            return size.original_width, size.original_height
    if pictures and (pictures.path / name).is_file():
        return image_size(pictures.path / name)[::-1]
    return 0, 0


def _box(
    builder: AnnotationBuilder, value: dict[str, Any], size: tuple[float, float], field: str
) -> Box:
    def pixels(x: float, y: float) -> tuple[float, float]:
        return x * size[0] / 100, y * size[1] / 100

    if "points" in value:
        return bounds_of([pixels(*point) for point in builder.typed(value, _Polygon, field).points])
    if "radiusX" in value:
        oval = builder.typed(value, _Ellipse, field)
        radii = pixels(oval.radius_x, oval.radius_y)
        return ellipse_bounds(pixels(oval.x, oval.y), radii, oval.rotation)
    shape = builder.typed(value, _Rectangle, field)
    # A rectangle that was dragged through itself has a negative side.
    corner, opposite = (
        pixels(shape.x, shape.y),
        pixels(shape.x + shape.width, shape.y + shape.height),
    )
    return rotated_bounds(bounds_of([corner, opposite]), shape.rotation, corner)


def _add_relation(builder: AnnotationBuilder, relation: _Relation, boxes: dict[str, int]) -> None:
    for field, key in (("from_id", relation.from_id), ("to_id", relation.to_id)):
        if str(key) not in boxes:
            problem = f"{key!r} is no labelled rectangle, polygon or ellipse"
            raise builder.error(f"relation.{field}", problem)
    if not relation.labels:
        field = f"labels of the relation from {relation.from_id} to {relation.to_id}"
        raise builder.error(field, "none is chosen; select the relation and give it a verb")
    ends = boxes[str(relation.from_id)], boxes[str(relation.to_id)]
    for verb in relation.labels:
        if relation.direction != "left":
            builder.add_interaction(ends[0], ends[1], verb)
        if relation.direction != "right":
            builder.add_interaction(ends[1], ends[0], verb)
