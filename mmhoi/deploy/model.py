"""An exported model: pictures in, interactions out, as with `HOIDetector`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from mmhoi.datasets.picture_steps import PICTURE_STEPS, Results
from mmhoi.deploy.graph import Graph, provider_of
from mmhoi.deploy.manifest import MANIFEST, graph_path, read_manifest
from mmhoi.deploy.parts import ExportedCrops, ExportedDetector, ExportedFeatures
from mmhoi.errors import InputError
from mmhoi.limits import MAX_INSTANCES
from mmhoi.perception.stage import Perception
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.joining import Paired, join_images
from mmhoi.structures.names import NameTable
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.text.search import MIN_CROPS, Search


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
        image = Paired(
            shown["img_shape"], shown["bboxes"], found.labels, found.scores, pairs, found.features
        )
        return found.interacting(pairs, *self._score(shown["img"], image))

    def _score(self, picture: np.ndarray, image: Paired) -> tuple[np.ndarray, np.ndarray]:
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
        return PICTURE_STEPS[config["type"]](**{k: v for k, v in config.items() if k != "type"})
    except (KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST}: {config} is no step that mmhoi knows") from None
