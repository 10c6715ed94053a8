"""One page that shows annotations on their images, and filters them by verb and object."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.vocabulary import Vocabulary, shift_indices
from mmhoi.visualization.pages import Page, PageImage


class Scene(NamedTuple):
    """An image with N boxes and T interactions.

    Attributes:
        interactions: (T, 4) subject, object or ``NO_OBJECT``, verb, and 1 if the label is ignored.
        note: A line of text to show under the image.
    """

    image: PageImage
    boxes: np.ndarray
    labels: np.ndarray
    interactions: np.ndarray
    note: str = ""


def evenly_spaced(total: int, limit: int) -> np.ndarray:
    """Return up to ``limit`` positions, evenly spread over ``total``."""
    count = min(total, limit)
    return np.arange(count) * total // max(count, 1)


def annotated_scenes(
    page: Page, truth: Annotations, paths: Sequence[Path | None]
) -> Iterator[Scene]:
    """Yield each image as it is annotated."""
    first_box = truth.box_starts[truth.interaction_images]
    subjects = truth.subjects - first_box
    objects = shift_indices(truth.objects, -first_box)
    interactions = np.column_stack([subjects, objects, truth.verbs, truth.ignored])
    for index, image in enumerate(page.add_images(truth, range(len(truth)), paths)):
        boxes = slice(*truth.box_starts[index : index + 2])
        rows = slice(*truth.interaction_starts[index : index + 2])
        yield Scene(image, truth.boxes[boxes], truth.labels[boxes], interactions[rows])


def write_browser(
    page: Page, title: str, about: str, vocabulary: Vocabulary, scenes: Iterable[Scene]
) -> None:
    """Write the page. ``about`` says in a sentence what it shows."""
    rows = [
        (
            scene.image,
            scene.boxes.astype(float).round(1).tolist(),
            scene.labels.tolist(),
            scene.interactions.tolist(),
            scene.note,
        )
        for scene in scenes
    ]
    data = {"objects": vocabulary.objects, "verbs": vocabulary.verbs, "scenes": rows}
    page.write("browse.html", title=title, about=about, data=data)
