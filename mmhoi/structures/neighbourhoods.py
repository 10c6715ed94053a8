"""Splitting a crowd into overlapping parts, which a head scores one at a time.

A head relates every two boxes of an image, so its memory grows with the square of their number.
Yet in a crowd only pairs that are near each other are worth scoring.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmhoi.structures.boxes import box_centres
from mmhoi.structures.groups import first_occurrences
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT

MAX_BOXES = 100  # An image with no more is scored whole. A detector passes on no more by default.
NEAREST_BOXES = 16  # A subject is paired with this many boxes,
NEAREST_CLASSES = 8  # and with the nearest box of each of this many classes, such as its kite.
# The features whose rows are understood here. Those of a user's encoder may mean anything.
_OF_BOXES = {"box", "unjudged"}
_OF_PAIRS = {"crop_of_pair", "view_of_pair"}
_OF_IMAGE = {"crop", "region", "view", "grid", "grid_mean", "grid_shape", "input_size"}
_SPLITTABLE = {*_OF_IMAGE, *_OF_BOXES, *_OF_PAIRS}


class Neighbourhood(NamedTuple):
    """K of an image's boxes: some subjects, and the boxes near them.

    Attributes:
        rows: (K,) the boxes' indices in the image.
        pairs: (P, 2) all of the image's pairs among them, as indices of ``rows``.
        pair_rows: (P,) those pairs' indices in the image.
        is_own: (K, K + 1) the pairs whose scores are taken from here; the others are context. The
            last column stands for ``NO_OBJECT``.
    """

    rows: np.ndarray
    pairs: np.ndarray
    pair_rows: np.ndarray
    is_own: np.ndarray

    def of(self, instances: Instances) -> Instances:
        """Return these boxes, with their features."""
        features = dict(instances.features)
        for name in features.keys() & _OF_BOXES:
            features[name] = features[name][self.rows]
        for name in features.keys() & _OF_PAIRS:
            table = features[name].reshape(len(instances.boxes), -1)
            features[name] = table[np.ix_(self.rows, self.rows)].ravel()
        return replace(instances.take(self.rows), features=features)


def is_crowd(instances: Instances) -> bool:
    """Tell whether an image is to be split."""
    return len(instances.boxes) > MAX_BOXES and instances.features.keys() <= _SPLITTABLE


def neighbourhoods(instances: Instances, pairs: np.ndarray) -> Iterator[Neighbourhood]:
    """Split an image with (P, 2) pairs. Each subject's scores come from one neighbourhood."""
    count = len(instances.boxes)
    subjects = np.unique(pairs[:, 0])
    is_near = _is_near(instances)
    centres = box_centres(instances.boxes)
    for group in _groups(subjects, centres, is_near):
        rows = np.flatnonzero(is_near[group].any(axis=0))
        is_absent = np.append(~np.isin(np.arange(count), rows), False)
        pair_rows = np.flatnonzero(~is_absent[pairs].any(axis=1))
        inner = pairs[pair_rows]
        inner = np.where(inner == NO_OBJECT, NO_OBJECT, np.searchsorted(rows, inner))
        is_own = np.c_[is_near[np.ix_(rows, rows)], np.ones(len(rows), bool)]
        yield Neighbourhood(rows, inner, pair_rows, is_own & np.isin(rows, group)[:, None])


def join_predictions(
    instances: Instances, parts: Iterable[tuple[Neighbourhood, ImagePrediction]]
) -> ImagePrediction:
    """Return the image's prediction: the own pairs of each of its neighbourhoods."""
    own = [(part, found.take(part.is_own[found.subjects, found.objects])) for part, found in parts]
    return replace(
        own[0][1],
        boxes=instances.boxes,
        labels=instances.labels,
        box_scores=instances.scores,
        tracks=instances.tracks,
        subjects=np.concatenate([part.rows[found.subjects] for part, found in own]),
        objects=np.concatenate(
            [np.append(part.rows, NO_OBJECT)[found.objects] for part, found in own]
        ),
        verbs=np.concatenate([found.verbs for _, found in own]),
        scores=np.concatenate([found.scores for _, found in own]),
    )


def _is_near(instances: Instances) -> np.ndarray:
    """Return (N, N) booleans: each box's partners, and the box itself."""
    low = instances.boxes[:, :2]
    high = instances.boxes[:, 2:]
    gaps = np.maximum(low[:, None] - high, low - high[:, None]).clip(0)
    offsets = (low + high)[:, None] / 2 - (low + high) / 2
    # Boxes that overlap have no gap, so their centres decide among them.
    distances = np.linalg.norm(gaps, axis=2) + 0.1 * np.linalg.norm(offsets, axis=2)
    np.fill_diagonal(distances, np.inf)
    is_near = np.eye(len(low), dtype=bool)
    for row, order in enumerate(np.argsort(distances, axis=1, kind="stable")):
        first_of_class = first_occurrences(instances.labels[order])
        is_near[row, order[:NEAREST_BOXES]] = True
        is_near[row, order[first_of_class[:NEAREST_CLASSES]]] = True
    return is_near


def _groups(subjects: np.ndarray, centres: np.ndarray, is_near: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the subjects across their longer extent, until each half has few enough partners."""
    if is_near[subjects].any(axis=0).sum() <= MAX_BOXES:
        yield subjects
        return
    axis = np.ptp(centres[subjects], axis=0).argmax()
    ordered = subjects[np.argsort(centres[subjects, axis], kind="stable")]
    for half in np.array_split(ordered, 2):
        yield from _groups(half, centres, is_near)
