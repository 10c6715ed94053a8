"""Predictions as JSON Lines: one line per image or video frame."""

import codecs
import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import JsonObject, parse_json, prefix_errors, reading, typed
from mmhoi.limits import MAX_COORDINATE
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.groups import column_rows, starts_of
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
    width: float | None = None
    height: float | None = None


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
    image: ImagePrediction, objects: Sequence[str], verbs: Sequence[str], **extra: object
) -> str:
    """Return one line, with ``extra`` as further keys. Every number reads back unchanged."""
    instances: list[JsonObject] = [
        {"label": objects[label], "bbox": box, "score": score}
        for label, box, score in column_rows(image.labels, image.boxes, image.box_scores)
    ]
    interactions: list[JsonObject] = [
        {
            "subject": subject,
            "object": None if obj == NO_OBJECT else obj,
            "verb": verbs[verb],
            "score": score,
        }
        for subject, obj, verb, score in column_rows(
            image.subjects, image.objects, image.verbs, image.scores
        )
    ]
    if image.tracks is not None:
        for instance, track in zip(instances, image.tracks.tolist(), strict=False):
            if track != NO_TRACK:
                instance["track"] = track
    if image.phrases is not None:
        for interaction, phrase in zip(interactions, image.phrases.tolist(), strict=False):
            if phrase is not None:
                interaction["phrase"] = phrase
    record = {
        "file_name": str(image.file_name),
        **extra,
        "instances": instances,
        "interactions": interactions,
    }
    return json.dumps(record) + "\n"


def read_predictions(path: PathLike) -> Predictions:
    """Read and check a file, one line at a time."""
    builder = PredictionsBuilder()
    with reading(path) as checked, checked.open("rb") as file:
        for number, line in _lines(file):
            builder.add(_decode(line, number))
        predictions = builder.build()
        check_predictions(predictions)
    return predictions


def predictions_of_pairs(
    pairs: PairRows,
    truth: Annotations,
    objects: Sequence[str],
    verbs: Sequence[str],
    source: PathLike,
) -> Predictions:
    """Convert pair rows to checked predictions. Each pair gets instances of its own."""
    order = np.argsort(pairs.images, kind="stable")
    images, counts = np.unique(pairs.images, return_counts=True)
    objectless = pairs.labels[order] == NO_OBJECT
    # Each subject's box is followed by its object's box, if it has one.
    pair_starts = starts_of(2 - objectless)
    num_boxes = pair_starts[-1]
    subjects = pair_starts[:-1]
    object_rows = subjects[~objectless] + 1
    boxes = np.empty((num_boxes, 4))
    boxes[subjects] = pairs.subject_boxes[order]
    boxes[object_rows] = pairs.object_boxes[order[~objectless]]
    labels = np.full(num_boxes, objects.index("person"))
    labels[object_rows] = pairs.labels[order[~objectless]]
    predictions = Predictions(
        object_names=tuple(objects),
        verb_names=tuple(verbs),
        file_names=tuple(truth.file_names[images].tolist()),
        box_starts=pair_starts[starts_of(counts)],
        interaction_starts=starts_of(counts),
        boxes=boxes,
        labels=labels,
        box_scores=np.ones(len(boxes)),
        subjects=subjects,
        objects=np.where(objectless, NO_OBJECT, subjects + 1),
        verbs=pairs.verbs[order],
        scores=pairs.scores[order],
    )
    with prefix_errors(source):
        check_predictions(predictions)
    return predictions


def check_predictions(predictions: Predictions) -> None:
    """Refuse indices and numbers that no image could have."""
    _check_indices(predictions)
    _check_numbers(predictions)


