"""Checking an export against the PyTorch model, on an example image and random boxes."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import matplotlib
import numpy as np

from mmhoi.errors import InputError
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.io.images import read_image
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

TOLERANCE = 1e-3  # Of a score.
SAME_BOX = 0.5  # Pixels.
BEST_BOXES = 20
LEAST_SAME = 0.9  # Of two boxes with all but the same score, either may suppress the other.
PORTRAIT, LANDSCAPE = (301, 437), (517, 323)
CASES = ((0, PORTRAIT), (1, LANDSCAPE), (2, PORTRAIT), (100, LANDSCAPE))

BEST_SCORES = 10
INT8_LEAST_FOUND = 0.75
INT8_LARGEST_GAP = 0.1

SUBJECTS = 3


def check_float32(model: Predictor, prompts: Prompts, exported: Predictor) -> str:
    """Refuse an export that does not give the model's results, or say how near it is."""
    for size in (PORTRAIT, LANDSCAPE):
        ours, theirs = (_boxes(one, example_image(*size)) for one in (model, exported))
        if min(_same_share(ours, theirs), _same_share(theirs, ours)) < LEAST_SAME:
            raise _refusal(f"its detector finds other boxes at {size[0]}x{size[1]} pixels")
    gap = 0.0
    for count, size in CASES:
        image = example_image(*size)
        given = [example_instances(count, image, model.vocabulary)]
        try:
            (found,) = exported([image], given=given)
        except InputError as error:
            raise _refusal(f"it fails on {count} boxes: {error}") from None
        gaps = _gaps(model([image], prompts, given)[0], found)
        if not (gaps <= TOLERANCE).all():
            raise _refusal(f"its scores for {count} boxes are off by up to {gaps.max():.2g}")
        gap = max(gap, gaps.max(initial=0))
    return f"In float32 its scores are within {gap:.0e} of PyTorch's."


def check_int8(
    model: Predictor, prompts: Prompts, exported: Predictor, images: Sequence[np.ndarray]
) -> str:
    """Refuse an export that int8 has ruined, or say how near it is on some images."""
    found_again = []
    gaps = []
    for image in images:
        (truth,) = model([image], prompts)
        sure = Instances(truth.boxes, truth.labels, truth.box_scores)
        found = _boxes(exported, image)
        same = (box_iou(sure.boxes, found.boxes) >= 0.5) & (sure.labels[:, None] == found.labels)
        found_again += same.any(axis=1).tolist()
        best = np.argsort(-truth.scores)[:BEST_SCORES]
        gaps += _gaps(truth, exported([image], given=[sure])[0])[best].tolist()
    share = np.mean(found_again or 1)
    gap = np.mean(gaps or 0)
    outcome = (
        f"finds {sum(found_again)} of PyTorch's {len(found_again)} boxes in {len(images)} of "
        f"the images, and their best scores differ by {gap:.3f} on average"
    )
    if not (share >= INT8_LEAST_FOUND and gap <= INT8_LARGEST_GAP):
        raise _refusal(f"in int8 it {outcome}. Leave out --calibrate")
    return f"In int8 it {outcome}."


def _boxes(model: Predictor, image: np.ndarray) -> Instances:
    return model.backend.perception.detect([image])[0].instances


def _same_share(first: Instances, second: Instances) -> float:
    """Return the share of the first's best boxes that the second has too."""
    best = first.take(np.argsort(-first.scores)[:BEST_BOXES])
    same = np.abs(best.boxes[:, None] - second.boxes).max(axis=2, initial=0) <= SAME_BOX
    same &= np.abs(best.scores[:, None] - second.scores) <= TOLERANCE
    same &= best.labels[:, None] == second.labels
    return float(same.any(axis=1).mean()) if len(same) else 1.0


def _gaps(truth: ImagePrediction, found: ImagePrediction) -> np.ndarray:
    """Return how far apart the scores of each interaction are."""
    for column in ("subjects", "objects", "verbs"):
        if not np.array_equal(getattr(truth, column), getattr(found, column)):
            raise _refusal(f"it finds other interactions among {len(truth.boxes)} boxes")
    return np.abs(truth.scores - found.scores)


def _refusal(fault: str) -> InputError:
    return InputError(f"the export differs from PyTorch, so it was not kept: {fault}")


def example_image(width: int, height: int) -> np.ndarray:
    """Return Matplotlib's sample photograph of a person, stretched to a size."""
    photograph = read_image(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    return cv2.resize(photograph, (width, height))


def example_instances(count: int, image: np.ndarray, vocabulary: Vocabulary) -> Instances:
    """Return sure, random boxes: `SUBJECTS` subjects among every other class and a foreign one."""
    random = np.random.default_rng(count)
    size = np.array(image.shape[1::-1])
    corners = random.uniform(0, 0.5, (count, 2)) * size
    boxes = np.hstack([corners, corners + random.uniform(0.1, 0.5, (count, 2)) * size])
    others = np.setdiff1d(np.arange(len(vocabulary.objects) + 1), vocabulary.subjects)
    labels = np.resize(others, count)
    subjects = labels[: 2 * SUBJECTS : 2]
    subjects[:] = np.resize(vocabulary.subjects, len(subjects))
    return Instances.from_boxes(boxes, labels, random.uniform(0.9, 1, count))
