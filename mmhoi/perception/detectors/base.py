"""What every detector is."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from torch import Tensor
from torchvision.ops import box_convert, box_iou

from mmhoi.perception.frozen import Frozen
from mmhoi.perception.interfaces import BoxMap, Detections


class BoxDetector(Frozen):
    """A detector needs only `classes` and `forward`, and does its own preprocessing.

    Attributes:
        classes: The names that its labels index. They are joined to a model's by name.
    """

    classes: Sequence[str]

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Detect in (H, W, 3) BGR images. Weak boxes are welcome: selection comes later."""
        raise NotImplementedError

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
