"""An exported model, run with ONNX Runtime and without PyTorch."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from msgspec import structs

from mmhoi.datasets.image_steps import IMAGE_STEPS, Results
from mmhoi.errors import InputError
from mmhoi.inference.manifest import (
    MANIFEST,
    CropSettings,
    DetectorSettings,
    graph_path,
    read_manifest,
)
from mmhoi.inference.onnx_graph import Graph, provider_of
from mmhoi.inference.prompts import MIN_CROPS, Search
from mmhoi.limits import MAX_INSTANCES
from mmhoi.perception.crops import CropChoice, crop_pixels
from mmhoi.perception.detections import Detections
from mmhoi.perception.stage import Perception
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.joining import PairedImage, join_images
from mmhoi.structures.names import NameTable
from mmhoi.structures.predictions import ImagePrediction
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

    def interacts(self, image: PairedImage) -> np.ndarray:
        if self.ranker is None:
            return super().interacts(image)
        return self.ranker(join_images([image]))["interacts"]


class ExportedModel:
    """The folder that `mmhoi export` wrote.

    Args:
        device: ``cpu``, or with ``onnxruntime-gpu`` ``cuda``.
    """

    reads_text = False  # Its captions were embedded when it was exported.

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.manifest = manifest = read_manifest(folder)
        provider = provider_of(device)
        self.graphs = {name: Graph(graph_path(folder, name), provider) for name in manifest.graphs}
        self.vocabulary = manifest.vocabulary
        self.texts = np.array(manifest.text_vectors, np.float16)
        self.steps = [_step(config, folder) for config in manifest.picture_steps]
        reader = None if manifest.crops else self.graphs.get("encoder")
        self.detector = ExportedDetector(manifest.detector, self.graphs["detector"], reader)
        self.encoder: ExportedCrops | ExportedFeatures | None = None
        if reader:
            self.encoder = ExportedFeatures()
        elif manifest.crops:
            graphs = self.graphs["encoder"], self.graphs.get("ranker")
            self.encoder = ExportedCrops(self.vocabulary, manifest.crops, *graphs)

    @property
    def perception(self) -> Perception:
        """The stage that makes instances of pictures."""
        parts: Any = self.detector, self.manifest.selection, self.encoder
        return Perception(self.vocabulary, *parts)

    @property
    def allowed(self) -> np.ndarray:
        """`Scorer.allowed`."""
        verbs = np.arange(len(self.vocabulary.verbs))
        return np.array([np.isin(verbs, row) for row in self.manifest.allowed_verbs])

    def asking(
        self, phrases: Sequence[str] | None, classes: Sequence[str] = ()
    ) -> "Search[ExportedModel]":
        """Return a model that finds these phrases, or with None those that were built in."""
        phrases = (self.manifest.phrases or None) if phrases is None else phrases
        search = Search(self, phrases, () if len(self.texts) else classes)
        # A caption was embedded for one reading of its phrase, which given classes cannot change.
        objects = tuple(NameTable([*self.vocabulary.objects, *classes]).names)
        search.vocabulary = replace(search.vocabulary, objects=objects)
        if search.phrases and isinstance(self.encoder, ExportedCrops):
            search.model = self._looking_for(search.asked, self.encoder)
        return search

    def cannot_find(self, phrase: str) -> str:
        """Say why a phrase is refused."""
        return (
            f"{phrase!r} is not built into this exported model. `mmhoi classes` lists what is; "
            "`mmhoi export default --find` builds in any phrase"
        )

    def detect(self, pictures: Sequence[np.ndarray], **options: Any) -> list[ImagePrediction]:
        """Return every interaction of (H, W, 3) BGR pictures. The options are `Perception`'s."""
        found = self.perception(pictures, **options)
        return [self.predict(*both) for both in zip(pictures, found, strict=True)]

    def predict(self, picture: np.ndarray, found: Instances) -> ImagePrediction:
        """Pair and score one picture's instances, which have their features."""
        if len(found.boxes) > MAX_INSTANCES:
            raise InputError(f"{len(found.boxes)} boxes; the limit is {MAX_INSTANCES}")
        pairs = Pairing(self.vocabulary)(found.labels)
        if not len(pairs):
            return found.interacting(pairs, np.zeros((0, 0), np.float32), np.zeros((0, 0), bool))
        shown: Results = {"img": picture, "img_shape": picture.shape[:2]}
        shown |= {"bboxes": found.boxes, "pairs": pairs}
        for step in self.steps:
            shown = step(shown)
        image = PairedImage(
            shown["img_shape"], shown["bboxes"], found.labels, found.scores, pairs, found.features
        )
        return found.interacting(pairs, *self._score(shown["img"], image))

    def _score(self, picture: np.ndarray, image: PairedImage) -> tuple[np.ndarray, np.ndarray]:
        """Return `Scorer.scores`."""
        shared = {"texts": self.texts}
        if "backbone" in self.graphs:
            shared |= self.graphs["backbone"]({"picture": picture})
        count, pairs = self.manifest.pairs_at_once or len(image.pairs), image.pairs
        chunks = (image._replace(pairs=pairs[n : n + count]) for n in range(0, len(pairs), count))
        outputs = [self.graphs["scorer"](join_images([chunk]) | shared) for chunk in chunks]
        scores, allowed = ([one[key] for one in outputs] for key in ("verb_scores", "allowed"))
        return np.concatenate(scores), np.concatenate(allowed)

    def _looking_for(self, asked: Sequence[tuple[int, int]], own: ExportedCrops) -> "ExportedModel":
        """Return this model with the crops that `HOIDetector.asking` would spend on the asked."""
        vocabulary = replace(self.vocabulary, combinations=tuple(asked), train_counts=None)
        settings = structs.replace(own.settings, max_crops=max(own.max_crops, MIN_CROPS))
        model = copy.copy(self)
        model.encoder = ExportedCrops(vocabulary, settings, own.graph, own.ranker)
        return model


def _step(config: dict[str, Any], folder: Path) -> Callable[[Results], Results]:
    try:
        return IMAGE_STEPS[config["type"]](**{k: v for k, v in config.items() if k != "type"})
    except (KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST}: {config} is no step that mmhoi knows") from None
