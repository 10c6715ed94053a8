"""The picture and the boxes that an export is traced and checked with."""

from pathlib import Path

import cv2
import matplotlib
import numpy as np

from mmhoi.pictures.io import read_image
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import Vocabulary

SUBJECTS = 3


def example_picture(width: int, height: int) -> np.ndarray:
    """Return Matplotlib's sample photograph of a person, stretched to a size."""
    photograph = read_image(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    return cv2.resize(photograph, (width, height))


def example_instances(count: int, picture: np.ndarray, vocabulary: Vocabulary) -> Instances:
    """Return sure, random boxes: `SUBJECTS` subjects among every other class and a foreign one."""
    random, size = np.random.default_rng(count), np.array(picture.shape[1::-1])
    corners = random.uniform(0, 0.5, (count, 2)) * size
    boxes = np.hstack([corners, corners + random.uniform(0.1, 0.5, (count, 2)) * size])
    others = np.setdiff1d(np.arange(len(vocabulary.objects) + 1), vocabulary.subjects)
    labels = np.resize(others, count)
    subjects = labels[: 2 * SUBJECTS : 2]
    subjects[:] = np.resize(vocabulary.subjects, len(subjects))
    return Instances.from_boxes(boxes, labels, random.uniform(0.9, 1, count))
