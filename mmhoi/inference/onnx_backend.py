"""An exported model, run with ONNX Runtime and without PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import msgspec
import numpy as np

from mmhoi.checkpoint.paths import MANIFEST
from mmhoi.datasets.image_steps import IMAGE_STEPS, Results
from mmhoi.errors import InputError
from mmhoi.inference.backend import Backend
from mmhoi.inference.manifest import CropSettings, DetectorSettings, graph_path, read_manifest
from mmhoi.inference.onnx_graph import CPU, Graph, provider_of
from mmhoi.limits import MAX_INSTANCES
from mmhoi.perception import Detections, Perception
from mmhoi.perception.crops import (
    CropLimits,
    CropSelection,
    embed_in_chunks,
    no_embeddings,
)
from mmhoi.perception.interfaces import Features
from mmhoi.perception.resizing import resized_as_detr
from mmhoi.structures.actions import Action
from mmhoi.structures.instances import Instances
from mmhoi.structures.joining import FEATURE, PairedImage, join_images
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction

if TYPE_CHECKING:
    from mmhoi.structures.batch import Queries


class OnnxBackend(Backend):
    """The folder that `mmhoi export` wrote.

    With the captions of some phrases built in, it answers the actions of those. Without any, it
    answers its own verbs, as a model that reads no text does.

    Args:
        device: ``cpu``, or with ``onnxruntime-gpu`` ``cuda``.
    """

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.manifest = manifest = read_manifest(folder)
        provider = provider_of(device)
        self.graphs = {
            name: Graph(graph_path(folder, name), provider, manifest.checksums.get(name))
            for name in manifest.graphs
        }
        self.vocabulary = manifest.vocabulary
        self.built_in_phrases = manifest.phrases
        self.lessons = manifest.lessons
        self.actions = dict(manifest.actions)
        self.has_captions = bool(manifest.crops and manifest.phrases)
        self.texts = np.array(manifest.text_vectors, np.float16)
        self.steps = [_step(config, folder) for config in manifest.image_steps]

    @property
    def perception(self) -> Perception:
        manifest = self.manifest
        graph = self.graphs.get("encoder")
        encoder = OnnxEncoder(graph, manifest.crops, self.graphs.get("pooler")) if graph else None
        detector = OnnxDetector(manifest.detector, self.graphs["detector"], graph)
        crops = None
        if manifest.crops:
            limits = CropLimits(manifest.crops.max_crops, manifest.crops.min_priority)
            ranker = OnnxRanker(self.graphs["ranker"]) if "ranker" in self.graphs else None
            crops = CropSelection(self.vocabulary, limits, ranker)
        return Perception(self.vocabulary, detector, manifest.selection, encoder, crops)

    def score(
        self,
        images: Sequence[np.ndarray],
        instances: Sequence[Instances],
        pairs: Sequence[np.ndarray],
        queries: object,
    ) -> list[ImagePrediction]:
        return [self._score(*each) for each in zip(images, instances, pairs, strict=True)]

    def parse(
        self, texts: Sequence[str], classes: tuple[str, ...], has_boxes: np.ndarray
    ) -> list[Phrase]:
        own = self.vocabulary.objects
        if self.has_captions:  # They were embedded at export, when no other class was known.
            phrases = self.parse_for_text(texts, own, has_boxes)
            if all(action in self.actions for phrase in phrases for action in phrase.actions):
                return phrases
        return super().parse(texts, own if self.has_captions else classes, has_boxes)

    def columns(
        self, actions: Mapping[Action, str], classes: tuple[str, ...]
    ) -> tuple[list[int], "Queries | None"]:
        others = {action: text for action, text in actions.items() if action not in self.actions}
        if others and self.has_captions:
            raise InputError(self.why_unknown(next(iter(others.values()))))
        columns = self.actions | dict(zip(others, super().columns(others, classes)[0], strict=True))
        return [columns[action] for action in actions], None

    def allowed_verbs(self) -> np.ndarray:
        verbs = np.arange(len(self.vocabulary.verbs))
        return np.array([np.isin(verbs, row) for row in self.manifest.allowed_verbs])

    def why_unknown(self, phrase: str) -> str:
        if self.manifest.mmhoi_export == 1 and phrase in self.built_in_phrases:
            return f"the mmhoi that made this export misread {phrase!r}; export the model again"
        return (
            f"{phrase!r} is not built into this exported model. `mmhoi classes` lists what is; "
            "`mmhoi export default --find` builds in any phrase"
        )

    def _score(self, image: np.ndarray, found: Instances, pairs: np.ndarray) -> ImagePrediction:
        if len(found.boxes) > MAX_INSTANCES:
            raise InputError(f"{len(found.boxes)} boxes; the limit is {MAX_INSTANCES}")
        if not len(pairs):
            return found.interacting(pairs, np.zeros((0, 0), np.float32), np.zeros((0, 0), bool))
        results: Results = {
            "img": image,
            "img_shape": image.shape[:2],
            "bboxes": found.boxes,
            "pairs": pairs,
        }
        for step in self.steps:
            results = step(results)
        shared = {"texts": self.texts}
        if "backbone" in self.graphs:
            shared |= self.graphs["backbone"]({"picture": results["img"]})
        whole = PairedImage(
            results["img_shape"],
            results["bboxes"],
            found.labels,
            found.scores,
            pairs,
            found.features,
        )
        size = self.manifest.pairs_at_once or len(pairs)
        chunks = [whole._replace(pairs=pairs[n : n + size]) for n in range(0, len(pairs), size)]
        outputs = [self.graphs["scorer"](join_images([chunk]) | shared) for chunk in chunks]
        scores = np.concatenate([output["verb_scores"] for output in outputs])
        allowed = np.concatenate([output["allowed"] for output in outputs])
        return found.interacting(pairs, scores, allowed)


class OnnxDetector:
    """An exported `BoxDetector`.

    Args:
        reader: The graph that reads features at boxes, from the detector's further outputs.
    """

    def __init__(self, settings: DetectorSettings, graph: Graph, reader: Graph | None) -> None:
        self.settings = settings
        self.graph = graph
        self.reader = reader
        self.name = settings.name
        self.classes = settings.classes
        self.applies_colour_profiles = not settings.original_detr

    def fingerprint(self) -> str:
        return self.graph.fingerprint()

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return [self._detect(image) for image in images]

    def _detect(self, image: np.ndarray) -> Detections:
        resized = resized_for(self.settings, image)
        found = self.graph({"picture": resized})
        scale = np.tile(np.divide(resized.shape[1::-1], image.shape[1::-1]), 2).astype(np.float32)
        instances = Instances.from_boxes(found["boxes"] / scale, found["labels"], found["scores"])
        return Detections(instances, {"features": partial(self._read, found, scale)})  # type: ignore[dict-item]

    def _read(self, maps: Features, scale: np.ndarray, boxes: np.ndarray) -> Features:
        """Return the boxes' features, and any that the detector's graph gave of the whole image."""
        assert self.reader is not None
        whole = {k.removeprefix(FEATURE): one for k, one in maps.items() if k.startswith(FEATURE)}
        return {"box": self.reader({**maps, "boxes": boxes * scale})["features"], **whole}


class OnnxEncoder:
    """An exported `Encoder`: of crops if it has their settings, else of the detector's maps."""

    def __init__(self, graph: Graph, crops: CropSettings | None, pooler: Graph | None) -> None:
        self.graph = graph
        self.pooler = pooler
        self.pools_patches = pooler is not None
        self.crops = crops
        self.reads_maps = crops is None

    def load(self) -> None:
        self.graph.load()

    def fingerprint(self) -> str:
        return self.graph.fingerprint()

    def __call__(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, Callable]
    ) -> Features:
        return maps["features"](instances.boxes) if len(instances.boxes) else {}

    def embed_regions(self, image: np.ndarray, regions: np.ndarray) -> np.ndarray:
        assert self.crops is not None
        if not len(regions):
            return no_embeddings(self.crops.channels, self.pools_patches)
        return embed_in_chunks(
            image,
            regions,
            self.crops.side,
            lambda crops: self.graph({"crops": crops})["embeddings"],
            on_cpu=self.graph.provider == CPU,
        )

    def pool_patches(self, patches: np.ndarray, masks: np.ndarray) -> np.ndarray:
        assert self.pooler is not None
        return self.pooler({"patches": patches.astype(np.float32), "masks": masks})["views"]


@dataclass(frozen=True)
class OnnxRanker:
    """An exported `PairRanker`."""

    graph: Graph

    def fingerprint(self) -> str:
        return self.graph.fingerprint()

    def rank(self, image: PairedImage) -> np.ndarray:
        return self.graph(join_images([image]))["interacts"]


def resized_for(settings: DetectorSettings, image: np.ndarray) -> np.ndarray:
    """Return the input of a detector's graph: the image as MMDetection's `Resize` leaves it."""
    if settings.original_detr:
        return resized_as_detr(image, settings.scale)
    height, width = image.shape[:2]
    size = settings.scale
    if settings.keep_ratio:
        factor = min(max(size) / max(height, width), min(size) / min(height, width))
        size = int(width * factor + 0.5), int(height * factor + 0.5)
    if not min(size):
        raise InputError(f"{width}x{height} pixels is too narrow for the detector")
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def _step(config: dict[str, object], folder: Path) -> Callable[[Results], Results]:
    try:
        return msgspec.convert(config, IMAGE_STEPS[str(config["type"])])  # type: ignore[return-value]
    except (KeyError, msgspec.ValidationError):
        raise InputError(f"{folder / MANIFEST}: {config} is no step that mmhoi knows") from None
