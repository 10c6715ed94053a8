"""A model's graphs, and the manifest that goes with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from mmengine.dataset import Compose
from torch import Tensor, nn

from mmhoi.datasets.image_steps import IMAGE_STEPS
from mmhoi.datasets.transforms import LoadImage, PackHOIInputs
from mmhoi.errors import InputError
from mmhoi.export.check import example_image, example_instances
from mmhoi.export.detectors import traceable
from mmhoi.export.tracing import Tensors, trace
from mmhoi.inference.manifest import CropSettings, GraphName, Manifest, graph_path
from mmhoi.inference.onnx_backend import resized_for
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts, prompts_for
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.models.backbone import Backbone, Maps
from mmhoi.perception.crops import CropSelection, crop_pixels
from mmhoi.perception.encoders import GridFeatures
from mmhoi.perception.recording import recorded
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import paired
from mmhoi.structures.instances import Pairing
from mmhoi.structures.joining import FEATURE, PairedImage, join_images

ANY_SIZE = {"picture": (0, 1)}


class GraphWriter:
    """Traces each part of a model. It refuses at once a part that it does not know."""

    def __init__(self, backend: TorchBackend, texts: Sequence[str] | None, folder: Path) -> None:
        model = backend.model
        prompts = _built_in_prompts(backend, texts)
        if model.encoder is not None and not model.encoder.exportable:
            raise InputError(f"cannot export the encoder {type(model.encoder).__name__}")
        assert model.detector is not None
        self.backend = backend
        self.model = model
        self.texts = list(dict.fromkeys(texts or ()))
        self.prompts = prompts
        self.folder = folder
        self.perception = Predictor(backend).perception(prompts)
        self.steps = _image_steps(backend.pipeline)
        self.detector = traceable(model.detector)
        self.image = example_image(352, 288)
        self.instances = example_instances(5, self.image, model.vocabulary)
        self.names: list[GraphName] = []

    def write(self) -> Manifest:
        """Write the graphs, and return their manifest."""
        prompts = self.prompts
        (found,) = self.perception([self.image], [self.instances])
        item = self.backend.pack(self.image, found, Pairing(prompts.vocabulary)(found.labels), None)
        image = paired(item["data_samples"])
        self._write_detector()
        crops = None
        if self.perception.crops is not None:
            crops = self._write_crop_encoder(self.perception.crops, image)
        self._write_scorer(image, item.get("inputs"))
        allowed = self.backend.allowed_verbs()
        typed = {} if prompts.queries is None else prompts.columns
        return Manifest(
            graphs=dict.fromkeys(self.names, 0),
            phrases=self.texts,
            actions=list(typed.items()),
            lessons=tuple(self.backend.lessons),
            vocabulary=prompts.vocabulary if self.texts else self.model.vocabulary,
            detector=self.detector.settings,
            selection=self.model.selection,
            crops=crops,
            image_steps=self.steps,
            pairs_at_once=self.model.network.head.pairs_at_once,
            allowed_verbs=[np.flatnonzero(row).tolist() for row in allowed],
        )

    def _trace(
        self,
        name: GraphName,
        module: nn.Module,
        function: Callable[[Tensors], Tensors],
        example: Tensors,
        free_axes: Mapping[str, Sequence[int]] | None = None,
    ) -> Tensors:
        self.names.append(name)
        return trace(graph_path(self.folder, name), module, function, example, free_axes)

    def _write_detector(self) -> None:
        """And the encoder, if that reads the detector's maps."""
        detector = self.detector
        encoder = self.model.encoder
        reads_maps = self.perception.reads_maps

        def detect(inputs: Tensors) -> Tensors:
            image = inputs["picture"]
            with recorded(detector.model.backbone) as backbone:
                found, maps = detector.detect(image)
            if isinstance(encoder, GridFeatures):  # These do not depend on the boxes.
                size = torch.stack([torch.as_tensor(image.shape[axis]) for axis in (1, 0)])
                whole = encoder.read_grid(backbone.output[-1][0], size)
                found |= {FEATURE + name: feature for name, feature in whole.items()}
            return found | maps if reads_maps else found

        def read(inputs: Tensors) -> Tensors:
            return {"features": detector.features(inputs["boxes"], inputs)}

        example = _tensors({"picture": resized_for(detector.settings, self.image)})
        outputs = self._trace("detector", detector.model, detect, example, ANY_SIZE)
        if reads_maps:
            results = ("boxes", "labels", "scores", FEATURE)
            maps = {name: one for name, one in outputs.items() if not name.startswith(results)}
            example = _tensors({"boxes": self.instances.boxes}) | maps
            axes = dict.fromkeys(maps, detector.map_axes)
            self._trace("encoder", detector.model, read, example, axes)

    def _write_crop_encoder(self, crops: CropSelection, image: PairedImage) -> CropSettings:
        encoder = self.model.encoder
        assert encoder is not None

        def embed(inputs: Tensors) -> Tensors:
            return {"embeddings": encoder.embed_crops(inputs["crops"])}

        regions = self.instances.boxes[:2].astype(int)
        example = _tensors({"crops": crop_pixels(self.image, regions, encoder.crop_size)})
        patches = self._trace("encoder", encoder.crop_network(), embed, example)["embeddings"]
        if encoder.pools_patches:
            self._trace(
                "pooler",
                encoder.crop_network(),
                lambda inputs: {"views": encoder.pool(inputs["patches"], inputs["masks"])},
                {"patches": patches[0], "masks": torch.ones(2, patches.shape[1])},
            )
        if crops.ranker and (ranker := self.model.network.head.ranker):
            self._trace(
                "ranker",
                ranker,
                lambda inputs: {"interacts": ranker.probabilities(HOIBatch.from_named(inputs))},
                _tensors(join_images([image._replace(features={})])),
            )
        limits = crops.limits
        channels = encoder.channels["crop"]
        return CropSettings(encoder.crop_size, channels, limits.max_crops, limits.min_priority)

    def _write_scorer(self, image: PairedImage, pixels: Tensor | None) -> None:
        network = self.model.network
        backbone = network.backbone
        example = _tensors(join_images([image]))
        if backbone is not None and pixels is not None:
            example |= self._write_backbone(backbone, pixels.permute(1, 2, 0))

        def score(inputs: Tensors) -> Tensors:
            batch = replace(HOIBatch.from_named(inputs), queries=self.prompts.queries)
            maps = backbone and Maps(inputs["maps"], backbone.stride)
            scores, allowed = network.final_scores(network.head(maps, batch), batch)
            return {"verb_scores": scores, "allowed": allowed}

        self._trace("scorer", network, score, example, {"maps": (2, 3)})

    def _write_backbone(self, backbone: Backbone, image: Tensor) -> Tensors:
        def run(inputs: Tensors) -> Tensors:
            return {"maps": backbone([inputs["picture"].permute(2, 0, 1)]).features}

        return self._trace("backbone", backbone, run, {"picture": image}, ANY_SIZE)


def _built_in_prompts(backend: TorchBackend, texts: Sequence[str] | None) -> Prompts:
    """Each phrase is also read as one about the subject, for given boxes that lack its class."""
    prompts = Predictor(backend).prompts(texts)
    if not (texts and backend.reads_text):
        return prompts
    classes = backend.vocabulary.objects
    on_subjects = Predictor(backend).prompts(texts, only_these=True).phrases
    both = prompts_for(backend, [*prompts.phrases, *on_subjects], classes)
    return replace(
        both, vocabulary=prompts.vocabulary, phrases=prompts.phrases, taught=prompts.taught
    )


def _image_steps(pipeline: Compose) -> list[dict[str, object]]:
    steps = [s for s in pipeline.transforms if type(s) not in (LoadImage, PackHOIInputs)]
    for step in steps:
        if type(step) not in IMAGE_STEPS.values():
            raise InputError(f"cannot export the test pipeline's step {type(step).__name__}")
    return [{"type": type(step).__name__, **asdict(step)} for step in steps]


def _tensors(arrays: dict[str, np.ndarray]) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
