"""Drawings of predictions and of the ground truth, for MMEngine's hooks and backends."""

import numpy as np
from mmengine.visualization import Visualizer

from mmhoi.registry import VISUALIZERS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.predictions import DEFAULT_THRESHOLD, ImagePrediction, confident
from mmhoi.structures.vocabulary import NO_OBJECT, shift_indices
from mmhoi.visualization.canvas import Canvas
from mmhoi.visualization.drawing import MAX_PAIRS, MAX_VERBS, Link, best_links, caption, draw_links

MAX_TRUE_PAIRS = 12


@VISUALIZERS.register_module()
class HOIVisualizer(Visualizer):
    """Draws on BGR images. ``dataset_meta`` gives the names, as ``classes`` and ``verbs``.

    Args:
        threshold: The lowest score to show.
        max_pairs: How many pairs to show, best first, so that a crowd stays readable.
        max_verbs: How many verbs to show for each.
    """

    def __init__(
        self,
        name: str = "visualizer",
        threshold: float = DEFAULT_THRESHOLD,
        max_pairs: int = MAX_PAIRS,
        max_verbs: int = MAX_VERBS,
        **settings: object,
    ) -> None:
        super().__init__(name, **settings)
        self.threshold = threshold
        self.max_pairs = max_pairs
        self.max_verbs = max_verbs

    def add_datasample(
        self, name: str, image: np.ndarray, data_sample: HOIDataSample, step: int = 0, **_: object
    ) -> None:
        """Draw a sample's prediction, and hand the image to every backend."""
        self.add_image(name, self.draw_prediction(image, data_sample.prediction)[..., ::-1], step)

    def draw_prediction(self, image: np.ndarray, prediction: ImagePrediction) -> np.ndarray:
        """Return the image with the interactions drawn on it."""
        objects = self.dataset_meta["classes"]
        verbs = self.dataset_meta["verbs"]
        shown = confident(prediction, verbs, self.threshold)
        links = best_links(shown, objects, verbs, self.max_pairs, self.max_verbs)
        return draw_links(image, shown.boxes, links)


def beside_ground_truth(
    predicted: np.ndarray, pixels: np.ndarray, truth: Annotations, image: int
) -> np.ndarray:
    """Return the true pairs drawn on ``pixels``, and to their right the drawing ``predicted``."""
    boxes = truth.boxes[slice(*truth.box_starts[image : image + 2])]
    annotated = draw_links(pixels, boxes, _true_links(truth, image))
    return np.hstack([_with_title(annotated, "Truth"), _with_title(predicted, "Prediction")])


def _true_links(truth: Annotations, image: int) -> list[Link]:
    vocabulary = truth.vocabulary
    first_box = int(truth.box_starts[image])
    captions: dict[tuple[int, int], list[str]] = {}
    for row in range(*truth.interaction_starts[image : image + 2]):
        label = truth.object_labels[row]
        object_name = None if label == NO_OBJECT else vocabulary.objects[label]
        text = caption(vocabulary.verbs[truth.verbs[row]], object_name)
        if truth.ignored[row]:
            text += " (set aside)"
        subject = int(truth.subjects[row]) - first_box
        obj = int(shift_indices(truth.objects[row], -first_box))
        captions.setdefault((subject, obj), []).append(text)
    return [Link(*pair, lines) for pair, lines in captions.items()][:MAX_TRUE_PAIRS]


def _with_title(drawing: np.ndarray, title: str) -> np.ndarray:
    canvas = Canvas(drawing)
    canvas.paste(canvas.text_patch(title, "#FFFFFF"), np.zeros(2))
    return canvas.image
