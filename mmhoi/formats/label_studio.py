"""Label Studio's full JSON export: shapes in percent, and relations between them."""

import re
from base64 import urlsafe_b64decode
from collections import Counter
from typing import Annotated, Literal, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

from mmhoi.errors import InputError
from mmhoi.formats.builder import AnnotationBuilder, Box, bounding_box, ellipse_bounds
from mmhoi.formats.coco import Id
from mmhoi.formats.image_files import ImageFolder
from mmhoi.formats.parsing import JsonObject, LeftOut, typed
from mmhoi.io.images import IMAGE_SUFFIXES, image_size
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import rotated_bounds
from mmhoi.structures.image_names import UPLOAD_PREFIX
from mmhoi.structures.vocabulary import NO_OBJECT

# The name of the per-region Choices tag that holds the verbs without an object.
OBJECTLESS_VERBS_TAG = "verbs_without_object"
# The key of a task's data that keeps the image's file name, beside its URL.
FILE_NAME_KEY = "mmhoi_name"

_UPLOAD = re.compile(r"^(?:.*/)?upload/(\d+)/")
_IMAGE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b", re.IGNORECASE)
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


class _Annotation(Struct):
    result: list[dict]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Task(Struct):
    data: JsonObject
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
    """An image's name as the user knows it, and its full name, which is unique in the storage."""

    short: str
    full: str


def read_label_studio(data: object, folder: ImageFolder | None, left_out: LeftOut) -> Annotations:
    """Read parsed JSON. With a ``folder``, each image is named by its path in it."""
    best = _best_annotations(data, left_out)
    repeats = Counter(names.short for names in best)
    names = [full if repeats[short] > 1 else short for short, full in best]
    builder = AnnotationBuilder()
    paths = folder.paths_of(names, left_out) if folder else names
    for name, annotation in zip(paths, best.values(), strict=True):
        if name is not None:
            _add_image(builder, name, annotation.result, folder, left_out)
    annotations = builder.build()
    if not len(annotations.verbs) and None not in paths:
        raise InputError(
            "holds no interactions. Draw a relation from each subject to its object, "
            'give it a label, submit the task, and export as "JSON"'
        )
    return annotations


def _best_annotations(data: object, left_out: LeftOut) -> dict[_Names, _Annotation]:
    """Return each image's ground truth, or else its newest annotation."""
    submitted: dict[_Names, list[_Annotation]] = {}
    records = typed(data, list[dict])
    tasks = [
        _task(record, f"task number {number}: data") for number, record in enumerate(records, 1)
    ]
    tags = _tags(tasks)
    for number, task in enumerate(tasks, 1):
        where = f"task number {number}: data"
        kept = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        if not kept:
            left_out["tasks that were skipped or never submitted"] += 1
            continue
        urls = _image_urls(task, tags, where)
        shown = list(dict.fromkeys(urls.values()))
        for url in shown:
            names = _names(url, where)
            if len(shown) == 1:
                names = names._replace(
                    short=typed(task.data.get(FILE_NAME_KEY, names.short), str, where)
                )
            own = kept if len(shown) == 1 else [_on_image(a, url, urls, where) for a in kept]
            submitted.setdefault(names, []).extend(own)
    left_out["further annotations of one picture"] += sum(map(len, submitted.values())) - len(
        submitted
    )
    return {
        names: max(reversed(found), key=lambda a: (bool(a.ground_truth), a.updated_at or ""))
        for names, found in submitted.items()
    }


def _task(record: JsonObject, where: str) -> _Task:
    fields = _image_fields(typed(record.get("data"), dict, where), where)
    return typed(record, _Task, f"image {_names(next(iter(fields.values()))[0], where).short}")


def _tags(tasks: list[_Task]) -> set[str]:
    """Return the names of the Image tags that shapes were drawn on."""
    results = (result for task in tasks for own in task.annotations for result in own.result)
    shapes = (result for result in results if _labels(result) is not None)
    return {str(shape["to_name"]) for shape in shapes if "to_name" in shape}


