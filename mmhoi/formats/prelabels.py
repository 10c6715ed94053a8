"""Turning predictions into pre-labels that Label Studio or CVAT can import."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mmhoi.errors import InputError
from mmhoi.formats.cvat import NO_OBJECT_SUFFIX
from mmhoi.formats.label_studio import FILE_NAME_KEY, OBJECTLESS_VERBS_TAG
from mmhoi.formats.parsing import JsonObject
from mmhoi.structures.names import name_key
from mmhoi.structures.predictions import ImagePrediction, Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

# Where a name matches none of its images, CVAT takes the id for a frame number. No task has these,
# so it reports the name instead of putting the boxes on another image.
FIRST_CVAT_ID = 10**9


class Prelabel(NamedTuple):
    """The labels that are proposed for one image.

    Attributes:
        size: Width and height.
        boxes: Each proposed instance's class and x1, y1, x2, y2.
        verbs: The verbs of each subject and object; the object may be ``NO_OBJECT``.
        certainty: How far the least certain score is from the threshold, from 0 to 1.
    """

    name: str
    size: tuple[int, int]
    boxes: dict[int, tuple[str, list[float]]]
    verbs: dict[tuple[int, int], list[str]]
    certainty: float


class Classes(NamedTuple):
    """What the labelling interface offers."""

    objects: list[str]
    verbs: list[str]
    objectless_verbs: list[str]


def classes_of(predictions: Predictions) -> Classes:
    """Return every class in the predictions, including those below the threshold."""

    def verb_names(rows: np.ndarray) -> list[str]:
        names = (predictions.verb_names[verb] for verb in np.unique(predictions.verbs[rows]))
        return sorted(name for name in names if not _is_no_interaction(name))

    objectless = predictions.objects == NO_OBJECT
    return Classes(
        sorted(predictions.object_names), verb_names(~objectless), verb_names(objectless)
    )


def prelabel_of(
    record: ImagePrediction, names: Predictions, size: tuple[int, int], threshold: float
) -> Prelabel:
    """Keep the interactions that reach ``threshold``, their boxes, and other confident boxes."""
    boxes = record.boxes.clip(0, np.tile([side or np.inf for side in size], 2))
    has_area = (boxes[:, 2:] - boxes[:, :2] >= 0.02).all(axis=1)
    visible = np.append(has_area, True)  # The last entry is that of NO_OBJECT.
    is_action = [not _is_no_interaction(names.verb_names[verb]) for verb in record.verbs.tolist()]
    usable = visible[record.subjects] & visible[record.objects] & np.array(is_action, bool)
    record = record.take(np.flatnonzero(usable & (record.subjects != record.objects)))

    verbs: dict[tuple[int, int], list[str]] = defaultdict(list)
    for row in np.flatnonzero(record.scores >= threshold):
        pair = (int(record.subjects[row]), int(record.objects[row]))
        verb = names.verb_names[record.verbs[row]]
        if verb not in verbs[pair]:
            verbs[pair].append(verb)
    confident = np.flatnonzero(has_area & (record.box_scores >= threshold)).tolist()
    interacting = [box for pair in verbs for box in pair]
    kept = sorted({*confident, *interacting} - {NO_OBJECT})

    largest_margins = np.where(record.scores < threshold, threshold, 1 - threshold)
    margins = np.abs(record.scores - threshold)
    margins /= np.maximum(largest_margins, 1e-9)
    return Prelabel(
        name=record.file_name,
        size=size,
        boxes={n: (names.object_names[record.labels[n]], boxes[n].tolist()) for n in kept},
        verbs=dict(verbs),
        certainty=round(float(margins.min(initial=1)), 4),
    )


def label_studio_tasks(prelabels: Sequence[Prelabel], urls: Sequence[str]) -> str:
    """Return the JSON to import: one task for each image, with its pre-labels as a prediction."""
    tasks = [
        {
            "data": {"image": url, FILE_NAME_KEY: prelabel.name},
            "predictions": [
                {
                    "model_version": "mmhoi",
                    "score": prelabel.certainty,
                    "result": [*_results(prelabel)],
                }
            ],
        }
        for prelabel, url in zip(prelabels, urls, strict=True)
    ]
    return "[\n" + ",\n".join(map(json.dumps, tasks)) + "\n]\n"


def label_studio_interface(classes: Classes) -> str:
    """Return the labelling interface that fits those tasks."""
    view = Element("View")
    _add_options(SubElement(view, "Relations"), "Relation", classes.verbs)
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    _add_options(labels, "Label", classes.objects)
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    if classes.objectless_verbs:
        settings = {"perRegion": "true", "choice": "multiple", "showInline": "true"}
        choices = SubElement(view, "Choices", settings, name=OBJECTLESS_VERBS_TAG, toName="image")
        _add_options(choices, "Choice", classes.objectless_verbs)
    return _to_xml(view)


def cvat_annotations(prelabels: Sequence[Prelabel]) -> str:
    """Return "CVAT 1.1" XML, with a group for each subject and the verbs ticked on its objects."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    groups = count(1)  # CVAT's group numbers hold for a whole job.
    for number, prelabel in enumerate(prelabels, FIRST_CVAT_ID):
        size = {"width": str(prelabel.size[0]), "height": str(prelabel.size[1])}
        image = SubElement(root, "image", {"id": str(number), "name": prelabel.name} | size)
        _add_cvat_boxes(image, prelabel, groups)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _to_xml(root)


