"""Our own layout: a COCO detection file with verbs and interactions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike, atomic_path
from mmhoi.formats.builder import AnnotationBuilder, xywh_to_xyxy
from mmhoi.formats.coco import CocoFile, Flag, Id, Named, look_up, read_names
from mmhoi.formats.parsing import JsonObject, LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import column_rows
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

FORMAT = 1


class _Info(Struct):
    mmhoi_format: int = FORMAT
    exif: Literal["apply", "ignore"] = "apply"


class _Interaction(Struct):
    subject_id: Id
    object_id: Id | None
    verb_id: Id
    ignore: Flag = False


class _Combination(Struct):
    verb_id: Id
    category_id: Id | None
    train_count: Annotated[int, Meta(ge=0, lt=2**62)] | None = None


def read_native(data: JsonObject, left_out: LeftOut) -> Annotations:
    """Read parsed JSON."""
    info = typed(data.get("info") or {}, _Info, "info")
    if info.mmhoi_format > FORMAT:
        raise InputError(f"info.mmhoi_format: {info.mmhoi_format} needs a newer mmhoi")
    coco = CocoFile(data, left_out)
    verbs = read_names(data, "verbs")
    vocabulary = _vocabulary(data, coco.categories, verbs)
    builder = AnnotationBuilder(vocabulary, info.exif == "apply", from_xywh=True)
    interactions = _interactions_by_image(data, coco, verbs)
    for key, image in coco.images.items():
        builder.add_image(image.file_name, image.width or 0, image.height or 0)
        index = {
            str(box.id): builder.add_box(
                coco.categories[str(box.category_id)].name,
                xywh_to_xyxy(box.bbox),
                f"bbox of annotation {box.id}",
                bool(box.iscrowd),
                bool(box.unlabelled),
            )
            for box in coco.boxes_of[key]
        }
        for interaction in interactions[key]:
            obj = NO_OBJECT if interaction.object_id is None else index[str(interaction.object_id)]
            verb = verbs[str(interaction.verb_id)].name
            builder.add_interaction(
                index[str(interaction.subject_id)], obj, verb, bool(interaction.ignore)
            )
    return builder.build()


def _interactions_by_image(
    data: JsonObject, coco: CocoFile, verbs: dict[str, Named]
) -> dict[str, list[_Interaction]]:
    by_image = defaultdict(list)
    for number, record in enumerate(typed(data["interactions"], list[dict], "interactions")):
        # Either box gives the image, so that an error in the other one can name it.
        box = coco.boxes.get(str(record.get("subject_id")))
        box = box or coco.boxes.get(str(record.get("object_id")))
        where = coco.location(box and box.image_id, f"interactions[{number}]")
        interaction = typed(record, _Interaction, where)
        look_up(verbs, interaction.verb_id, f"{where}.verb_id", "verbs")
        subject = look_up(coco.boxes, interaction.subject_id, f"{where}.subject_id", "annotations")
        if interaction.object_id is not None:
            obj = look_up(coco.boxes, interaction.object_id, f"{where}.object_id", "annotations")
            if str(obj.image_id) != str(subject.image_id):
                raise InputError(f"{where}.object_id: {obj.id!r} is a box of another image")
        by_image[str(subject.image_id)].append(interaction)
    return by_image


def _vocabulary(data: JsonObject, objects: dict[str, Named], verbs: dict[str, Named]) -> Vocabulary:
    object_index = {key: index for index, key in enumerate(objects)}
    verb_index = {key: index for index, key in enumerate(verbs)}
    counts: dict[tuple[int, int], int | None] = {}
    listed = typed(data.get("combinations") or [], list[_Combination], "combinations")
    for number, entry in enumerate(listed):
        where = f"combinations[{number}]"
        obj = NO_OBJECT
        verb = look_up(verb_index, entry.verb_id, f"{where}.verb_id", "verbs")
        if entry.category_id is not None:
            obj = look_up(object_index, entry.category_id, f"{where}.category_id", "categories")
        if (verb, obj) in counts:
            raise InputError(f"{where}: repeats an earlier combination")
        counts[verb, obj] = entry.train_count
    counted = any(count is not None for count in counts.values())
    return Vocabulary(
        objects=tuple(entry.name for entry in objects.values()),
        verbs=tuple(entry.name for entry in verbs.values()),
        subjects=tuple(n for n, entry in enumerate(objects.values()) if entry.subject),
        combinations=tuple(counts),
        train_counts=tuple(count or 0 for count in counts.values()) if counted else None,
    )


def write_annotations(annotations: Annotations, path: PathLike) -> None:
    """Write a file that pycocotools opens too: one record per line, and ids from 1."""
    vocabulary = annotations.vocabulary
    info: JsonObject = {
        "mmhoi_format": FORMAT,
        "exif": "apply" if annotations.apply_exif else "ignore",
    }
    lists = {
        "categories": _category_records(vocabulary),
        "verbs": ({"id": n, "name": name} for n, name in enumerate(vocabulary.verbs, 1)),
        "combinations": _combination_records(vocabulary),
        "images": _image_records(annotations),
        "annotations": _box_records(annotations),
        "interactions": _interaction_records(annotations),
    }
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(b'{"info":' + _encode(info))
        for key, records in lists.items():
            file.write(b',\n"%s":[\n' % key.encode())
            file.writelines(map(_encode, islice(records, 1)))
            file.writelines(b",\n" + _encode(record) for record in records)
            file.write(b"\n]")
        file.write(b"}\n")


def _encode(record: JsonObject) -> bytes:
    # pycocotools reads in the locale's encoding, so only ASCII is safe. msgspec is faster than
    # json, but does not escape other characters.
    name = str(record.get("name") or record.get("file_name") or "")
    return msgspec.json.encode(record) if name.isascii() else json.dumps(record).encode()


def _id(index: int) -> int | None:
    return None if index == NO_OBJECT else index + 1


def _category_records(vocabulary: Vocabulary) -> Iterator[JsonObject]:
    for n, name in enumerate(vocabulary.objects):
        record: JsonObject = {"id": n + 1, "name": name}
        if n in vocabulary.subjects:
            record["subject"] = True
        yield record


def _combination_records(vocabulary: Vocabulary) -> Iterator[JsonObject]:
    for n, (verb, obj) in enumerate(vocabulary.combinations):
        record: JsonObject = {"verb_id": verb + 1, "category_id": _id(obj)}
        if vocabulary.train_counts:
            record["train_count"] = vocabulary.train_counts[n]
        yield record


def _image_records(annotations: Annotations) -> Iterator[JsonObject]:
    for n, (name, width, height) in enumerate(
        column_rows(annotations.file_names, *annotations.sizes.T), 1
    ):
        yield {"id": n, "file_name": name, "width": width, "height": height}


def _box_records(annotations: Annotations) -> Iterator[JsonObject]:
    x, y = annotations.boxes[:, :2].T
    width, height = (annotations.boxes[:, 2:] - annotations.boxes[:, :2]).T
    rows = column_rows(
        annotations.box_images,
        annotations.labels,
        annotations.crowd,
        annotations.unlabelled,
        x,
        y,
        width,
        height,
    )
    for n, (image, label, crowd, unlabelled, *box) in enumerate(rows, 1):
        record = {
            "id": n,
            "image_id": image + 1,
            "category_id": label + 1,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": int(crowd),
        }
        if unlabelled:
            record["unlabelled"] = True
        yield record


def _interaction_records(annotations: Annotations) -> Iterator[JsonObject]:
    rows = column_rows(
        annotations.subjects, annotations.objects, annotations.verbs, annotations.ignored
    )
    for subject, obj, verb, ignored in rows:
        record = {"subject_id": subject + 1, "object_id": _id(obj), "verb_id": verb + 1}
        if ignored:
            record["ignore"] = True
        yield record