def _lines(file: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, with their numbers. Some end in CR alone."""
    pieces = (line.splitlines() if b"\r" in line else [line] for line in file)
    for number, line in enumerate(chain.from_iterable(pieces), 1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _decode(line: bytes, number: int) -> Line:
    try:
        return _DECODER.decode(line)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        pass  # The slow path accepts a BOM or a NaN, and can name the image.
    try:
        record = parse_json(line)
    except InputError as error:
        raise InputError(f"line {number}: {error}. Predictions are one object per line") from None
    if not isinstance(record, dict):
        raise InputError(f"line {number}: is no JSON object. Predictions are one object per line")
    name = record.get("file_name")
    return typed(record, Line, f"line {number}: image {name}" if name else f"line {number}")


class PredictionsBuilder:
    """Collects lines into compact arrays, so that a large file needs little memory."""

    def __init__(self) -> None:
        self.object_names = NameTable()
        self.verb_names = NameTable()
        self.file_names: list[str] = []
        self.box_counts: list[int] = []
        self.interaction_counts: list[int] = []
        self.frames = array("q")
        self.sizes = array("d")
        self.boxes = array("d")
        self.labels = array("q")
        self.box_scores = array("d")
        self.tracks = array("q")
        self.subjects = array("q")
        self.objects = array("q")
        self.verbs = array("q")
        self.scores = array("d")
        self.phrases: dict[int, str] = {}

    def add(self, line: Line) -> None:
        instances = line.instances
        interactions = line.interactions
        first = len(self.labels)
        object_names = self.object_names
        verb_names = self.verb_names
        self.file_names.append(line.file_name)
        self.frames.append(NO_FRAME if line.frame is None else line.frame)
        self.sizes.fromlist([line.width or 0, line.height or 0])
        self.tracks.fromlist([NO_TRACK if box.track is None else box.track for box in instances])
        phrases = [interaction.phrase for interaction in interactions]
        if any(phrases):
            self.phrases.update(
                (n, text) for n, text in enumerate(phrases, len(self.verbs)) if text
            )
        self.box_counts.append(len(instances))
        self.interaction_counts.append(len(interactions))
        self.boxes.fromlist(list(chain.from_iterable([box.bbox for box in instances])))
        self.labels.fromlist([object_names[box.label] for box in instances])
        self.box_scores.fromlist([box.score for box in instances])
        self.subjects.fromlist([interaction.subject + first for interaction in interactions])
        self.objects.fromlist(
            [
                NO_OBJECT if interaction.object is None else interaction.object + first
                for interaction in interactions
            ]
        )
        self.verbs.fromlist([verb_names[interaction.verb] for interaction in interactions])
        self.scores.fromlist([interaction.score for interaction in interactions])

    def build(self) -> Predictions:
        flat = ("labels", "box_scores", "subjects", "objects", "verbs", "scores")
        frames = np.asarray(self.frames)
        tracks = np.asarray(self.tracks)
        sizes = np.asarray(self.sizes).reshape(-1, 2)
        is_stated = ((sizes >= 1) & (sizes <= MAX_COORDINATE)).all(axis=1, keepdims=True)
        sizes = np.where(is_stated, sizes, 0).round().astype(np.int64)
        phrases = None
        if self.phrases:
            phrases = np.array([self.phrases.get(n) for n in range(len(self.verbs))], object)
        return Predictions(
            frames=frames if (frames != NO_FRAME).any() else None,
            tracks=tracks if (tracks != NO_TRACK).any() else None,
            phrases=phrases,
            sizes=sizes if sizes.any() else None,
            object_names=tuple(self.object_names.names),
            verb_names=tuple(self.verb_names.names),
            file_names=tuple(self.file_names),
            box_starts=starts_of(self.box_counts),
            interaction_starts=starts_of(self.interaction_counts),
            boxes=np.asarray(self.boxes).reshape(-1, 4),
            **{name: np.asarray(getattr(self, name)) for name in flat},
        )


def _check_indices(predictions: Predictions) -> None:
    ends = np.repeat(predictions.box_starts[1:], np.diff(predictions.interaction_starts))
    for field, indices in (("subject", predictions.subjects), ("object", predictions.objects)):
        predictions.refuse(
            indices >= ends, "interactions", field, "is out of the range of instances"
        )


def _check_numbers(predictions: Predictions) -> None:
    x1, y1, x2, y2 = predictions.boxes.T
    bounded = (predictions.boxes >= -MAX_COORDINATE) & (predictions.boxes <= MAX_COORDINATE)
    problem = f"is NaN, or past the limit of {MAX_COORDINATE:,}"
    predictions.refuse(np.asarray(~bounded.all(axis=1)), "instances", "bbox", problem)
    inverted = (x1 > x2) | (y1 > y2)
    if inverted.any():
        convention_problem = find_convention_problem(
            predictions.boxes, np.zeros((len(inverted), 2))
        )
        cause = convention_problem.cause if convention_problem else "give x1, y1, x2, y2"
        predictions.refuse(inverted, "instances", "bbox", f"is inverted: {cause}")
    predictions.refuse(
        ~np.isfinite(predictions.box_scores), "instances", "score", "is NaN or infinite"
    )
    predictions.refuse(
        ~np.isfinite(predictions.scores), "interactions", "score", "is NaN or infinite"
    )
