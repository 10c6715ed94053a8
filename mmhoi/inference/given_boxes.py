"""A user's own boxes, in place of the detector's."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import typed
from mmhoi.formats.predictions import read_predictions
from mmhoi.io.sources import Source
from mmhoi.limits import MAX_INSTANCES
from mmhoi.notices import notify
from mmhoi.structures.conventions import check_convention
from mmhoi.structures.image_names import ImageIndex
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import NameTable, name_key
from mmhoi.structures.predictions import NO_FRAME, NO_TRACK
from mmhoi.structures.vocabulary import Vocabulary

Box = Mapping[str, object]
Boxes = PathLike | Iterable[Any]
FrameBoxes = Iterable[Any]  # A list of boxes, or `supervision.Detections`.


class _Box(Struct):
    label: str
    bbox: tuple[float, float, float, float]
    score: float = 1.0
    track: Annotated[int, Meta(ge=NO_TRACK, lt=2**31)] | None = None


class _Given(NamedTuple):
    """The boxes of one image or frame."""

    names: Sequence[str]
    boxes: np.ndarray
    scores: np.ndarray
    tracks: np.ndarray
    shape: tuple[int, int] = (0, 0)  # The height and width that they refer to, if stated.


class GivenBoxes:
    """Each image's and frame's boxes, all of which are used: no threshold or NMS applies.

    Args:
        boxes: A predictions file, or an entry for each input (for one input, its entry alone).
            An image's is a list of ``{"label": "person", "bbox": [x1, y1, x2, y2]}``, with an
            optional ``score`` and ``track``. A video's has such a list for each of its frames,
            and may be an iterator. supervision's `Detections` may stand for any such list.
        classes: Classes that an iterator will give, which phrases may name from the start.

    Attributes:
        classes: The names of the boxes' classes, to which an iterator adds as it goes.
        knows_all_classes: Whether there is no such iterator.
        last_track: The highest track number among those boxes.
    """

    def __init__(
        self, boxes: Boxes, sources: Sequence[Source], classes: Sequence[str] = ()
    ) -> None:
        from_file = isinstance(boxes, str | os.PathLike)
        self.store = _File(boxes, sources) if from_file else _Lists(boxes, sources)  # type: ignore[arg-type]
        self.classes = tuple(dict.fromkeys([*self.store.classes, *classes]))
        self.knows_all_classes = self.store.knows_all_classes
        self.last_track = self.store.last_track
        self.labels: dict[str, int] = {}
        self.checked: set[str] = set()  # The inputs whose boxes are in the right convention.

    def join(self, vocabulary: Vocabulary) -> Vocabulary:
        """Return the classes that the labels will index: the model's, then the boxes' others."""
        objects = NameTable([*vocabulary.objects, *self.classes]).names
        self.labels = {name_key(name): label for label, name in enumerate(objects)}
        _tell_unknown(objects[len(vocabulary.objects) :])
        return replace(vocabulary, objects=tuple(objects))

    def at(self, source: Source, image: np.ndarray, frame: int = NO_FRAME) -> Instances:
        """Return the boxes of an image, or of one frame of a video."""
        given = self.store.at(source, frame)
        if source.is_video and source.name not in self.checked and len(given.boxes):
            # They are judged together: in one frame, someone may be half out of the image.
            self._check_convention(source.name, image, self.store.all_boxes(source))
        return self._instances(given, image, source.name, frame)

    def parse(self, boxes: FrameBoxes, image: np.ndarray, name: str, frame: int) -> Instances:
        """Return the boxes that came with one frame of a video."""
        return self._instances(_parsed(boxes, _place(name, frame)), image, name, frame)

    def _instances(self, given: _Given, image: np.ndarray, name: str, frame: int) -> Instances:
        place = _place(name, frame)
        names, boxes, scores, tracks, shape = given
        if all(shape) and shape != image.shape[:2]:
            raise InputError(
                f"{place}: is {image.shape[1]}x{image.shape[0]}, but its boxes are for a size of "
                f"{shape[1]}x{shape[0]}"
            )
        if len(boxes) > MAX_INSTANCES:
            raise InputError(f"{place}: {len(boxes)} boxes; the limit is {MAX_INSTANCES}")
        if not np.isfinite(scores).all():
            raise InputError(f"{place}: a box's score is not finite")
        labels = self._labels(names)
        if len(boxes) and (frame == NO_FRAME or name not in self.checked):
            self._check_convention(name, image, [boxes])
        numbered = list(zip(labels[tracks >= 0], tracks[tracks >= 0], strict=True))
        if len(set(numbered)) < len(numbered):
            raise InputError(f"{place}: two boxes of one class have the same track")
        found = Instances.from_boxes(_clipped(boxes, image, place), labels, scores)
        return replace(found, tracks=tracks) if numbered else found

    def report(self, source: Source, frames: int | None) -> None:
        """Say where the boxes and a video of so many frames, if that is known, did not fit."""
        if isinstance(self.store, _File) and (count := self.store.missing.pop(source, 0)):
            notify(f"{source.name}: {count:,} frames have no line of boxes in {self.store.path}")
        if frames and (past := [frame for frame in self.store.frames(source) if frame >= frames]):
            which = f"frames {min(past)} to {max(past)}" if len(past) > 1 else f"frame {past[0]}"
            notify(
                f"{source.name}: the boxes of {which} lie past its end, and were not used. "
                f"Frames are counted from 0, so its last is {frames - 1}"
            )

    def _check_convention(self, name: str, image: np.ndarray, boxes: list[np.ndarray]) -> None:
        if boxes:
            check_convention(np.vstack(boxes), image.shape, name)
            self.checked.add(name)

    def _labels(self, names: Sequence[str]) -> np.ndarray:
        """A class that comes for the first time gets the next label."""
        new = NameTable(name for name in names if name_key(name) not in self.labels).names
        _tell_unknown(new)
        self.classes += tuple(new)
        self.labels |= {name_key(name): label for label, name in enumerate(new, len(self.labels))}
        return np.array([self.labels[name_key(name)] for name in names], np.int64)


class _File:
    """The boxes of a predictions file. A frame without a line has none."""

    knows_all_classes = True

    def __init__(self, path: PathLike, sources: Sequence[Source]) -> None:
        self.path = path
        self.found = found = read_predictions(path)
        self.classes = found.object_names
        self.last_track = 0 if found.tracks is None else int(found.tracks.max(initial=0))
        frames = [NO_FRAME] * len(found) if found.frames is None else found.frames.tolist()
        self.lines: dict[str, dict[int, list[int]]] = {}
        for number, (name, frame) in enumerate(zip(found.file_names, frames, strict=True)):
            self.lines.setdefault(name, {}).setdefault(frame, []).append(number)
        self.names = list(self.lines)
        self.index = ImageIndex(self.names)
        self.owners: dict[int, str] = {}  # The input that each of those names stands for.
        self.own_lines = {source: self._lines_of(source) for source in sources}
        self.missing: dict[Source, int] = {}

    def at(self, source: Source, frame: int) -> _Given:
        numbers = self.own_lines[source].get(frame)
        if not numbers:
            self.missing[source] = self.missing.get(source, 0) + 1
            return _parsed([], source.name)
        # An input that is given twice takes its lines in turn.
        number = numbers.pop(0) if len(numbers) > 1 else numbers[0]
        line = self.found.record(number)
        names = [self.classes[label] for label in line.labels]
        tracks = np.full(len(names), NO_TRACK) if line.tracks is None else line.tracks
        return _Given(names, line.boxes, line.box_scores, tracks, self.found.stated_shape(number))

    def frames(self, source: Source) -> Iterable[int]:
        return self.own_lines[source]

    def all_boxes(self, source: Source) -> list[np.ndarray]:
        numbers = [number for own in self.own_lines[source].values() for number in own]
        owners = np.repeat(np.arange(len(self.found)), np.diff(self.found.box_starts))
        return [self.found.boxes[np.isin(owners, numbers)]]

    def _lines_of(self, source: Source) -> dict[int, list[int]]:
        places = self.index.find(source.name)
        if len(places) != 1:
            count = f"{len(places)} pictures that fit" if places else "no line for"
            raise InputError(f"{self.path}: has {count} {source.name}")
        name = self.names[places[0]]
        if (owner := self.owners.setdefault(places[0], source.name)) != source.name:
            raise InputError(
                f"{self.path}: its {name} fits both {owner} and {source.name}. "
                "Give each a line under its whole name"
            )
        lines = self.lines[name]
        if source.is_video and NO_FRAME in lines:
            raise InputError(f'{self.path}: each line for the video {source.name} needs a "frame"')
        if not source.is_video and NO_FRAME not in lines:
            return {NO_FRAME: [number for numbers in lines.values() for number in numbers]}
        return lines


class _Lists:
    """Boxes from Python. Lists are checked at once, and iterators as their frames come."""

    def __init__(self, boxes: Iterable, sources: Sequence[Source]) -> None:
        boxes = _as_lists(boxes)
        entries = [boxes] if _is_one_entry(boxes, sources) else list(boxes)
        if len(entries) != len(sources):
            raise InputError(f"{len(sources)} pictures, but boxes for {len(entries)}")
        self.entries: dict[Source, Iterator[tuple[int, Iterable[Box]]]] = {}
        self.boxes: dict[Source, list[np.ndarray]] = {}
        classes: dict[str, None] = {}
        self.last_track = 0
        for source, entry in zip(sources, entries, strict=True):
            first = 0 if source.is_video else NO_FRAME
            frames = entry if source.is_video else [entry]
            if isinstance(frames, Sequence):
                for index, own in enumerate(frames, first):
                    given = _parsed(own, _place(source.name, index))
                    self.boxes.setdefault(source, []).append(given.boxes)
                    classes |= dict.fromkeys(given.names)
                    self.last_track = int(given.tracks.max(initial=self.last_track))
            self.entries[source] = enumerate(frames, first)
        self.classes = tuple(classes)
        self.knows_all_classes = all(source in self.boxes for source in sources)

    def at(self, source: Source, frame: int) -> _Given:
        for index, boxes in self.entries[source]:
            if index == frame:
                return _parsed(boxes, _place(source.name, frame))
        raise InputError(f"{_place(source.name, frame)}: the given boxes end before it")

    def frames(self, source: Source) -> Iterable[int]:
        return range(len(self.boxes.get(source, ())))

    def all_boxes(self, source: Source) -> list[np.ndarray]:
        return self.boxes.get(source, [])


def _tell_unknown(names: Sequence[str]) -> None:
    if names:
        notify(f"Classes of the given boxes that the model never saw: {', '.join(names)}")


def _as_lists(boxes: Any) -> Any:
    """Turn each `supervision.Detections` into a list of boxes. Iterators wait for their turn."""
    if isinstance(boxes, list | tuple):
        return [_as_lists(one) for one in boxes]
    if not hasattr(boxes, "xyxy"):
        return boxes
    if len(boxes) and "class_name" not in boxes.data:
        raise InputError('the Detections need data["class_name"], as numbers differ between models')
    columns = {"bbox": boxes.xyxy, "score": boxes.confidence, "track": boxes.tracker_id}
    columns["label"] = boxes.data.get("class_name")
    given = {key: column for key, column in columns.items() if column is not None}
    return [{key: column[row] for key, column in given.items()} for row in range(len(boxes))]


def _is_one_entry(boxes: Iterable, sources: Sequence[Source]) -> bool:
    """Tell a single input's entry from a list of entries, by how deep the boxes lie."""
    if len(sources) != 1:
        return isinstance(boxes, Sequence) and any(isinstance(box, Mapping) for box in boxes[:1])
    if not isinstance(boxes, Sequence):
        return sources[0].is_video
    if not sources[0].is_video:
        return not boxes or isinstance(boxes[0], Mapping)
    if len(boxes) != 1 or not isinstance(boxes[0], Sequence):
        return len(boxes) != 1 or isinstance(boxes[0], Mapping)
    return not boxes[0] or isinstance(boxes[0][0], Mapping)


