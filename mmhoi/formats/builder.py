"""Building `Annotations` one image at a time. Every layout's checks happen here."""

from collections.abc import Sequence
from itertools import compress, count
from typing import TypeVar

import numpy as np

from mmhoi.errors import InputError
from mmhoi.formats.blemishes import WRONG_BOXES, WRONG_SIZES, are_few, wrong_sizes
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.limits import MAX_COORDINATE
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.hico import has_hico_classes, hico_vocabulary
from mmhoi.structures.names import NameTable, name_key
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

Box = tuple[float, float, float, float]
Item = TypeVar("Item")
EMPTY = Vocabulary((), (), (), ())


def to_continuous(box: Sequence[float], base: int = 1) -> Box:
    """Convert inclusive pixel indices, counted from ``base``, to continuous 0-based corners."""
    if box[2] <= 1 and box[3] <= 1 and any(value % 1 for value in box):
        return box[0], box[1], box[2], box[3]  # Normalized: `build` will report it.
    return box[0] - base, box[1] - base, box[2] + 1 - base, box[3] + 1 - base


def xywh_to_xyxy(box: Sequence[float]) -> Box:
    """Convert COCO's x, y, width, height to corners."""
    return box[0], box[1], box[0] + box[2], box[1] + box[3]


def vocabulary_of(classes: Sequence[tuple[str, str]]) -> Vocabulary:
    """Return the vocabulary of (verb, object) names, or the official one if they are HICO-DET's."""
    objects = NameTable(["person"])
    verbs = NameTable()
    combinations = tuple(dict.fromkeys((verbs[verb], objects[obj]) for verb, obj in classes))
    vocabulary = Vocabulary(tuple(objects.names), tuple(verbs.names), (0,), combinations)
    return hico_vocabulary() if has_hico_classes(vocabulary) else vocabulary


def bounding_box(points: Sequence[Sequence[float]]) -> Box:
    """Return the box around points of x and y."""
    x1, y1 = np.min(points, axis=0).tolist()
    x2, y2 = np.max(points, axis=0).tolist()
    return x1, y1, x2, y2


def ellipse_bounds(centre: Sequence[float], radii: Sequence[float], degrees: float) -> Box:
    """Return the box around a rotated ellipse."""
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    half_size = np.hypot(radii[0] * np.array([cos, sin]), radii[1] * np.array([sin, cos]))
    return bounding_box([centre - half_size, centre + half_size])