def _image_fields(data: JsonObject, where: str) -> dict[str, list[str]]:
    """Return the URLs under each key of a task's data that holds an image, or a list of them."""
    fields = {}
    for key, value in data.items():
        values = value if isinstance(value, list) else [value]
        urls = [url for url in values if isinstance(url, str) and url]
        is_image = key == "image" or any(map(_IMAGE_SUFFIX.search, urls))
        if urls and len(urls) == len(values) and is_image and key != FILE_NAME_KEY:
            fields[key] = urls
    if not fields:
        raise InputError(f"{where}: names no image")
    return fields


def _image_urls(task: _Task, tags: set[str], where: str) -> dict[tuple[str, int], str]:
    """Return the URL that each Image tag shows, by its name and by the position in its list.

    The export does not say which key a tag shows, so among several a tag must have its key's name.
    """
    data = task.data
    drawn_on = _tags([task])
    fields = _image_fields(data, where)
    fields |= {tag: [url] for tag in tags if isinstance(url := data.get(tag), str) and "/" in url}
    urls: dict[tuple[str, int], str] = {}
    for tag in sorted(tags) or ["image"]:
        if tag in fields:
            key = tag
        elif drawn_on and tag not in drawn_on:
            continue  # It is another task's.
        elif len(drawn_on) <= 1 and (len(fields) == 1 or ("image" in fields and len(tags) <= 1)):
            key = "image" if "image" in fields else next(iter(fields))
        elif not drawn_on:
            continue
        else:
            raise InputError(
                f"{where}: has the images {', '.join(fields)}, and none is named as the "
                f"to_name {tag!r} of its boxes. Give each key of data the name of its Image tag"
            )
        urls |= {(tag, item): url for item, url in enumerate(fields[key])}
    if not urls:
        raise InputError(f"{where}: has the images {', '.join(fields)}, and nothing tells which")
    return urls


def _on_image(
    annotation: _Annotation, url: str, urls: dict[tuple[str, int], str], where: str
) -> _Annotation:
    """Return the part of an annotation that lies on one of its task's images."""
    url_of_shape = {}
    for result in annotation.result:
        if _labels(result) is not None:
            place = str(result.get("to_name")), typed(result.get("item_index") or 0, int, where)
            if place not in urls:
                raise InputError(f"{where}: has no image number {place[1]} for {place[0]!r}")
            url_of_shape[str(result.get("id", id(result)))] = urls[place]
    own = []
    for result in annotation.result:
        keys = ("from_id", "to_id") if result.get("type") == "relation" else ("id",)
        ids = (str(result.get(key, id(result))) for key in keys)
        images = {url_of_shape[shape] for shape in ids if shape in url_of_shape}
        if len(images) > 1:
            raise InputError(f"{where}: a relation joins the boxes of two images")
        # What belongs to no shape goes with the first image, where it is counted or refused.
        if url in (images or {next(iter(urls.values()))}):
            own.append(result)
    return replace(annotation, result=own)


def _names(image_url: str, where: str) -> _Names:
    try:
        url = urlsplit(image_url)
        query = {key: values[0] for key, values in parse_qs(url.query.replace("+", "%2B")).items()}
        if "fileuri" in query:  # Cloud storage, seen through Label Studio's proxy.
            return _names(urlsafe_b64decode(query["fileuri"]).decode(), where)
    except ValueError:  # The URL is not repeated, as it may be signed.
        raise InputError(f"{where}: its image has no valid URL") from None
    if "local-files" in url.path and "d" in query:
        return _Names(query["d"], query["d"])
    path = query.get("filepath") or unquote(url.path)
    if upload := _UPLOAD.match(path):
        stored = path[upload.end() :]
        return _Names(UPLOAD_PREFIX.sub("", stored), stored)
    if url.netloc:
        return _Names(path.lstrip("/"), url.netloc.rpartition("@")[2] + path)
    return _Names(image_url, image_url)


