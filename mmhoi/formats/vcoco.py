"""V-COCO's annotations: the official layout, and the files of pairs that UPT uses."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.builder import AnnotationBuilder, Box, corners
from mmhoi.formats.coco import CocoBox, CocoFile, CocoImage, look_up
from mmhoi.formats.parsing import LeftOut, parse_json, reading, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.names import NameTable, name_key
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# Each annotated person's verbs, with the annotation id of the object or 0.
Labels = dict[str, list[tuple[str, int]]]


class _Action(Struct):
    action_name: str
    role_name: list[str]
    image_id: list[int]
    ann_id: list[int]
    label: list[int]
    role_object_id: list[int]

    @property
    def verbs(self) -> list[str]:
        """The bare action, which labels the agent, then one verb per role."""
        return [self.action_name, *(f"{self.action_name}_{role}" for role in self.role_name[1:])]


def read_vcoco(data: list[Any], coco_path: PathLike | None, left_out: LeftOut) -> Annotations:
    """Read parsed JSON, keeping every COCO box of the images that it names."""
    actions = typed(data, list[_Action])
    if coco_path is None:
        raise InputError("V-COCO's official layout has no boxes; name their COCO file with --coco")
    with reading(coco_path) as path:
        coco = CocoFile(typed(parse_json(path.read_bytes()), dict), left_out)
    people: dict[str, Labels] = defaultdict(dict)
    for action in actions:
        _collect_labels(action, coco, people)
    verbs = NameTable(verb for action in actions for verb in action.verbs)
    objects = tuple(entry.name for entry in coco.categories.values())
    vocabulary = Vocabulary(objects, tuple(verbs.names), (), ())
    builder = AnnotationBuilder(vocabulary, apply_exif=False, from_xywh=True)
    for key in sorted(people, key=int):
        _add_image(builder, coco, key, people[key])
    annotations = builder.build()
    dropped = sum(len(coco.boxes_of[key]) for key in people) - len(annotations.boxes)
    left_out["boxes that the official evaluator drops"] += dropped
    return annotations


def _collect_labels(action: _Action, coco: CocoFile, people: dict[str, Labels]) -> None:
    count, name = len(action.ann_id), f"action {action.action_name}"
    lengths = len(action.image_id), len(action.label), len(action.role_object_id)
    if lengths != (count, count, count * len(action.verbs)):
        raise InputError(f"{name}: image_id, label or role_object_id does not fit ann_id's length")
    for row, (image, person) in enumerate(zip(action.image_id, action.ann_id, strict=True)):
        look_up(coco.images, image, f"{name}: image_id", "COCO file's images")
        _check_box(coco, image, person, f"{name}: ann_id")
        labels = people[str(image)].setdefault(str(person), [])
        if action.label[row] == 1:
            things = action.role_object_id[row::count][1:]  # The list is role-major.
            for thing in filter(None, things):
                _check_box(coco, image, thing, f"{name}: role_object_id")
            labels.extend(zip(action.verbs, [0, *things], strict=True))


def _check_box(coco: CocoFile, image: int, box: int, field: str) -> None:
    where = coco.place(image, field)
    if str(look_up(coco.boxes, box, where, "COCO file's annotations").image_id) != str(image):
        raise InputError(f"{where}: {box} is a box of another image")


def _add_image(builder: AnnotationBuilder, coco: CocoFile, key: str, people: Labels) -> None:
    image, index = coco.images[key], {}
    builder.add_image(image.file_name, image.width or 0, image.height or 0)
    for box in coco.boxes_of[key]:
        if not (box.ignore or _is_degenerate(box, image)):
            label = coco.categories[str(box.category_id)].name
            unlabelled = name_key(label) == "person" and str(box.id) not in people
            field = f"bbox of COCO annotation {box.id}"
            added = builder.add_box(label, corners(box.bbox), field, bool(box.iscrowd), unlabelled)
            index[str(box.id)] = added
    for person, subject in index.items():
        for verb, thing in people.get(person, ()):
            builder.add_interaction(subject, index.get(str(thing), NO_OBJECT), verb)


def _is_degenerate(box: CocoBox, image: CocoImage) -> bool:
    """The official code drops a box that is no more than one pixel wide or high, once clipped."""
    x1, y1, x2, y2 = corners(box.bbox)
    width = min(x2, image.width or x2) - max(x1, 0)
    height = min(y2, image.height or y2) - max(y1, 0)
    return min(box.bbox[2:]) <= 1 or width <= 1 or height <= 1 or box.area == 0


class _File(Struct):
    annotations: list[dict]
    classes: list[str]
    objects: list[str]  # The first is the background.


class _Image(Struct):
    file_name: str
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


def read_vcoco_pairs(data: Any) -> Annotations:
    """Read parsed JSON. The class ``hold obj`` becomes the verb ``hold_obj``."""
    file = typed(data, _File)
    objects, verbs = file.objects[1:], ["_".join(name.split()) for name in file.classes]
    names = tuple(NameTable(objects).names), tuple(NameTable(verbs).names)
    builder = AnnotationBuilder(Vocabulary(*names, (), ()), apply_exif=False)
    for number, record in enumerate(file.annotations, 1):
        image = typed(record, _Image, f"image {record.get('file_name', f'number {number}')}")
        builder.add_image(image.file_name)
        columns = {name: getattr(image, name) for name in _Image.__struct_fields__[1:]}
        builder.check_lengths(**columns)
        for person, thing, action, label in zip(*columns.values(), strict=True):
            verb = builder.pick(verbs, action, "actions")
            name = builder.pick(objects, label, "objects", base=1)
            builder.add_person_pair(verb, name, person, thing, ("boxes_h", "boxes_o"))
    return builder.build()