def _parsed(boxes: Iterable[Box], place: str) -> _Given:
    """Check a list of boxes, whose numbers may be NumPy's or PyTorch's."""
    boxes = _as_lists(boxes)
    needs = f"{place}: each box needs a label, and a bbox of four numbers"
    if not isinstance(boxes, Sequence) or not all(isinstance(box, Mapping) for box in boxes):
        raise InputError(f"{needs}; give a list of such boxes for each picture and frame")
    rows = typed(
        [{key: _plain(value) for key, value in box.items()} for box in boxes], list[_Box], needs
    )
    return _Given(
        [row.label for row in rows],
        np.array([row.bbox for row in rows]).reshape(-1, 4),
        np.array([row.score for row in rows]),
        np.array([NO_TRACK if row.track is None else row.track for row in rows], np.int64),
    )


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _clipped(boxes: np.ndarray, image: np.ndarray, place: str) -> np.ndarray:
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all()):
        raise InputError(f"{place}: a bbox is not x1 < x2, y1 < y2, or a number is not finite")
    clipped = boxes.clip(0, image.shape[1::-1] * 2)
    if (clipped[:, 2:] <= clipped[:, :2]).any():
        raise InputError(f"{place}: a bbox lies outside the picture")
    return clipped


def _place(name: str, frame: int) -> str:
    return name if frame == NO_FRAME else f"{name}: frame {frame}"
