"""A user's own boxes, in place of the detector's."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmhoi.apis.frames import Frame, Source
from mmhoi.datasets.formats.predictions import read_predictions
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.limits import MAX_INSTANCES
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import Vocabulary, join_names

Box = Mapping[str, Any]
Boxes = PathLike | Sequence[Box] | Sequence[Sequence[Box]]


class GivenBoxes:
    """Each picture's boxes, all of which are used: no threshold or NMS applies.

    Args:
        boxes: A predictions file, or a list for each picture (for one picture, its list alone)
            of ``{"label": "person", "bbox": [x1, y1, x2, y2]}``, with an optional ``score``.
    """

    def __init__(self, boxes: Any, vocabulary: Vocabulary, sources: Sequence[Source]) -> None:
        if any(source.is_video for source in sources):
            raise InputError("boxes can be given for pictures, not for videos")
        if isinstance(boxes, str | os.PathLike):
            boxes = _from_file(boxes, sources)
        elif not len(boxes) or isinstance(boxes[0], Mapping):
            boxes = [boxes]
        if len(boxes) != len(sources):
            raise InputError(f"{len(sources)} pictures, but boxes for {len(boxes)}")
        self.instances = {
            source.name: _instances(own, vocabulary, source.name)
            for source, own in zip(sources, boxes, strict=True)
        }

    def __getitem__(self, frame: Frame) -> Instances:
        found = self.instances[frame.source.name]
        boxes = found.boxes.clip(0, frame.image.shape[1::-1] * 2)
        if (boxes[:, 2:] <= boxes[:, :2]).any():
            raise InputError(f"{frame.source.name}: a bbox lies outside the picture")
        return Instances.from_boxes(boxes, found.labels, found.scores)


def _from_file(path: PathLike, sources: Sequence[Source]) -> list[list[Box]]:
    predictions, boxes = read_predictions(path), []
    for source in sources:
        line = predictions.image(source.name)
        if line is None:
            raise InputError(f"{path}: has no line for {source.name}")
        rows = zip(line.labels, line.boxes, line.box_scores, strict=True)
        names = predictions.object_names
        boxes.append([{"label": names[n], "bbox": box, "score": score} for n, box, score in rows])
    return boxes  # type: ignore[return-value]


def _instances(boxes: Sequence[Box], vocabulary: Vocabulary, name: str) -> Instances:
    if len(boxes) > MAX_INSTANCES:
        raise InputError(f"{name}: {len(boxes)} boxes; the limit is {MAX_INSTANCES}")
    try:
        labels = join_names([box["label"] for box in boxes], vocabulary.objects)
        corners = np.array([box["bbox"] for box in boxes], float).reshape(len(boxes), 4)
        scores = np.array([box.get("score", 1) for box in boxes], float)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{name}: each box needs a label, and a bbox of four numbers") from None
    if (labels < 0).any():
        raise InputError(f"{name}: the model has no class {boxes[int(labels.argmin())]['label']!r}")
    if not (
        np.isfinite([*corners.flat, *scores]).all() and (corners[:, 2:] > corners[:, :2]).all()
    ):
        raise InputError(f"{name}: a bbox is not x1 < x2, y1 < y2, or a number is not finite")
    return Instances.from_boxes(corners, labels, scores)
