"""The drawings of interactions, for MMEngine's hooks and backends."""

from typing import Any

import numpy as np
from mmengine.visualization import Visualizer

from mmhoi.registry import VISUALIZERS
from mmhoi.structures.predictions import DEFAULT_THRESHOLD, ImagePrediction, confident
from mmhoi.visualization.drawing import MAX_PAIRS, MAX_VERBS, best_links, draw_links


@VISUALIZERS.register_module()
class HOIVisualizer(Visualizer):
    """Draws on BGR images. ``dataset_meta`` gives the names, as ``classes`` and ``verbs``.

    Args:
        threshold: The least score to show.
        max_pairs: How many pairs to show, best first, so that a crowd stays readable.
        max_verbs: How many verbs to show for each.
    """

    def __init__(
        self,
        name: str = "visualizer",
        threshold: float = DEFAULT_THRESHOLD,
        max_pairs: int = MAX_PAIRS,
        max_verbs: int = MAX_VERBS,
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self.threshold = threshold
        self.max_pairs = max_pairs
        self.max_verbs = max_verbs

    def add_datasample(
        self, name: str, image: np.ndarray, data_sample: Any = None, step: int = 0, **_: Any
    ) -> None:
        """Draw a sample's prediction, and hand the image to every backend."""
        self.add_image(name, self.draw_prediction(image, data_sample.prediction)[..., ::-1], step)

    def draw_prediction(self, image: np.ndarray, prediction: ImagePrediction) -> np.ndarray:
        """Return the image with the interactions drawn on it."""
        objects, verbs = self.dataset_meta["classes"], self.dataset_meta["verbs"]
        shown = confident(prediction, verbs, self.threshold)
        links = best_links(shown, objects, verbs, self.max_pairs, self.max_verbs)
        return draw_links(image, shown.boxes, links)
