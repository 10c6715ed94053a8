"""One page that shows annotations on their images, and filters them by verb and object."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.vocabulary import Vocabulary, shift_indices
from mmhoi.visualization.pages import Page, Picture


class Scene(NamedTuple):
    """An image with N boxes and T interactions.

    Attributes:
        links: (T, 4) subject, object or ``NO_OBJECT``, verb, and 1 if the label is set aside.
        note: A line of text for under the image.
    """

    picture: Picture
    boxes: np.ndarray
    labels: np.ndarray
    links: np.ndarray
    note: str = ""


def spread(total: int, limit: int) -> np.ndarray:
    """Return up to ``limit`` positions, evenly spread over ``total``."""
    count = min(total, limit)
    return np.arange(count) * total // max(count, 1)


def annotated_scenes(
    page: Page, truth: Annotations, paths: Sequence[Path | None]
) -> Iterator[Scene]:
    """Yield each image as it is annotated."""
    first = truth.box_starts[truth.interaction_images]
    ends = truth.subjects - first, shift_indices(truth.objects, -first)
    links = np.column_stack([*ends, truth.verbs, truth.ignored])
    for image, picture in enumerate(page.add_images(truth, range(len(truth)), paths)):
        boxes = slice(*truth.box_starts[image : image + 2])
        rows = slice(*truth.interaction_starts[image : image + 2])
        yield Scene(picture, truth.boxes[boxes], truth.labels[boxes], links[rows])


def write_browser(
    page: Page, title: str, about: str, vocabulary: Vocabulary, scenes: Iterable[Scene]
) -> None:
    """Write the page. ``about`` says in a sentence what it shows."""
    rows = [
        (
            s.picture,
            s.boxes.astype(float).round(1).tolist(),
            s.labels.tolist(),
            s.links.tolist(),
            s.note,
        )
        for s in scenes
    ]
    data = {"objects": vocabulary.objects, "verbs": vocabulary.verbs, "scenes": rows}
    page.write("browse.html", title=title, about=about, data=data)
