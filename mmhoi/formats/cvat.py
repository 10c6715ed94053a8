"""The XML of "CVAT for images 1.1".

CVAT has no relations. So a group holds one subject and its objects, and the verbs are the
ticked checkbox attributes of each object.
"""

from collections import defaultdict
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import (
    AnnotationBuilder,
    Box,
    bounding_box,
    ellipse_bounds,
    xywh_to_xyxy,
)
from mmhoi.formats.image_files import ImageFolder
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import rotated_bounds
from mmhoi.structures.names import NameTable
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# Ends the name of a checkbox for a verb without an object, ticked on the subject's own box.
NO_OBJECT_SUFFIX = " (no object)"

_EXPORT_HINT = 'export as "CVAT for images 1.1"'
_AREA_TAGS = ("box", "polygon", "ellipse", "mask", "cuboid")
_LINE_AND_POINT_TAGS = (
    "polyline",
    "points",
    "skeleton",
)  # Kept only if they take part in an interaction.


class _Image(Struct):
    name: str
    width: float
    height: float
    subset: str = ""
    task_id: str = ""


class _ShapeAttributes(Struct):
    label: str
    rotation: float = 0
    group_id: int = 0


class _Shape(NamedTuple):
    element: Element
    attributes: _ShapeAttributes
    field: str
    verbs: list[str]
    objectless_verbs: list[str]


def read_cvat(content: bytes, folder: ImageFolder | None, left_out: LeftOut) -> Annotations:
    """Read ``annotations.xml``. With a ``folder``, each image is named by its path in it."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"is not XML, or is cut off: {error}") from None
    if root.tag != "annotations" or not (elements := root.findall("image")):
        raise InputError(f"is not CVAT's XML for images; {_EXPORT_HINT}")
    left_out["tracks"] += len(root.findall("track"))
    labels = NameTable(name.text or "" for name in root.iterfind("meta/*/labels/label/name"))
    not_verbs = _non_checkbox_attributes(root)
    builder = AnnotationBuilder(Vocabulary(tuple(labels.names), (), (), ()))
    images = [
        typed(element.attrib, _Image, f"image {element.get('name', f'number {number}')}")
        for number, element in enumerate(elements, 1)
    ]
    unique_names = _unique_names(images)
    names = folder.paths_of(unique_names, left_out) if folder else unique_names
    for name, image, element in zip(names, images, elements, strict=True):
        if name is None:
            continue
        builder.add_image(name, image.width, image.height)
        shapes = _shapes(builder, element, not_verbs)
        kept = _drop_redundant(shapes)
        left_out["tags, lines, points and second outlines"] += len(element) - len(kept)
        _add_shapes(builder, kept)
    annotations = builder.build()
    if not len(annotations.verbs) and None not in names:
        raise InputError(
            "holds no interactions. Group each subject with its objects, "
            f"tick the verbs on the objects, and {_EXPORT_HINT}"
        )
    return annotations


def _unique_names(images: list[_Image]) -> list[str]:
    """If a project repeats names, prefix them with the subset (as its zip does) or the task."""
    choices = (
        [image.name for image in images],
        [f"{image.subset or 'default'}/{image.name}" for image in images],
        [f"task_{image.task_id}/{image.name}" for image in images],
    )
    return next((names for names in choices if len(set(names)) == len(names)), choices[0])


def _non_checkbox_attributes(root: Element) -> set[tuple[str | None, str | None]]:
    """Return the label and the name of each attribute that is not a checkbox."""
    return {
        (label.findtext("name"), attribute.findtext("name"))
        for label in root.iterfind("meta/*/labels/label")
        for attribute in label.iterfind("attributes/attribute")
        if attribute.findtext("input_type", "checkbox").strip() != "checkbox"
    }


def _shapes(
    builder: AnnotationBuilder, image: Element, not_verbs: set[tuple[str | None, str | None]]
) -> list[_Shape]:
    shapes = []
    for number, element in enumerate(
        (e for e in image if e.tag in _AREA_TAGS + _LINE_AND_POINT_TAGS), 1
    ):
        field = f"{element.tag} number {number}"
        attributes = builder.typed(element.attrib, _ShapeAttributes, field)
        ticked = [
            attribute.attrib["name"]
            for attribute in element.iterfind("attribute[@name]")
            if (attribute.text or "").strip().lower() == "true"
            and (attributes.label, attribute.get("name")) not in not_verbs
        ]
        verbs = [name for name in ticked if not name.endswith(NO_OBJECT_SUFFIX)]
        objectless_verbs = [
            name.removesuffix(NO_OBJECT_SUFFIX)
            for name in ticked
            if name.endswith(NO_OBJECT_SUFFIX)
        ]
        shapes.append(_Shape(element, attributes, field, verbs, objectless_verbs))
    return shapes


def _drop_redundant(shapes: list[_Shape]) -> list[_Shape]:
    """Drop lone lines and points, and an outline or skeleton grouped with its subject's box."""
    groups_with_verbs = {shape.attributes.group_id for shape in shapes if shape.verbs}
    # The best rank among the shapes that could be each group's subject.
    best_rank: dict[int, int] = {}
    for shape in shapes:
        group = shape.attributes.group_id
        if group and not shape.verbs:
            worst_allowed = 2 if group in groups_with_verbs else 1
            best_rank[group] = min(best_rank.get(group, worst_allowed), _rank(shape))
    return [
        shape
        for shape in shapes
        if shape.verbs
        or shape.objectless_verbs
        or _rank(shape) <= best_rank.get(shape.attributes.group_id, 1)
    ]


