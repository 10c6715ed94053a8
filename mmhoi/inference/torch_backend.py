"""An `HOIDetector`, run in PyTorch."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from mmhoi.compat.devices import use_threads_here
from mmhoi.errors import running_config
from mmhoi.inference.backend import Backend
from mmhoi.models import HOIDetector
from mmhoi.models.building import build_pipeline
from mmhoi.perception import Perception
from mmhoi.structures.actions import Action
from mmhoi.structures.batch import Queries
from mmhoi.structures.data_sample import Data, collate
from mmhoi.structures.instances import Instances
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction


class TorchBackend(Backend):
    """Scores through the model's test pipeline and `test_step`, as `tools/test.py` does."""

    divides_threads = True

    def __init__(self, model: HOIDetector) -> None:
        self.model = model
        self.vocabulary = model.vocabulary
        self.lessons = model.lessons
        self.reads_text = model.network.head.reads_text
        self.pipeline = build_pipeline(model.pipeline)
        self.reads_pixels = any(step["type"].endswith("LoadImage") for step in model.pipeline)

    @property
    def perception(self) -> Perception:
        return self.model.perception

    @torch.no_grad()
    def score(
        self,
        images: Sequence[np.ndarray],
        instances: Sequence[Instances],
        pairs: Sequence[np.ndarray],
        queries: Queries | None,
    ) -> list[ImagePrediction]:
        items = [self.pack(*each, queries) for each in zip(images, instances, pairs, strict=True)]
        with self._autocast(), running_config("the model's head"):
            return [sample.prediction for sample in self.model.test_step(collate(items))]

    def _autocast(self) -> AbstractContextManager[object]:
        """Only a head that reads pixels is costly enough for 16 bits."""
        model = self.model
        if model.precision in ("float32", "int8") or not self.reads_pixels:
            return nullcontext()
        return torch.autocast(model.data_preprocessor.device.type, getattr(torch, model.precision))

    def pack(
        self, image: np.ndarray, instances: Instances, pairs: np.ndarray, queries: Queries | None
    ) -> Data:
        """Run the test pipeline on one image."""
        results = {
            "file_name": "",
            "img_shape": image.shape[:2],
            "instances": instances,
            "bboxes": instances.boxes,
            "pairs": pairs,
        }
        if self.reads_pixels:
            results["img"] = image
        item = self.pipeline(results)
        item["data_samples"].queries = queries
        return item

    def unload_text(self) -> None:
        if self.model.encoder is not None:
            self.model.encoder.unload_text()

    def use_threads(self, count: int) -> None:
        use_threads_here(count)

    def allowed_verbs(self) -> np.ndarray:
        return self.model.network.allowed.cpu().numpy()

    def why_unknown(self, phrase: str) -> str:
        return (
            f"this model reads no text, and {phrase!r} is none of its verbs followed by one of "
            "its classes. `mmhoi classes` lists those; the default model takes any phrase"
        )

    def parse(
        self, texts: Sequence[str], classes: tuple[str, ...], has_boxes: np.ndarray
    ) -> list[Phrase]:
        parse = self.parse_for_text if self.reads_text else super().parse
        return parse(texts, classes, has_boxes)

    def columns(
        self, actions: Mapping[Action, str], classes: tuple[str, ...]
    ) -> tuple[list[int], Queries | None]:
        if not self.reads_text:
            return super().columns(actions, classes)
        assert self.model.encoder is not None
        embed = self.model.encoder.embed_captions
        first = len(self.vocabulary.verbs)
        columns = list(range(first, first + len(actions)))
        return columns, self.model.network.head.queries(list(actions), classes, embed)
