"""What every detector is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor
from torchvision.ops import box_convert, box_iou, roi_align

from mmhoi.perception.frozen import Frozen
from mmhoi.perception.interfaces import BoxMap, Detections


class BoxDetector(Frozen):
    """A detector needs only `classes` and `forward`, and does its own preprocessing.

    Attributes:
        classes: The names that its labels index. They are joined to a model's by name.
        applies_colour_profiles: False if its weights expect a file's values as they are stored.
    """

    classes: Sequence[str]
    applies_colour_profiles = True

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in (H, W, 3) BGR images. Weak boxes are welcome: selection comes later."""
        raise NotImplementedError

    def for_training(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in the augmented images of a training step; by default as in any other."""
        return self(images)

    def map_channels(self) -> dict[str, int]:
        """Return the width of each named map."""
        return {}

    @property
    def architecture(self) -> str:
        """What kind of detector it is."""
        return type(self).__name__

    @cached_property
    def name(self) -> str:
        """The architecture and the start of the fingerprint, for results to cite."""
        return f"{self.architecture} {self.fingerprint()[:8]}"


class InTraining(BoxDetector):
    """A detector as a training step sees it: one that detects with its `for_training`."""

    def __init__(self, detector: BoxDetector) -> None:
        super().__init__()
        self.detector = detector
        self.classes = detector.classes

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return self.detector.for_training(images)


@dataclass(frozen=True, eq=False)
class Grid:
    """The map ``grid``: features of the whole image. Read at boxes, it gives their means.

    Attributes:
        features: (C, H, W).
        size: The width and height of the image that they cover, in its own pixels.
        input_size: The same as the detector saw it.
    """

    features: Tensor
    size: tuple[int, ...]
    input_size: tuple[int, ...]

    def __call__(self, boxes: Tensor) -> Tensor:
        cells_per_pixel = np.divide(self.features.shape[:0:-1], self.size).tolist()
        boxes = boxes * boxes.new_tensor(cells_per_pixel * 2)
        return roi_align(self.features[None].float(), [boxes], 1, aligned=True).flatten(1)


def query_map(queries: Tensor, relative_boxes: Tensor, size: tuple[int, ...]) -> BoxMap:
    """Return the map of a DETR: a box reads the query that predicts the box most like it.

    Args:
        queries: (Q, D) the decoder's output.
        relative_boxes: (Q, 4) centres and sizes, from 0 to 1.
        size: The image's width and height.
    """
    predicted = box_convert(relative_boxes, "cxcywh", "xyxy").clamp(0, 1)
    predicted = predicted * predicted.new_tensor(size * 2)
    return lambda boxes: queries[box_iou(boxes, predicted).argmax(dim=1)]
