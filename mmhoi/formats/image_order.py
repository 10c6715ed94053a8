"""Checking predictions that name no image: they are taken to be in the order of the truth."""

import math

import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

# The check samples this many images, and this many top interactions of each.
_SAMPLE_IMAGES = 100
_SAMPLE_INTERACTIONS = 8
_FOUND = 0.5  # The IoU of both boxes from which a true pair is found.
_CLOSE = 0.8  # Chance seldom gives this much, even among thousands of images.


def check_image_order(predictions: Predictions, truth: Annotations) -> None:
    """Raise an error if the predictions fit other images much better than their own."""
    positions = {name: image for image, name in enumerate(truth.file_names.tolist())}
    images = np.array([positions[name] for name in predictions.file_names], np.int64)
    has_pairs = np.isin(images, truth.interaction_images)
    records = np.flatnonzero((np.diff(predictions.interaction_starts) > 0) & has_pairs)
    if not len(records):
        return
    records = records[:: math.ceil(len(records) / _SAMPLE_IMAGES)]
    labels = join_names(predictions.object_names, truth.vocabulary.objects)[predictions.labels]
    fits = np.stack([_fits(predictions, record, labels, truth) for record in records.tolist()])
    own = fits[np.arange(len(records)), images[records]]
    best = fits.max(axis=1)

    found = (own >= _FOUND).mean()
    found_anywhere = (best >= _FOUND).mean()
    chance = (fits >= _FOUND).mean()
    is_shuffled = found_anywhere >= max(0.3, 2 * found) and found <= 2 * chance + 0.03
    belongs_elsewhere = (own < _FOUND) & (best >= _CLOSE)
    if is_shuffled or belongs_elsewhere.mean() >= 0.25:
        row = np.where(own < _FOUND, best, 0).argmax()
        taken_for = predictions.file_names[records[row]]
        raise InputError(
            "names no images, and is not in the order of the truth: the results in the place of "
            f"{taken_for} fit {truth.file_names[fits[row].argmax()]}. Of {len(records)} sampled, "
            f"{found:.0%} fit their own image, and {found_anywhere:.0%} fit some image. "
            "Give the annotation file that they were predicted for, in its order"
        )


def _fits(
    predictions: Predictions, record: int, labels: np.ndarray, truth: Annotations
) -> np.ndarray:
    """Return, for each image, the best IoU of a record's top pairs with its true pairs."""
    first, last = predictions.interaction_starts[record : record + 2]
    top = first + np.argsort(-predictions.scores[first:last])[:_SAMPLE_INTERACTIONS]
    top = top[predictions.objects[top] != NO_OBJECT]
    top_labels = labels[predictions.objects[top]]
    rows = np.flatnonzero(np.isin(truth.object_labels, top_labels) & (truth.objects != NO_OBJECT))
    subjects = box_iou(
        predictions.boxes[predictions.subjects[top]], truth.boxes[truth.subjects[rows]]
    )
    objects = box_iou(predictions.boxes[predictions.objects[top]], truth.boxes[truth.objects[rows]])
    overlaps = np.minimum(subjects, objects) * (top_labels[:, None] == truth.object_labels[rows])
    fits = np.zeros(len(truth))
    np.maximum.at(fits, truth.interaction_images[rows], overlaps.max(axis=0, initial=0))
    return fits