class AnnotationBuilder:
    """Collects one image after another. Names that ``vocabulary`` lacks are appended to it.

    Args:
        from_xywh: The file holds x, y, width, height. Only the check of the convention uses it.
        blemishes: Where to count a few wrong boxes and sizes, which are then left out. Without
            it, each is an error.
    """

    def __init__(
        self,
        vocabulary: Vocabulary = EMPTY,
        apply_exif: bool = True,
        from_xywh: bool = False,
        blemishes: LeftOut | None = None,
    ) -> None:
        self._blemishes = blemishes
        self._vocabulary = vocabulary
        self._apply_exif = apply_exif
        self._from_xywh = from_xywh
        self._objects = NameTable(vocabulary.objects)
        self._verbs = NameTable(vocabulary.verbs)
        self._sizes: dict[str, tuple[int, int]] = {}
        self._name = ""
        self._boxes: list[Box] = []
        self._box_fields: list[str] = []
        # Label, image, crowd and unlabelled.
        self._box_attributes: list[tuple[int, int, bool, bool]] = []
        # Subject, object, verb and ignored.
        self._interactions: list[tuple[int, int, int, bool]] = []
        self._shared: dict[tuple[str, Box], int] = {}

    def error(self, field: str, problem: str) -> InputError:
        """Return an error that names the current image."""
        return InputError(f"image {self._name}: {field}: {problem}")

    def typed(self, data: object, schema: type[Item], field: str) -> Item:
        """Validate a record of the current image against ``schema``."""
        return typed(data, schema, f"image {self._name}: {field}")

    def pick(self, items: Sequence[Item], index: int, field: str, base: int = 0) -> Item:
        """Return the item with this number, counted from ``base``."""
        if not base <= index < len(items) + base:
            raise self.error(field, f"{index} is out of range ({base} to {len(items) + base - 1})")
        return items[index - base]

    def check_lengths(self, **columns: Sequence[object]) -> None:
        """Refuse parallel lists of unequal length."""
        if len({len(column) for column in columns.values()}) > 1:
            raise self.error(", ".join(columns), "these lists differ in length")

    def add_image(self, name: str, width: float = 0, height: float = 0) -> None:
        """Start an image. A size of 0 is unknown."""
        self._name = name
        if not name.strip():
            raise InputError(f"image number {len(self._sizes) + 1}: its file name is empty")
        if "\0" in name:
            raise InputError(f"image {name!r}: file name: holds a NUL, which no file's can")
        if name in self._sizes:
            raise self.error("file name", "occurs twice")
        if not (0 <= width <= MAX_COORDINATE and 0 <= height <= MAX_COORDINATE):
            if self._blemishes is None:
                raise self.error("width, height", f"{width} x {height} is no image size")
            self._blemishes[WRONG_SIZES] += 1
            width = height = 0
        self._sizes[name] = (round(width), round(height))
        self._shared.clear()

    def add_box(
        self, label: str, box: Box, field: str, crowd: bool = False, unlabelled: bool = False
    ) -> int:
        """Add a box and return its index. `build` checks it, and clips it to the image."""
        if not label.strip():
            raise self.error(field, "its class has no name")
        self._boxes.append(box)
        self._box_fields.append(field)
        self._box_attributes.append((self._objects[label], len(self._sizes) - 1, crowd, unlabelled))
        return len(self._boxes) - 1

    def shared_box(self, label: str, box: Box, field: str, other_than: int = NO_OBJECT) -> int:
        """Like `add_box`, but reuse an equal box. Some layouts repeat a box in each pair.

        Args:
            other_than: A box not to reuse, since a pair's object must not be its subject.
        """
        index = self._shared.get((label, box), other_than)
        if index == other_than:
            index = self.add_box(label, box, field)
            self._shared.setdefault((label, box), index)
        return index

    def add_interaction(self, subject: int, obj: int, verb: str, ignored: bool = False) -> None:
        """Add an interaction between two box indices; ``thing`` may be ``NO_OBJECT``."""
        if not verb.strip():
            raise self.error("verb", "has no name")
        self._interactions.append((subject, obj, self._verbs[verb], ignored))

    def add_person_pair(
        self, verb: str, label: str, person: Box, obj: Box, fields: tuple[str, str]
    ) -> None:
        """Add an interaction that is given as two boxes. ``fields`` names them in errors."""
        subject = self.shared_box("person", person, fields[0])
        self.add_interaction(subject, self.shared_box(label, obj, fields[1], subject), verb)

    def build(self) -> Annotations:
        """Return all that was added, with the subjects and combinations that occur."""
        for name in (*self._objects.names, *self._verbs.names):
            if not name_key(name):
                raise InputError(f"a class or a verb has the name {name!r}, which counts as empty")
        if self._blemishes is not None:
            self._leave_out_blemishes(self._blemishes)
        labels, box_images, crowd, unlabelled = _columns(self._box_attributes)
        subjects, objects, verbs, ignored = _columns(self._interactions)
        sizes = np.array(list(self._sizes.values()), dtype=np.int64).reshape(-1, 2)
        object_labels = np.append(labels, NO_OBJECT)[objects]
        occurring = Vocabulary(
            objects=tuple(self._objects.names),
            verbs=tuple(self._verbs.names),
            subjects=tuple(np.unique(labels[subjects]).tolist()),
            combinations=tuple(
                sorted(set(zip(verbs.tolist(), object_labels.tolist(), strict=True)))
            ),
        )
        return Annotations(
            vocabulary=self._vocabulary.extended(occurring),
            file_names=np.array(list(self._sizes), dtype=str),
            sizes=sizes,
            boxes=self._checked_boxes(sizes[box_images]),
            labels=labels,
            box_images=box_images,
            crowd=crowd.astype(bool),
            unlabelled=unlabelled.astype(bool),
            subjects=subjects,
            objects=objects,
            verbs=verbs,
            ignored=ignored.astype(bool),
            apply_exif=self._apply_exif,
        )

    def _leave_out_blemishes(self, left_out: LeftOut) -> None:
        """Forget the wrong sizes, and drop the wrong boxes with their interactions, if few."""
        boxes = np.array(self._boxes, dtype=np.float64).reshape(-1, 4)
        box_images = _columns(self._box_attributes)[1]
        sizes = np.array(list(self._sizes.values()), dtype=np.int64).reshape(-1, 2)
        if are_few(unfit := wrong_sizes(boxes, box_images, sizes)):
            left_out[WRONG_SIZES] += int(unfit.sum())
            sizes[unfit] = 0
            self._sizes |= dict.fromkeys(compress(self._sizes, unfit), (0, 0))
        wrong = np.any(list(_box_problems(boxes, sizes[box_images]).values()), axis=0)
        if wrong.any() and are_few(wrong):
            left_out[WRONG_BOXES] += self._drop_boxes(wrong)

    def _drop_boxes(self, dropped: np.ndarray) -> int:
        """Drop the boxes of a (B,) mask, and return how many interactions go with them."""
        new_index = dict(zip(np.flatnonzero(~dropped).tolist(), count(), strict=False))
        new_index[NO_OBJECT] = NO_OBJECT
        self._boxes = list(compress(self._boxes, ~dropped))
        self._box_fields = list(compress(self._box_fields, ~dropped))
        self._box_attributes = list(compress(self._box_attributes, ~dropped))
        before = len(self._interactions)
        self._interactions = [
            (new_index[subject], new_index[obj], verb, ignored)
            for subject, obj, verb, ignored in self._interactions
            if subject in new_index and obj in new_index
        ]
        return before - len(self._interactions)

    def _checked_boxes(self, sizes: np.ndarray) -> np.ndarray:
        """Return the boxes, each clipped to its image's (B, 2) size."""
        boxes = np.array(self._boxes, dtype=np.float64).reshape(-1, 4)
        convention_problem = find_convention_problem(boxes, sizes, self._from_xywh)
        for problem, wrong in _box_problems(boxes, sizes).items():
            if wrong.any():
                row = int(wrong.argmax())
                cause = f"; {convention_problem.cause}" if convention_problem else ""
                raise self._box_error(row, f" {problem.format(*sizes[row])}{cause}")
        if convention_problem:
            raise self._box_error(
                convention_problem.row, f" is one sign that {convention_problem.cause}"
            )
        return _clipped(boxes, sizes)

    def _box_error(self, row: int, problem: str) -> InputError:
        self._name = list(self._sizes)[self._box_attributes[row][1]]
        box = "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*self._boxes[row])
        return self.error(self._box_fields[row], box + problem)


def _clipped(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return boxes.clip(0, np.tile(np.where(sizes > 0, sizes, MAX_COORDINATE), 2))


def _box_problems(boxes: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Return what a box can have wrong, each with the (B,) mask of those that do."""
    clipped = _clipped(boxes, sizes)
    problems = {
        f"is NaN, or past the limit of {MAX_COORDINATE:,}": ~(np.abs(boxes) <= MAX_COORDINATE),
        "is inverted or has no area": boxes[:, :2] >= boxes[:, 2:],
        "lies outside the image of {} x {}": clipped[:, :2] >= clipped[:, 2:],
    }
    return {problem: wrong.any(axis=1) for problem, wrong in problems.items()}


def _columns(rows: Sequence[tuple[int, int, int, int]]) -> np.ndarray:
    return np.array(rows, dtype=np.int64).reshape(-1, 4).T.copy()
