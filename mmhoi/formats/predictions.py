"""Predictions as JSON Lines: one line per image or video frame."""

import codecs
import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import blaming, parse_json, reading, typed
from mmhoi.limits import MAX_COORDINATE
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.groups import starts_of
from mmhoi.structures.names import NameTable
from mmhoi.structures.predictions import NO_FRAME, NO_TRACK, ImagePrediction, Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

_Index = Annotated[int, Meta(ge=0, lt=2**31)]


class Instance(Struct, gc=False):
    label: str
    bbox: tuple[float, float, float, float]
    score: float = 1.0
    track: _Index | None = None


class Interaction(Struct, gc=False):
    subject: _Index
    object: _Index | None
    verb: str
    score: float
    phrase: str | None = None


class Line(Struct, gc=False):
    file_name: str
    instances: list[Instance]
    interactions: list[Interaction] = []
    frame: _Index | None = None


class _Size(Struct, gc=False):
    file_name: str
    width: _Index = 0
    height: _Index = 0


class PairRows(NamedTuple):
    """D interactions of a person, each with boxes of its own, in any order.

    Attributes:
        images: (D,) indices of the truth's images.
        labels: (D,) the object's class, or ``NO_OBJECT``.
    """

    images: np.ndarray
    subject_boxes: np.ndarray
    object_boxes: np.ndarray
    labels: np.ndarray
    verbs: np.ndarray
    scores: np.ndarray


_DECODER = msgspec.json.Decoder(Line, strict=False)


def prediction_line(
    image: ImagePrediction, objects: Sequence[str], verbs: Sequence[str], **extra: Any
) -> str:
    """Return one line, with ``extra`` as further keys. Every number reads back unchanged."""
    instances = zip(*_lists(image.labels, image.boxes, image.box_scores), strict=True)
    links = zip(*_lists(image.subjects, image.objects, image.verbs, image.scores), strict=True)
    record: dict[str, Any] = {
        "file_name": str(image.file_name),
        **extra,
        "instances": [
            {"label": objects[label], "bbox": box, "score": score}
            for label, box, score in instances
        ],
        "interactions": [
            {
                "subject": subject,
                "object": None if thing == NO_OBJECT else thing,
                "verb": verbs[verb],
                "score": score,
            }
            for subject, thing, verb, score in links
        ],
    }
    for rows, key, values, absent in (
        ("instances", "track", image.tracks, NO_TRACK),
        ("interactions", "phrase", image.phrases, None),
    ):
        for row, value in zip(
            record[rows], () if values is None else values.tolist(), strict=False
        ):
            if value != absent:
                row[key] = value
    return json.dumps(record) + "\n"


def read_predictions(path: PathLike) -> Predictions:
    """Read and check a file, one line at a time."""
    columns = Columns()
    with reading(path) as checked, checked.open("rb") as file:
        for number, line in _lines(file):
            columns.add(_decode(line, number))
        predictions = columns.predictions()
        check_predictions(predictions)
    return predictions


def read_sizes(path: PathLike) -> dict[str, tuple[int, int]]:
    """Return the width and height of the images whose lines state them."""
    with reading(path) as checked, checked.open("rb") as file:
        lines = (typed(parse_json(line), _Size, f"line {n}") for n, line in _lines(file))
        return {s.file_name: (s.width, s.height) for s in lines if s.width and s.height}


def predictions_of_pairs(
    pairs: PairRows,
    truth: Annotations,
    objects: Sequence[str],
    verbs: Sequence[str],
    source: PathLike,
) -> Predictions:
    """Return and check the records of the images that have rows."""
    order = np.argsort(pairs.images, kind="stable")
    images, counts = np.unique(pairs.images, return_counts=True)
    alone = pairs.labels[order] == NO_OBJECT
    subjects = starts_of(2 - alone)  # The last is the number of boxes.
    things = subjects[:-1][~alone] + 1
    boxes, labels = np.empty((subjects[-1], 4)), np.full(subjects[-1], objects.index("person"))
    boxes[subjects[:-1]] = pairs.subject_boxes[order]
    boxes[things], labels[things] = pairs.object_boxes[order[~alone]], pairs.labels[order[~alone]]
    predictions = Predictions(
        object_names=tuple(objects),
        verb_names=tuple(verbs),
        file_names=tuple(truth.file_names[images].tolist()),
        box_starts=subjects[starts_of(counts)],
        interaction_starts=starts_of(counts),
        boxes=boxes,
        labels=labels,
        box_scores=np.ones(len(boxes)),
        subjects=subjects[:-1],
        objects=np.where(alone, NO_OBJECT, subjects[:-1] + 1),
        verbs=pairs.verbs[order],
        scores=pairs.scores[order],
    )
    with blaming(source):
        check_predictions(predictions)
    return predictions


