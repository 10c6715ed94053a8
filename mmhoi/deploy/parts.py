"""The detector and the encoders of an exported model. `Perception` runs them as it does any."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import cv2
import numpy as np

from mmhoi.deploy.graph import Graph
from mmhoi.deploy.manifest import CropSettings, DetectorSettings
from mmhoi.errors import InputError
from mmhoi.perception.crop_choice import CropChoice
from mmhoi.perception.detections import Detections
from mmhoi.perception.regions import crop_pixels
from mmhoi.structures.instances import Instances
from mmhoi.structures.joining import Paired, join_images
from mmhoi.structures.vocabulary import Vocabulary


def resized_for(settings: DetectorSettings, picture: np.ndarray) -> np.ndarray:
    """Return the input of a detector's graph: the picture as MMDetection's `Resize` leaves it."""
    height, width = picture.shape[:2]
    size = settings.scale
    if settings.keep_ratio:
        factor = min(max(size) / max(height, width), min(size) / min(height, width))
        size = int(width * factor + 0.5), int(height * factor + 0.5)
    if not min(size):
        raise InputError(f"{width}x{height} pixels is too narrow for the detector")
    return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)


class ExportedDetector:
    """Stands for a `BoxDetector`.

    Args:
        reader: The graph that reads features at boxes, from the detector's further outputs.
    """

    def __init__(self, settings: DetectorSettings, graph: Graph, reader: Graph | None) -> None:
        self.settings, self.graph, self.reader = settings, graph, reader
        self.name, self.classes = settings.name, settings.classes

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Detections]:
        return [self._detect(picture) for picture in pictures]

    def _detect(self, picture: np.ndarray) -> Detections:
        resized = resized_for(self.settings, picture)
        found = self.graph({"picture": resized})
        scale = np.tile(np.divide(resized.shape[1::-1], picture.shape[1::-1]), 2).astype(np.float32)
        instances = Instances.from_boxes(found["boxes"] / scale, found["labels"], found["scores"])
        return Detections(instances, {"box": partial(self._read, found, scale)})  # type: ignore[dict-item]

    def _read(
        self, maps: Mapping[str, np.ndarray], scale: np.ndarray, boxes: np.ndarray
    ) -> np.ndarray:
        assert self.reader is not None
        return self.reader({**maps, "boxes": boxes * scale})["features"]


class ExportedFeatures:
    """Stands for `DetectorFeatures`."""

    reads_maps = True

    def forward(
        self, picture: np.ndarray, instances: Instances, maps: Mapping[str, Callable]
    ) -> dict[str, np.ndarray]:
        """Return the detector's features at each box."""
        return {"box": maps["box"](instances.boxes)} if len(instances.boxes) else {}

    __call__ = forward


class ExportedCrops(CropChoice):
    """Stands for `CropEncoder`."""

    reads_maps = False

    def __init__(
        self, vocabulary: Vocabulary, settings: CropSettings, graph: Graph, ranker: Graph | None
    ) -> None:
        super().__init__(vocabulary, settings.max_crops, settings.min_worth)
        self.settings, self.graph, self.ranker = settings, graph, ranker

    __call__ = CropChoice.forward

    def embed(self, picture: np.ndarray, regions: np.ndarray) -> np.ndarray:
        if not len(regions):
            return np.zeros((0, self.settings.channels), np.float16)
        crops = crop_pixels(picture, regions, self.settings.side)
        return self.graph({"crops": crops})["embeddings"].astype(np.float16)

    def interacts(self, image: Paired) -> np.ndarray:
        if self.ranker is None:
            return super().interacts(image)
        return self.ranker(join_images([image]))["interacts"]
