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
    bounds_of,
    corners,
    ellipse_bounds,
)
from mmhoi.formats.image_files import PictureFolder
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import rotated_bounds
from mmhoi.structures.names import NameTable
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

ALONE = " (no object)"  # Ends the name of a checkbox whose verb is that of the box itself.

_EXPORT = 'export as "CVAT for images 1.1"'
_AREAS = ("box", "polygon", "ellipse", "mask", "cuboid")
_MARKS = ("polyline", "points", "skeleton")  # They count only as a part of an interaction.


class _Image(Struct):
    name: str
    width: float
    height: float
    subset: str = ""
    task_id: str = ""


class _Member(Struct):
    label: str
    rotation: float = 0
    group_id: int = 0


class _Shape(NamedTuple):
    element: Element
    member: _Member
    field: str
    verbs: list[str]
    lone_verbs: list[str]


def read_cvat(content: bytes, pictures: PictureFolder | None, left_out: LeftOut) -> Annotations:
    """Read ``annotations.xml``. With ``pictures``, each image gets its path there as its name."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"is not XML, or is cut off: {error}") from None
    if root.tag != "annotations" or not (elements := root.findall("image")):
        raise InputError(f"is not CVAT's XML for images; {_EXPORT}")
    left_out["tracks"] += len(root.findall("track"))
    labels = NameTable(name.text or "" for name in root.iterfind("meta/*/labels/label/name"))
    not_verbs = _other_attributes(root)
    builder = AnnotationBuilder(Vocabulary(tuple(labels.names), (), (), ()))
    images = [
        typed(element.attrib, _Image, f"image {element.get('name', f'number {number}')}")
        for number, element in enumerate(elements, 1)
    ]
    names = pictures.own_names(_names(images), left_out) if pictures else _names(images)
    for name, image, element in zip(names, images, elements, strict=True):
        if name is None:
            continue
        builder.add_image(name, image.width, image.height)
        shapes = _shapes(builder, element, not_verbs)
        kept = _instances(shapes)
        left_out["tags, lines, points and second outlines"] += len(element) - len(kept)
        _add_shapes(builder, kept)
    annotations = builder.build()
    if not len(annotations.verbs) and None not in names:
        raise InputError(
            "holds no interactions. Group each subject with its objects, "
            f"tick the verbs on the objects, and {_EXPORT}"
        )
    return annotations


def _names(images: list[_Image]) -> list[str]:
    """Where a project repeats names, put the subset, as its zip does, or the task before them."""
    choices = (
        [image.name for image in images],
        [f"{image.subset or 'default'}/{image.name}" for image in images],
        [f"task_{image.task_id}/{image.name}" for image in images],
    )
    return next((names for names in choices if len(set(names)) == len(names)), choices[0])


def _other_attributes(root: Element) -> set[tuple[str | None, str | None]]:
    """Return the label and the name of each attribute that is declared as no checkbox."""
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
    for number, element in enumerate((e for e in image if e.tag in _AREAS + _MARKS), 1):
        field = f"{element.tag} number {number}"
        member = builder.typed(element.attrib, _Member, field)
        ticked = [
            attribute.attrib["name"]
            for attribute in element.iterfind("attribute[@name]")
            if (attribute.text or "").strip().lower() == "true"
            and (member.label, attribute.get("name")) not in not_verbs
        ]
        verbs = [name for name in ticked if not name.endswith(ALONE)]
        lone = [name.removesuffix(ALONE) for name in ticked if name.endswith(ALONE)]
        shapes.append(_Shape(element, member, field, verbs, lone))
    return shapes


def _instances(shapes: list[_Shape]) -> list[_Shape]:
    """Drop loose marks, and the outline or skeleton that is grouped with a subject's box."""

    def rank(shape: _Shape) -> int:
        return 0 if shape.element.tag == "box" else 1 if shape.element.tag in _AREAS else 2

    acting = {shape.member.group_id for shape in shapes if shape.verbs}
    best: dict[int, int] = {}
    for shape in shapes:
        if (group := shape.member.group_id) and not shape.verbs:
            best[group] = min(best.get(group, 2 if group in acting else 1), rank(shape))
    return [
        shape
        for shape in shapes
        if shape.verbs or shape.lone_verbs or rank(shape) <= best.get(shape.member.group_id, 1)
    ]


def _add_shapes(builder: AnnotationBuilder, shapes: list[_Shape]) -> None:
    groups: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for shape in shapes:
        index = builder.add_box(shape.member.label, _bounds(builder, shape), shape.field)
        for verb in shape.lone_verbs:
            builder.add_interaction(index, NO_OBJECT, verb)
        if shape.member.group_id:
            groups[shape.member.group_id][index] = shape.verbs
        elif shape.verbs:
            problem = f"has {shape.verbs[0]!r} ticked but no group_id; group it with its subject"
            raise builder.error(f"{shape.field} ({shape.member.label})", problem)
    for group, members in groups.items():
        _add_group(builder, group, members)


def _bounds(builder: AnnotationBuilder, shape: _Shape) -> Box:
    element, degrees = shape.element, shape.member.rotation

    def numbers(*names: str) -> list[float]:
        return [builder.typed(element.get(n), float, f"{shape.field}: {n}") for n in names]

    match element.tag:
        case "box":
            x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
            return rotated_bounds((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
        case "ellipse":
            return ellipse_bounds(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        case "mask":
            return corners(numbers("left", "top", "width", "height"))
        case "cuboid":
            ends = [side + face for side in ("tl", "bl", "tr", "br") for face in "12"]
            return bounds_of([numbers(f"x{end}", f"y{end}") for end in ends])
    parts = [part for part in element.iter() if part.get("points") and part.get("outside") != "1"]
    points = [point.split(",") for part in parts for point in part.attrib["points"].split(";")]
    if not points:
        raise builder.error(shape.field, "has no points")
    return bounds_of(builder.typed(points, list[tuple[float, float]], f"{shape.field}: points"))


def _add_group(builder: AnnotationBuilder, group: int, members: dict[int, list[str]]) -> None:
    subjects = [index for index, verbs in members.items() if not verbs]
    if len(subjects) != 1:
        problem = f"has {len(subjects)} boxes with no verb ticked; only its subject may have none"
        raise builder.error(f"group_id {group}", problem)
    for index, verbs in members.items():
        for verb in verbs:
            builder.add_interaction(subjects[0], index, verb)
