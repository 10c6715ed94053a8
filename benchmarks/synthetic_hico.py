"""HICO-DET's annotations where they are at hand, made-up ones elsewhere, and predictions."""

from pathlib import Path

import numpy as np

from benchmarks import data_root
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import rank_in_group
from mmhoi.structures.hico import ImageLabels, hico_vocabulary
from mmhoi.structures.predictions import Predictions

_SIDE = 640
_PAIRS_PER_IMAGE = 3.3


def hico_file(name: str) -> Path:
    """Return where a file of HICO-DET would lie."""
    return data_root() / "hico_20160224_det" / name


def _boxes(random: np.random.Generator, count: int) -> np.ndarray:
    corner = random.integers(0, _SIDE // 2, (count, 2))
    return np.hstack([corner, corner + random.integers(20, _SIDE // 2, (count, 2))]).astype(float)


def made_up_truth(images: int, seed: int = 0) -> Annotations:
    """Return random pairs with HICO-DET's classes, at about their real frequencies."""
    random, vocabulary = np.random.default_rng(seed), hico_vocabulary()
    counts = np.array(vocabulary.train_counts)
    of_image = random.choice(len(counts), images, p=counts / counts.sum())
    owners = np.sort(random.integers(0, images, round(images * _PAIRS_PER_IMAGE)))
    verbs, objs = np.array(vocabulary.combinations)[of_image[owners]].T
    subjects, flags = 2 * np.arange(len(owners)), np.zeros(2 * len(owners), bool)
    return Annotations(
        vocabulary=vocabulary,
        file_names=np.array([f"{number:08}.jpg" for number in range(images)]),
        sizes=np.full((images, 2), _SIDE),
        boxes=_boxes(random, len(flags)),
        labels=np.column_stack([np.full(len(objs), vocabulary.subjects[0]), objs]).ravel(),
        box_images=owners.repeat(2),
        crowd=flags,
        unlabelled=flags,
        subjects=subjects,
        objects=subjects + 1,
        verbs=verbs,
        ignored=flags[::2],
    )


def labels_from_boxes(truth: Annotations) -> ImageLabels:
    """Return image labels that make the Known Object mode do its usual work."""
    shown = np.zeros((len(truth), len(truth.vocabulary.objects)), bool)
    shown[truth.interaction_images, truth.object_labels] = True
    return ImageLabels(tuple(truth.file_names.tolist()), shown)


def made_up_predictions(truth: Annotations, per_image: int, seed: int = 0) -> Predictions:
    """Return a third near true pairs of their class, and the rest anywhere, of any class."""
    random, vocabulary = np.random.default_rng(seed), truth.vocabulary
    images = np.arange(len(truth)).repeat(per_image)
    first, counts = truth.interaction_starts[images], np.diff(truth.interaction_starts)[images]
    near = np.flatnonzero((counts > 0) & (rank_in_group(images) % 3 == 0))
    copied = first[near] + random.integers(counts[near])
    classes = random.integers(len(vocabulary.combinations), size=len(images))
    classes[near] = truth.classes[copied]
    boxes = _boxes(random, 2 * len(images)).reshape(-1, 2, 4)
    true_boxes = truth.boxes[np.column_stack([truth.subjects, truth.objects])[copied]]
    sides = np.tile(true_boxes[..., 2:] - true_boxes[..., :2], 2)
    boxes[near] = (true_boxes + sides * random.uniform(-0.25, 0.25, sides.shape)).round(2)
    verbs, objs = np.array(vocabulary.combinations)[classes].T
    starts, subjects = per_image * np.arange(len(truth) + 1), 2 * np.arange(len(images))
    return Predictions(
        object_names=vocabulary.objects,
        verb_names=vocabulary.verbs,
        file_names=tuple(truth.file_names.tolist()),
        box_starts=2 * starts,
        interaction_starts=starts,
        boxes=boxes.reshape(-1, 4),
        labels=np.column_stack([np.full(len(objs), vocabulary.subjects[0]), objs]).ravel(),
        box_scores=np.ones(2 * len(images)),
        subjects=subjects,
        objects=subjects + 1,
        verbs=verbs,
        scores=random.random(len(images)).round(8),
    )
