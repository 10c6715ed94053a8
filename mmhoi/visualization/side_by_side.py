"""An image's truth, drawn beside its prediction."""

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.vocabulary import NO_OBJECT, shift_indices
from mmhoi.visualization.canvas import Canvas
from mmhoi.visualization.drawing import Link, caption, draw_links

_MOST_PAIRS = 12


def beside_truth(
    predicted: np.ndarray, pixels: np.ndarray, truth: Annotations, image: int
) -> np.ndarray:
    """Return the true pairs on ``pixels``, and to their right the drawing ``predicted``."""
    true = draw_links(
        pixels, truth.boxes[slice(*truth.box_starts[image : image + 2])], _links(truth, image)
    )
    return np.hstack([_titled(true, "Truth"), _titled(predicted, "Prediction")])


def _links(truth: Annotations, image: int) -> list[Link]:
    names, first = truth.vocabulary, int(truth.box_starts[image])
    lines: dict[tuple[int, int], list[str]] = {}
    for row in range(*truth.interaction_starts[image : image + 2]):
        label = truth.object_labels[row]
        text = caption(
            names.verbs[truth.verbs[row]], None if label == NO_OBJECT else names.objects[label]
        )
        pair = int(truth.subjects[row]) - first, int(shift_indices(truth.objects[row], -first))
        lines.setdefault(pair, []).append(text + " (set aside)" * bool(truth.ignored[row]))
    return [Link(*pair, own) for pair, own in lines.items()][:_MOST_PAIRS]


def _titled(drawing: np.ndarray, title: str) -> np.ndarray:
    canvas = Canvas(drawing)
    canvas.paste(canvas.lettering(title, "#FFFFFF"), np.zeros(2))
    return canvas.image
