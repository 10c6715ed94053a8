"""Predictions as a start for labelling: an import for Label Studio or for CVAT."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mmhoi.errors import InputError
from mmhoi.formats.cvat import ALONE
from mmhoi.formats.label_studio import LONE_VERBS, OWN_NAME
from mmhoi.structures.names import name_key
from mmhoi.structures.predictions import ImagePrediction, Predictions
from mmhoi.structures.vocabulary import NO_OBJECT


class Draft(NamedTuple):
    """What is proposed for one picture.

    Attributes:
        size: Width and height.
        boxes: Each proposed instance's class and x1, y1, x2, y2.
        verbs: The verbs of each subject and object; the object may be ``NO_OBJECT``.
        certainty: From 0, for a score at the threshold, to 1.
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
    lone_verbs: list[str]


def classes_of(found: Predictions) -> Classes:
    """Return every name of the file, also those that reach no threshold."""
    alone = found.objects == NO_OBJECT
    verbs = (
        sorted(
            name
            for name in (found.verb_names[n] for n in np.unique(found.verbs[mask]))
            if not _is_idle(name)
        )
        for mask in (~alone, alone)
    )
    return Classes(sorted(found.object_names), *verbs)


def draft_of(
    record: ImagePrediction, names: Predictions, size: tuple[int, int], threshold: float
) -> Draft:
    """Keep the interactions that reach ``threshold``, their boxes, and the other sure boxes."""
    boxes = record.boxes.clip(0, np.tile([side or np.inf for side in size], 2))
    # The last entry is that of NO_OBJECT.
    visible = np.append((boxes[:, 2:] - boxes[:, :2] >= 0.02).all(axis=1), True)
    acts = [not _is_idle(names.verb_names[verb]) for verb in record.verbs.tolist()]
    usable = (
        visible[record.subjects] & visible[record.objects] & (record.subjects != record.objects)
    )
    record = record.take(np.flatnonzero(usable & np.array(acts, bool)))
    verbs: dict[tuple[int, int], list[str]] = defaultdict(list)
    for row in np.flatnonzero(record.scores >= threshold):
        pair, verb = (int(record.subjects[row]), int(record.objects[row])), record.verbs[row]
        if names.verb_names[verb] not in verbs[pair]:
            verbs[pair].append(names.verb_names[verb])
    sure = np.flatnonzero(visible[:-1] & (record.box_scores >= threshold)).tolist()
    kept = sorted({*sure, *(end for pair in verbs for end in pair)} - {NO_OBJECT})
    margins = np.abs(record.scores - threshold)
    margins /= np.maximum(np.where(record.scores < threshold, threshold, 1 - threshold), 1e-9)
    return Draft(
        name=record.file_name,
        size=size,
        boxes={n: (names.object_names[record.labels[n]], boxes[n].tolist()) for n in kept},
        verbs=dict(verbs),
        certainty=round(float(margins.min(initial=1)), 4),
    )


def label_studio_tasks(drafts: Sequence[Draft], addresses: Sequence[str]) -> str:
    """Return the JSON to import: one task for each draft, with it as a prediction."""
    tasks = [
        {
            "data": {"image": address, OWN_NAME: draft.name},
            "predictions": [
                {"model_version": "mmhoi", "score": draft.certainty, "result": [*_results(draft)]}
            ],
        }
        for draft, address in zip(drafts, addresses, strict=True)
    ]
    return "[\n" + ",\n".join(map(json.dumps, tasks)) + "\n]\n"


def label_studio_interface(classes: Classes) -> str:
    """Return the labelling interface that fits those tasks."""
    view = Element("View")
    _choices(SubElement(view, "Relations"), "Relation", classes.verbs)
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    _choices(labels, "Label", classes.objects)
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    if classes.lone_verbs:
        settings = {"perRegion": "true", "choice": "multiple", "showInline": "true"}
        choices = SubElement(view, "Choices", settings, name=LONE_VERBS, toName="image")
        _choices(choices, "Choice", classes.lone_verbs)
    return _xml(view)