def _rank(shape: _Shape) -> int:
    """Return 0 for a box, 1 for another area, and 2 for lines and points."""
    if shape.element.tag == "box":
        return 0
    return 1 if shape.element.tag in _AREA_TAGS else 2


def _add_shapes(builder: AnnotationBuilder, shapes: list[_Shape]) -> None:
    groups: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for shape in shapes:
        index = builder.add_box(shape.attributes.label, _bounds(builder, shape), shape.field)
        for verb in shape.objectless_verbs:
            builder.add_interaction(index, NO_OBJECT, verb)
        if shape.attributes.group_id:
            groups[shape.attributes.group_id][index] = shape.verbs
        elif shape.verbs:
            problem = f"has {shape.verbs[0]!r} ticked but no group_id; group it with its subject"
            raise builder.error(f"{shape.field} ({shape.attributes.label})", problem)
    for group, members in groups.items():
        _add_group(builder, group, members)


def _bounds(builder: AnnotationBuilder, shape: _Shape) -> Box:
    element = shape.element
    degrees = shape.attributes.rotation

    def numbers(*names: str) -> list[float]:
        return [builder.typed(element.get(n), float, f"{shape.field}: {n}") for n in names]

    match element.tag:
        case "box":
            x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
            return rotated_bounds((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
        case "ellipse":
            return ellipse_bounds(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        case "mask":
            return xywh_to_xyxy(numbers("left", "top", "width", "height"))
        case "cuboid":
            corners = [side + face for side in ("tl", "bl", "tr", "br") for face in "12"]
            return bounding_box([numbers(f"x{corner}", f"y{corner}") for corner in corners])
    parts = [part for part in element.iter() if part.get("points") and part.get("outside") != "1"]
    points = [point.split(",") for part in parts for point in part.attrib["points"].split(";")]
    if not points:
        raise builder.error(shape.field, "has no points")
    return bounding_box(builder.typed(points, list[tuple[float, float]], f"{shape.field}: points"))


def _add_group(builder: AnnotationBuilder, group: int, members: dict[int, list[str]]) -> None:
    subjects = [index for index, verbs in members.items() if not verbs]
    if len(subjects) != 1:
        problem = f"has {len(subjects)} boxes with no verb ticked; only its subject may have none"
        raise builder.error(f"group_id {group}", problem)
    for index, verbs in members.items():
        for verb in verbs:
            builder.add_interaction(subjects[0], index, verb)
