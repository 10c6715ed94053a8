"""A model's graphs, and the manifest that goes with them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.datasets.image_steps import IMAGE_STEPS
from mmhoi.datasets.transforms import LoadImage, PackHOIInputs
from mmhoi.errors import InputError
from mmhoi.export.check import example_image, example_instances
from mmhoi.export.detectors import traceable
from mmhoi.export.tracing import Tensors, trace
from mmhoi.inference.manifest import CropSettings, GraphName, Manifest, graph_path
from mmhoi.inference.onnx_backend import resized_for
from mmhoi.models import HOIDetector
from mmhoi.models.backbone import Backbone, Maps
from mmhoi.models.heads import LanguageHead, ThreeBranchHead
from mmhoi.perception.crops import crop_pixels
from mmhoi.perception.encoders import CropEncoder, DetectorFeatures
from mmhoi.perception.encoders.siglip import scaled_pixels
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import paired
from mmhoi.structures.joining import PairedImage, join_images

PAIRS_AT_ONCE = 16  # Of the three-branch head, whose context attention takes 10 MB for each.
ANY_SIZE = {"picture": (0, 1)}


class GraphWriter:
    """Traces each part of a model. It refuses at once a part that it does not know."""

    def __init__(self, model: HOIDetector, folder: Path) -> None:
        if model.encoder is not None and type(model.encoder) not in (CropEncoder, DetectorFeatures):
            raise InputError(f"cannot export the encoder {type(model.encoder).__name__}")
        self.model, self.folder = model, folder
        self.steps = _picture_steps(model)
        self.detector = traceable(model.perception.required_detector())
        self.picture = example_image(352, 288)
        self.instances = example_instances(5, self.picture, model.vocabulary)
        self.names: list[GraphName] = []

    def write(self, phrases: list[str]) -> Manifest:
        """Write the graphs, and return their manifest."""
        model, head = self.model, self.model.network.head
        (found,) = model.perception([self.picture], [self.instances])
        item = model.prepare(self.picture, found)
        image, crops = paired(item["data_samples"]), None
        self._write_detector()
        if isinstance(model.encoder, CropEncoder):
            crops = self._write_crop_encoder(model.encoder, image)
        self._write_scorer(image, item.get("inputs"))
        return Manifest(
            graphs=dict.fromkeys(self.names, 0),
            phrases=phrases,
            vocabulary=model.vocabulary,
            detector=self.detector.settings,
            selection=model.selection,
            crops=crops,
            picture_steps=self.steps,
            pairs_at_once=PAIRS_AT_ONCE if type(head) is ThreeBranchHead else None,
            allowed_verbs=[np.flatnonzero(row).tolist() for row in model.allowed],
            text_vectors=_short_numbers(head.texts) if isinstance(head, LanguageHead) else [],
        )

    def _trace(self, name: GraphName, *arguments: Any) -> Tensors:
        self.names.append(name)
        return trace(graph_path(self.folder, name), *arguments)

    def _write_detector(self) -> None:
        """And the encoder, if that reads the detector's maps."""
        detector, reads_maps = self.detector, self.model.perception.reads_maps

        def detect(inputs: Tensors) -> Tensors:
            found, maps = detector.detect(inputs["picture"])
            return found | maps if reads_maps else found

        def read(inputs: Tensors) -> Tensors:
            return {"features": detector.features(inputs["boxes"], inputs)}

        example = _tensors({"picture": resized_for(detector.settings, self.picture)})
        outputs = self._trace("detector", detector.model, detect, example, ANY_SIZE)
        if reads_maps:
            maps = {k: one for k, one in outputs.items() if k not in ("boxes", "labels", "scores")}
            example = _tensors({"boxes": self.instances.boxes}) | maps
            axes = dict.fromkeys(maps, detector.map_axes)
            self._trace("encoder", detector.model, read, example, axes)

    def _write_crop_encoder(self, encoder: CropEncoder, image: PairedImage) -> CropSettings:
        siglip, prior = encoder.siglip, encoder.prior

        def embed(inputs: Tensors) -> Tensors:
            return {
                "embeddings": siglip.embed_pixels(scaled_pixels(inputs["crops"]), encoder.device)
            }

        regions = self.instances.boxes[:2].astype(int)
        example = _tensors({"crops": crop_pixels(self.picture, regions, siglip.side)})
        self._trace("encoder", siglip.image_tower, embed, example)
        if prior is not None:
            self._trace(
                "ranker",
                prior,
                lambda inputs: {"interacts": prior.likelihood(HOIBatch.from_named(inputs))},
                _tensors(join_images([image._replace(features={})])),
            )
        channels = encoder.channels["crop"]
        return CropSettings(siglip.side, channels, encoder.max_crops, encoder.min_worth)

    def _write_scorer(self, image: PairedImage, pixels: Tensor | None) -> None:
        network, example = self.model.network, _tensors(join_images([image]))
        backbone = None
        if network.backbone is not None and pixels is not None:
            example |= self._write_backbone(network.backbone, pixels.permute(1, 2, 0))
            backbone = _GivenMaps(network.backbone.stride)
        if isinstance(network.head, LanguageHead):
            example["texts"] = network.head.texts.clone()

        def score(inputs: Tensors) -> Tensors:
            with ExitStack() as swaps:
                swaps.enter_context(_swapped(network, "backbone", backbone))
                if "texts" in inputs:
                    swaps.enter_context(_swapped(network.head, "texts", inputs["texts"]))
                maps = [inputs["maps"]] if backbone else []
                scores, allowed = network.scores(maps, HOIBatch.from_named(inputs))
            return {"verb_scores": scores, "allowed": allowed}

        self._trace("scorer", network, score, example, {"maps": (2, 3)})

    def _write_backbone(self, backbone: Backbone, picture: Tensor) -> Tensors:
        def run(inputs: Tensors) -> Tensors:
            return {"maps": backbone([inputs["picture"].permute(2, 0, 1)]).features}

        return self._trace("backbone", backbone, run, {"picture": picture}, ANY_SIZE)


class _GivenMaps(nn.Module):
    """Stands for a backbone that has run already, as a graph of its own."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, maps: Sequence[Tensor]) -> Maps:
        return Maps(maps[0], self.stride)


@contextmanager
def _swapped(module: nn.Module, name: str, value: object) -> Iterator[None]:
    own = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, own)


def _picture_steps(model: HOIDetector) -> list[dict[str, object]]:
    steps = [s for s in model.transforms.transforms if type(s) not in (LoadImage, PackHOIInputs)]
    for step in steps:
        if type(step) not in IMAGE_STEPS.values():
            raise InputError(f"cannot export the test pipeline's step {type(step).__name__}")
    return [{"type": type(step).__name__, **asdict(step)} for step in steps]


def _tensors(arrays: dict[str, np.ndarray]) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _short_numbers(vectors: Tensor) -> list[list[float]]:
    """Return float16 numbers with no more digits than it takes to read them back exactly."""
    return vectors.half().numpy().astype(str).astype(float).tolist()