def check_predictions(found: Predictions) -> None:
    """Refuse indices and numbers that no picture could have."""
    _check_indices(found)
    _check_numbers(found)


def _lines(file: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, with their numbers. Some end in CR alone."""
    pieces = (line.splitlines() if b"\r" in line else [line] for line in file)
    for number, line in enumerate(chain.from_iterable(pieces), 1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _lists(*columns: np.ndarray) -> list[list[Any]]:
    return [column.tolist() for column in columns]


def _decode(line: bytes, number: int) -> Line:
    try:
        return _DECODER.decode(line)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        pass  # The slow path takes a BOM or a NaN, and can name the image.
    try:
        record = parse_json(line)
    except InputError as error:
        raise InputError(f"line {number}: {error}. Predictions are one object per line") from None
    if not isinstance(record, dict):
        raise InputError(f"line {number}: is no JSON object. Predictions are one object per line")
    name = record.get("file_name")
    return typed(record, Line, f"line {number}: image {name}" if name else f"line {number}")


class Columns:
    """Growing arrays, so that no Python object outlives its line."""

    def __init__(self) -> None:
        self.object_names, self.verb_names = NameTable(), NameTable()
        self.file_names: list[str] = []
        self.box_counts: list[int] = []
        self.counts: list[int] = []
        self.boxes, self.box_scores, self.scores = (array("d") for _ in range(3))
        self.labels, self.subjects, self.objects, self.verbs = (array("q") for _ in range(4))
        self.frames, self.tracks = array("q"), array("q")
        self.phrases: dict[int, str] = {}

    def add(self, line: Line) -> None:
        instances, links, first = line.instances, line.interactions, len(self.labels)
        object_names, verb_names = self.object_names, self.verb_names
        self.file_names.append(line.file_name)
        self.frames.append(NO_FRAME if line.frame is None else line.frame)
        self.tracks.fromlist([NO_TRACK if box.track is None else box.track for box in instances])
        phrases = [link.phrase for link in links]
        if any(phrases):
            self.phrases.update(
                (n, text) for n, text in enumerate(phrases, len(self.verbs)) if text
            )
        self.box_counts.append(len(instances))
        self.counts.append(len(links))
        self.boxes.fromlist(list(chain.from_iterable([box.bbox for box in instances])))
        self.labels.fromlist([object_names[box.label] for box in instances])
        self.box_scores.fromlist([box.score for box in instances])
        self.subjects.fromlist([link.subject + first for link in links])
        self.objects.fromlist(
            [NO_OBJECT if link.object is None else link.object + first for link in links]
        )
        self.verbs.fromlist([verb_names[link.verb] for link in links])
        self.scores.fromlist([link.score for link in links])

    def predictions(self) -> Predictions:
        flat = ("labels", "box_scores", "subjects", "objects", "verbs", "scores")
        frames, tracks, phrases = np.asarray(self.frames), np.asarray(self.tracks), None
        if self.phrases:
            phrases = np.array([self.phrases.get(n) for n in range(len(self.verbs))], object)
        return Predictions(
            frames=frames if (frames != NO_FRAME).any() else None,
            tracks=tracks if (tracks != NO_TRACK).any() else None,
            phrases=phrases,
            object_names=tuple(self.object_names.names),
            verb_names=tuple(self.verb_names.names),
            file_names=tuple(self.file_names),
            box_starts=starts_of(self.box_counts),
            interaction_starts=starts_of(self.counts),
            boxes=np.asarray(self.boxes).reshape(-1, 4),
            **{name: np.asarray(getattr(self, name)) for name in flat},
        )


def _check_indices(found: Predictions) -> None:
    ends = np.repeat(found.box_starts[1:], np.diff(found.interaction_starts))
    for field, indices in (("subject", found.subjects), ("object", found.objects)):
        found.refuse(indices >= ends, "interactions", field, "is out of the range of instances")


def _check_numbers(found: Predictions) -> None:
    x1, y1, x2, y2 = found.boxes.T
    bounded = (found.boxes >= -MAX_COORDINATE) & (found.boxes <= MAX_COORDINATE)
    problem = f"is NaN, or past the limit of {MAX_COORDINATE:,}"
    found.refuse(np.asarray(~bounded.all(axis=1)), "instances", "bbox", problem)
    inverted = (x1 > x2) | (y1 > y2)
    if inverted.any():
        mistake = find_convention_problem(found.boxes, np.zeros((len(inverted), 2)))
        cause = mistake.cause if mistake else "give x1, y1, x2, y2"
        found.refuse(inverted, "instances", "bbox", f"is inverted: {cause}")
    found.refuse(~np.isfinite(found.box_scores), "instances", "score", "is NaN or infinite")
    found.refuse(~np.isfinite(found.scores), "interactions", "score", "is NaN or infinite")
