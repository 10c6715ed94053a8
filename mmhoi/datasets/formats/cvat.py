"""The XML of "CVAT for images 1.1".

CVAT has no relations. So a group holds one subject and its objects, and the verbs are the
ticked checkbox attributes of each object.
"""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from msgspec import Struct

from mmhoi.datasets.formats.builder import AnnotationBuilder
from mmhoi.datasets.formats.parsing import typed
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import turned_bounds
from mmhoi.structures.vocabulary import NameTable, Vocabulary

_EXPORT = 'export as "CVAT for images 1.1"'


class _Image(Struct):
    name: str
    width: float
    height: float


class _Box(Struct):
    label: str
    xtl: float
    ytl: float
    xbr: float
    ybr: float
    rotation: float = 0
    group_id: int = 0


def read_cvat(path: Path) -> Annotations:
    """Read ``annotations.xml``. Shapes other than boxes are passed over."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"is not XML, or is cut off: {error}") from None
    if root.tag != "annotations" or root.find("image") is None:
        raise InputError(f"is not CVAT's XML for images; {_EXPORT}")
    labels = NameTable(name.text or "" for name in root.iterfind("meta/*/labels/label/name"))
    not_verbs = _other_attributes(root)
    builder = AnnotationBuilder(Vocabulary(tuple(labels.names), (), (), ()))
    for number, element in enumerate(root.iterfind("image"), 1):
        image = typed(element.attrib, _Image, f"image {element.get('name', f'number {number}')}")
        builder.add_image(image.name, image.width, image.height)
        _add_boxes(builder, element, not_verbs)
    annotations = builder.build()
    if not len(annotations.verbs):
        raise InputError(
            "holds no interactions. Group each subject with its objects, "
            f"tick the verbs on the objects, and {_EXPORT}"
        )
    return annotations


def _other_attributes(root: Element) -> set[tuple[str | None, str | None]]:
    """Return the label and the name of each attribute that is declared as no checkbox."""
    return {
        (label.findtext("name"), attribute.findtext("name"))
        for label in root.iterfind("meta/*/labels/label")
        for attribute in label.iterfind("attributes/attribute")
        if attribute.findtext("input_type", "checkbox").strip() != "checkbox"
    }


def _add_boxes(
    builder: AnnotationBuilder, image: Element, not_verbs: set[tuple[str | None, str | None]]
) -> None:
    groups: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for number, element in enumerate(image.iterfind("box"), 1):
        field = f"box number {number}"
        box = builder.typed(element.attrib, _Box, field)
        centre = (box.xtl + box.xbr) / 2, (box.ytl + box.ybr) / 2
        bounds = turned_bounds((box.xtl, box.ytl, box.xbr, box.ybr), box.rotation, centre)
        verbs = [
            attribute.attrib["name"]
            for attribute in element.iterfind("attribute[@name]")
            if (attribute.text or "").strip().lower() == "true"
            and (box.label, attribute.get("name")) not in not_verbs
        ]
        index = builder.add_box(box.label, bounds, field)
        if box.group_id:
            groups[box.group_id][index] = verbs
        elif verbs:
            problem = f"has {verbs[0]!r} ticked but no group_id; group it with its subject"
            raise builder.error(f"{field} ({box.label})", problem)
    for group, members in groups.items():
        _add_group(builder, group, members)


def _add_group(builder: AnnotationBuilder, group: int, members: dict[int, list[str]]) -> None:
    subjects = [index for index, verbs in members.items() if not verbs]
    if len(subjects) != 1:
        problem = f"has {len(subjects)} boxes with no verb ticked; only its subject may have none"
        raise builder.error(f"group_id {group}", problem)
    for index, verbs in members.items():
        for verb in verbs:
            builder.add_interaction(subjects[0], index, verb)