def cvat_labels(classes: Classes) -> str:
    """Return the labels for CVAT's Raw editor: every class has a checkbox for every verb."""
    checkbox = {"input_type": "checkbox", "mutable": False, "default_value": "false"}
    verbs = [*classes.verbs, *(verb + NO_OBJECT_SUFFIX for verb in classes.objectless_verbs)]
    attributes = [{"name": verb, **checkbox, "values": ["false"]} for verb in verbs]
    labels = [{"name": name, "type": "any", "attributes": attributes} for name in classes.objects]
    return "[\n" + ",\n".join(map(json.dumps, labels)) + "\n]\n"


def _is_no_interaction(verb: str) -> bool:
    return name_key(verb) == "nointeraction"


def _results(prelabel: Prelabel) -> Iterator[JsonObject]:
    width, height = prelabel.size
    for number, (label, (x1, y1, x2, y2)) in prelabel.boxes.items():
        value = {
            "x": 100 * (x1 / width),
            "y": 100 * (y1 / height),
            "width": 100 * ((x2 - x1) / width),
            "height": 100 * ((y2 - y1) / height),
            "rotation": 0,
        }
        region: JsonObject = {
            "id": f"box{number}",
            "to_name": "image",
            "image_rotation": 0,
            "original_width": width,
            "original_height": height,
        }
        yield region | {
            "type": "rectanglelabels",
            "from_name": "label",
            "value": value | {"rectanglelabels": [label]},
        }
        if objectless := prelabel.verbs.get((number, NO_OBJECT)):
            yield region | {
                "type": "choices",
                "from_name": OBJECTLESS_VERBS_TAG,
                "value": value | {"choices": objectless},
            }
    for (subject, obj), verbs in prelabel.verbs.items():
        if obj != NO_OBJECT:
            ends = {"from_id": f"box{subject}", "to_id": f"box{obj}"}
            yield {"type": "relation", **ends, "direction": "right", "labels": verbs}


def _add_cvat_boxes(image: Element, prelabel: Prelabel, groups: Iterator[int]) -> None:
    """A box can be in only one group, so an object is written once for each of its subjects."""

    def add(number: int, ticked: Sequence[str], group: int) -> None:
        label, box = prelabel.boxes[number]
        attributes = {"label": label, "source": "auto", "occluded": "0"}
        for name, coordinate in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True):
            attributes[name] = f"{coordinate:.2f}"
        if group:
            attributes["group_id"] = str(group)
        element = SubElement(image, "box", attributes)
        for verb in ticked:
            SubElement(element, "attribute", name=verb).text = "true"

    objects = {obj for _, obj in prelabel.verbs}
    for number in prelabel.boxes:
        verbs_by_object = {
            obj: verbs for (subject, obj), verbs in prelabel.verbs.items() if subject == number
        }
        objectless = [verb + NO_OBJECT_SUFFIX for verb in verbs_by_object.pop(NO_OBJECT, ())]
        group = next(groups) if verbs_by_object else 0
        if verbs_by_object or objectless or number not in objects:
            add(number, objectless, group)
        for obj, verbs in verbs_by_object.items():
            add(obj, verbs, group)


def _add_options(parent: Element, tag: str, values: Sequence[str]) -> None:
    for value in values:
        SubElement(parent, tag, value=value)


def _to_xml(root: Element) -> str:
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode") + "\n"
    if control := re.search(r".*[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff].*", text):
        raise InputError(f"XML cannot hold the control character in {control[0].strip()!r}")
    return text