def cvat_annotations(drafts: Sequence[Draft]) -> str:
    """Return "CVAT 1.1" XML, with a group for each subject and the verbs ticked on its objects."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    frames = {name: n for n, name in enumerate(sorted(draft.name for draft in drafts))}
    groups = count(1)  # CVAT's group numbers hold for a whole job.
    for draft in drafts:
        size = {"width": str(draft.size[0]), "height": str(draft.size[1])}
        image = SubElement(
            root, "image", {"id": str(frames[draft.name]), "name": draft.name} | size
        )
        _cvat_boxes(image, draft, groups)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _xml(root)


def cvat_labels(classes: Classes) -> str:
    """Return the labels for CVAT's Raw editor: every class has a checkbox for every verb."""
    checkbox = {"input_type": "checkbox", "mutable": False, "default_value": "false"}
    verbs = [*classes.verbs, *(verb + ALONE for verb in classes.lone_verbs)]
    attributes = [{"name": verb, **checkbox, "values": ["false"]} for verb in verbs]
    labels = [{"name": name, "type": "any", "attributes": attributes} for name in classes.objects]
    return "[\n" + ",\n".join(map(json.dumps, labels)) + "\n]\n"


def _is_idle(verb: str) -> bool:
    return name_key(verb) == "nointeraction"


def _results(draft: Draft) -> Iterator[dict[str, Any]]:
    width, height = draft.size
    for number, (label, (x1, y1, x2, y2)) in draft.boxes.items():
        shape = {"x": x1 / width, "y": y1 / height}
        shape |= {"width": (x2 - x1) / width, "height": (y2 - y1) / height}
        value = {key: 100 * share for key, share in shape.items()} | {"rotation": 0}
        region = {"id": f"box{number}", "to_name": "image", "image_rotation": 0}
        region |= {"original_width": width, "original_height": height}
        yield region | {
            "type": "rectanglelabels",
            "from_name": "label",
            "value": value | {"rectanglelabels": [label]},
        }
        if lone := draft.verbs.get((number, NO_OBJECT)):
            yield region | {
                "type": "choices",
                "from_name": LONE_VERBS,
                "value": value | {"choices": lone},
            }
    for (subject, thing), verbs in draft.verbs.items():
        if thing != NO_OBJECT:
            ends = {"from_id": f"box{subject}", "to_id": f"box{thing}"}
            yield {"type": "relation", **ends, "direction": "right", "labels": verbs}


def _cvat_boxes(image: Element, draft: Draft, groups: Iterator[int]) -> None:
    """A box joins one group only, so an object is written once for each of its subjects."""

    def add(number: int, ticked: Sequence[str], group: int) -> None:
        label, box = draft.boxes[number]
        corners = zip(("xtl", "ytl", "xbr", "ybr"), map("{:.2f}".format, box), strict=True)
        settings = {"label": label, "source": "auto", "occluded": "0", **dict(corners)}
        element = SubElement(image, "box", settings | ({"group_id": str(group)} if group else {}))
        for verb in ticked:
            SubElement(element, "attribute", name=verb).text = "true"

    objects = {thing for _, thing in draft.verbs}
    for number in draft.boxes:
        own = {thing: verbs for (subject, thing), verbs in draft.verbs.items() if subject == number}
        lone = [verb + ALONE for verb in own.pop(NO_OBJECT, ())]
        group = next(groups) if own else 0
        if own or lone or number not in objects:
            add(number, lone, group)
        for thing, verbs in own.items():
            add(thing, verbs, group)


def _choices(parent: Element, tag: str, values: Sequence[str]) -> None:
    for value in values:
        SubElement(parent, tag, value=value)


def _xml(root: Element) -> str:
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode") + "\n"
    if control := re.search(r".*[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff].*", text):
        raise InputError(f"XML cannot hold the control character in {control[0].strip()!r}")
    return text
