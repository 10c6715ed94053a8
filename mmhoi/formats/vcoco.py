"""V-COCO's annotations, in two layouts.

`read_vcoco` reads the official one: a list of actions, which refers to the boxes of a COCO file.
`read_vcoco_pairs` reads the files that UPT uses, which list pairs of boxes.
"""

from collections import defaultdict

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.builder import AnnotationBuilder, Box, xywh_to_xyxy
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


class _PairsFile(Struct):
    annotations: list[dict]
    classes: list[str]
    objects: list[str]  # The first is the background.


class _PairsImage(Struct):
    file_name: str
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


def read_vcoco(data: object, coco_path: PathLike | None, left_out: LeftOut) -> Annotations:
    """Read the official layout, keeping every COCO box of the images that it names."""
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


def read_vcoco_pairs(data: object) -> Annotations:
    """Read UPT's layout. The class ``hold obj`` becomes the verb ``hold_obj``."""
    file = typed(data, _PairsFile)
    objects = file.objects[1:]
    verbs = ["_".join(name.split()) for name in file.classes]
    vocabulary = Vocabulary(tuple(NameTable(objects).names), tuple(NameTable(verbs).names), (), ())
    builder = AnnotationBuilder(vocabulary, apply_exif=False)
    for number, record in enumerate(file.annotations, 1):
        image = typed(record, _PairsImage, f"image {record.get('file_name', f'number {number}')}")
        builder.add_image(image.file_name)
        builder.check_lengths(
            boxes_h=image.boxes_h,
            boxes_o=image.boxes_o,
            actions=image.actions,
            objects=image.objects,
        )
        pairs = zip(image.boxes_h, image.boxes_o, image.actions, image.objects, strict=True)
        for person, obj, action, label in pairs:
            verb = builder.pick(verbs, action, "actions")
            name = builder.pick(objects, label, "objects", base=1)
            builder.add_person_pair(verb, name, person, obj, ("boxes_h", "boxes_o"))
    return builder.build()


def _collect_labels(action: _Action, coco: CocoFile, people: dict[str, Labels]) -> None:
    count = len(action.ann_id)
    name = f"action {action.action_name}"
    lengths = len(action.image_id), len(action.label), len(action.role_object_id)
    if lengths != (count, count, count * len(action.verbs)):
        raise InputError(f"{name}: image_id, label or role_object_id does not fit ann_id's length")
    for row, (image, person) in enumerate(zip(action.image_id, action.ann_id, strict=True)):
        look_up(coco.images, image, f"{name}: image_id", "COCO file's images")
        _check_box(coco, image, person, f"{name}: ann_id")
        labels = people[str(image)].setdefault(str(person), [])
        if action.label[row] == 1:
            object_ids = action.role_object_id[row::count][1:]  # The list is role-major.
            for obj in filter(None, object_ids):
                _check_box(coco, image, obj, f"{name}: role_object_id")
            labels.extend(zip(action.verbs, [0, *object_ids], strict=True))


def _check_box(coco: CocoFile, image: int, box: int, field: str) -> None:
    where = coco.location(image, field)
    if str(look_up(coco.boxes, box, where, "COCO file's annotations").image_id) != str(image):
        raise InputError(f"{where}: {box} is a box of another image")


def _add_image(builder: AnnotationBuilder, coco: CocoFile, key: str, people: Labels) -> None:
    image = coco.images[key]
    index = {}
    builder.add_image(image.file_name, image.width or 0, image.height or 0)
    for box in coco.boxes_of[key]:
        if not (box.ignore or _is_degenerate(box, image)):
            label = coco.categories[str(box.category_id)].name
            unlabelled = name_key(label) == "person" and str(box.id) not in people
            field = f"bbox of COCO annotation {box.id}"
            added = builder.add_box(
                label, xywh_to_xyxy(box.bbox), field, bool(box.iscrowd), unlabelled
            )
            index[str(box.id)] = added
    for person, subject in index.items():
        for verb, obj in people.get(person, ()):
            builder.add_interaction(subject, index.get(str(obj), NO_OBJECT), verb)


def _is_degenerate(box: CocoBox, image: CocoImage) -> bool:
    """The official code drops a box that is no more than one pixel wide or high, once clipped."""
    x1, y1, x2, y2 = xywh_to_xyxy(box.bbox)
    width = min(x2, image.width or x2) - max(x1, 0)
    height = min(y2, image.height or y2) - max(y1, 0)
    return min(box.bbox[2:]) <= 1 or width <= 1 or height <= 1 or box.area == 0