def _add_image(
    builder: AnnotationBuilder,
    name: str,
    results: list[JsonObject],
    folder: ImageFolder | None,
    left_out: LeftOut,
) -> None:
    shapes = [result for result in results if _labels(result) is not None]
    size = _size(name, results, folder)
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
        field = f"region {key}"
        labels = builder.typed(_labels(shape), list[str], field)
        if len(labels) != 1:
            raise builder.error(field, f"has {len(labels)} labels, not one")
        box = _box(builder, builder.typed(shape["value"], dict, field), size, field)
        boxes[key] = builder.add_box(labels[0], box, field)
    for result in results:
        if result.get("type") == "relation":
            _add_relation(builder, builder.typed(result, _Relation, "relation"), boxes)
        elif result.get("from_name") == OBJECTLESS_VERBS_TAG and str(result.get("id")) in boxes:
            for verb in builder.typed(result.get("value"), _Choices, OBJECTLESS_VERBS_TAG).choices:
                builder.add_interaction(boxes[str(result["id"])], NO_OBJECT, verb)
        elif _labels(result) is None and str(result.get("id")) not in boxes:
            left_out["results that are no labelled rectangle, polygon or ellipse"] += 1


def _labels(result: JsonObject) -> object:
    """Return the labels of a result that is a shape, and None for any other result.

    If the interface has a separate Labels tag, the shape is repeated in a "labels" result.
    """
    kind = result.get("type")
    value = result.get("value")
    if kind not in _LABEL_KEYS or not isinstance(value, dict):
        return None
    if kind == "labels" and not {"height", "points", "radiusX"} & set(value):
        return None
    return value.get(kind) or value.get("labels") or []


def _size(name: str, results: list[JsonObject], folder: ImageFolder | None) -> tuple[float, float]:
    for result in results:
        size = typed(result, _Size, f"image {name}: result {result.get('id')}")
        # Label Studio writes 1 where the image had not loaded yet.
        if size.original_width not in (None, 0, 1) and size.original_height not in (None, 0, 1):
            return size.original_width, size.original_height
    if folder and (folder.path / name).is_file():
        return image_size(folder.path / name)[::-1]
    return 0, 0


def _box(
    builder: AnnotationBuilder, value: JsonObject, size: tuple[float, float], field: str
) -> Box:
    def pixels(x: float, y: float) -> tuple[float, float]:
        return x * size[0] / 100, y * size[1] / 100

    if "points" in value:
        return bounding_box(
            [pixels(*point) for point in builder.typed(value, _Polygon, field).points]
        )
    if "radiusX" in value:
        ellipse = builder.typed(value, _Ellipse, field)
        radii = pixels(ellipse.radius_x, ellipse.radius_y)
        return ellipse_bounds(pixels(ellipse.x, ellipse.y), radii, ellipse.rotation)
    shape = builder.typed(value, _Rectangle, field)
    # A rectangle that was dragged through itself has a negative side.
    corner = pixels(shape.x, shape.y)
    opposite = pixels(shape.x + shape.width, shape.y + shape.height)
    return rotated_bounds(bounding_box([corner, opposite]), shape.rotation, corner)


def _add_relation(builder: AnnotationBuilder, relation: _Relation, boxes: dict[str, int]) -> None:
    for field, key in (("from_id", relation.from_id), ("to_id", relation.to_id)):
        if str(key) not in boxes:
            problem = f"{key!r} is no labelled rectangle, polygon or ellipse"
            raise builder.error(f"relation.{field}", problem)
    if not relation.labels:
        field = f"labels of the relation from {relation.from_id} to {relation.to_id}"
        raise builder.error(field, "none is chosen; select the relation and give it a verb")
    source = boxes[str(relation.from_id)]
    target = boxes[str(relation.to_id)]
    for verb in relation.labels:
        if relation.direction != "left":
            builder.add_interaction(source, target, verb)
        if relation.direction != "right":
            builder.add_interaction(target, source, verb)
