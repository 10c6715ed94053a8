"""The images, categories and boxes of a COCO detection file. Our layout and V-COCO's extend it."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.builder import Box
from mmhoi.formats.parsing import JsonObject, LeftOut, typed
from mmhoi.structures.names import name_key

Id = int | str
Flag = bool | float | None  # Files have true, 1 and 1.0.
Value = TypeVar("Value")


class CocoImage(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class CocoBox(Struct):
    id: Id
    image_id: Id
    category_id: Id
    bbox: Box
    area: float | None = None
    iscrowd: Flag = False
    unlabelled: Flag = False
    ignore: Flag = False


class Named(Struct):
    id: Id
    name: str
    subject: bool = False
    supercategory: object = None


Record = TypeVar("Record", CocoImage, Named)


def look_up(table: Mapping[str, Value], key: Id, where: str, among: str) -> Value:
    """Return the entry with this id; 7 and "7" are one id."""
    try:
        return table[str(key)]
    except KeyError:
        raise InputError(f"{where}: {key!r} is not the id of any of the {among}") from None


def _by_id(records: Iterable[Record], field: str, name_attribute: str) -> dict[str, Record]:
    table: dict[str, Record] = {}
    for record in records:
        first = table.setdefault(str(record.id), record)
        if first is not record:
            names = f"{getattr(first, name_attribute)} and {getattr(record, name_attribute)}"
            raise InputError(f"{field}: {names} have the duplicate id {record.id!r}")
    return table


def read_names(data: JsonObject, field: str) -> dict[str, Named]:
    """Return the list of classes named ``field``, by id."""
    entries = typed(data.get(field), list[Named], field)
    return _check_unique_names(_by_id(entries, field, "name"), field)


def _read_categories(data: JsonObject, left_out: LeftOut) -> dict[str, Named]:
    """Return the categories by id, without unused parent categories.

    Some tools list a parent of all classes, sometimes under the name of one of them.
    """
    table = _by_id(typed(data.get("categories"), list[Named], "categories"), "categories", "name")
    used_ids = {
        str(record.get("category_id")).removesuffix(".0")
        for field in ("annotations", "combinations")
        for record in typed(data.get(field) or [], list[dict], field)
    }
    taken_names = {name_key(table[key].name) for key in used_ids & set(table)}
    parents = {
        str(entry.supercategory) for entry in table.values() if entry.supercategory != entry.name
    }
    kept = {}
    for key, entry in table.items():
        is_parent = name_key(entry.name) in taken_names or entry.name in parents
        if key in used_ids or not is_parent:
            kept[key] = entry
            taken_names.add(name_key(entry.name))
    left_out["unused parent categories"] += len(table) - len(kept)
    return _check_unique_names(kept, "categories")


def _check_unique_names(table: dict[str, Named], field: str) -> dict[str, Named]:
    spellings: dict[str, Named] = {}
    for entry in table.values():
        if not name_key(entry.name):
            raise InputError(f"{field}: the name of id {entry.id!r} is empty")
        first = spellings.setdefault(name_key(entry.name), entry)
        if first is not entry:
            raise InputError(f"{field}: {first.name!r} and {entry.name!r} are one name")
    return table


class CocoFile:
    """Images, categories and boxes by id. Every reference between them is checked."""

    def __init__(self, data: JsonObject, left_out: LeftOut) -> None:
        self.categories = _read_categories(data, left_out)
        records = enumerate(typed(data.get("images"), list, "images"))
        images = (typed(record, CocoImage, _image_location(record, n)) for n, record in records)
        self.images: dict[str, CocoImage] = _by_id(images, "images", "file_name")
        self.boxes: dict[str, CocoBox] = {}
        self.boxes_of: dict[str, list[CocoBox]] = {key: [] for key in self.images}
        for number, record in enumerate(typed(data.get("annotations"), list[dict], "annotations")):
            self._add_box(record, f"annotations[{number}]")

    def location(self, image_id: object, field: str) -> str:
        """Return the start of an error message: the image, where it is known, and the field."""
        image = self.images.get(str(image_id))
        return f"image {image.file_name}: {field}" if image else field

    def _add_box(self, record: JsonObject, field: str) -> None:
        where = self.location(record.get("image_id"), field)
        box = typed(record, CocoBox, where)
        look_up(self.categories, box.category_id, f"{where}.category_id", "categories")
        look_up(self.boxes_of, box.image_id, f"{where}.image_id", "images").append(box)
        if self.boxes.setdefault(str(box.id), box) is not box:
            raise InputError(f"{where}.id: {box.id!r} is a duplicate id")


def _image_location(record: object, number: int) -> str:
    name = record.get("file_name") if isinstance(record, dict) else None
    return f"image {name}" if name else f"images[{number}]"
