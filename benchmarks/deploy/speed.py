"""Each way of running takes its turn on each photograph, so that a drifting speed cancels."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

from benchmarks.deploy.accuracy import score_gap
from mmhoi.apis import HOIInferencer
from mmhoi.checkpoint.hub import model_file
from mmhoi.inference.loading import load_checkpoint
from mmhoi.io.images import read_image
from mmhoi.models import HOIDetector
from mmhoi.perception.detectors.building import PinnedDetector
from mmhoi.perception.encoders import CropEncoder
from mmhoi.structures.instances import Instances


class Pipelines:
    """The default model's two networks as pipelines of `transformers`, given every advantage.

    DETR runs at our size, the crops come chosen and batched, and no text is embedded or scored.
    """

    def __init__(self, model: HOIDetector) -> None:
        detector, encoder = model.detector, model.encoder
        assert isinstance(detector, PinnedDetector) and isinstance(encoder, CropEncoder)
        assert detector.scale is not None
        assert model.perception.crops is not None
        self.choose_regions = model.perception.crops
        detr, siglip = map(_model_folder, (detector.checkpoint, encoder.source))
        size = dict(zip(("longest_edge", "shortest_edge"), detector.scale, strict=True))
        processor = transformers.AutoImageProcessor.from_pretrained
        pipeline: Any = partial(transformers.pipeline, device="cpu")
        self.detect = pipeline("object-detection", detr, image_processor=processor(detr, size=size))
        tower = transformers.SiglipVisionModel.from_pretrained(siglip)
        self.embed = pipeline("image-feature-extraction", tower, image_processor=processor(siglip))

    def __call__(self, file: Path, regions: np.ndarray) -> None:
        image = Image.open(file).convert("RGB")
        self.detect(image)
        if crops := [image.crop(region) for region in regions.tolist()]:
            self.embed(crops, batch_size=len(crops), pool=True, return_tensors=True)


def compare_speed(exports: Mapping[str, Path], files: Sequence[Path]) -> dict[str, float]:
    """Return the mean seconds from a photograph's file to its interactions, and their ratios."""
    ways = {name: HOIInferencer(folder, "cpu") for name, folder in exports.items()}
    ways["pytorch"] = HOIInferencer("default", "cpu")
    ways["pytorch_float32"] = HOIInferencer("default", "cpu", "float32")
    pipelines = Pipelines(load_checkpoint("default", "cpu"))
    seconds: dict[str, list[float]] = {name: [] for name in (*ways, "transformers")}
    crops, gaps = [], []
    for file in (files[0], *files):  # The first turn loads the weights.
        found = {}
        for name, inferencer in ways.items():
            taken, (result,) = _timed(partial(inferencer, file, threshold=0))
            seconds[name].append(taken)
            found[name] = result.prediction
        own = found["pytorch_float32"]
        instances = Instances(own.boxes, own.labels, own.box_scores)
        regions = pipelines.choose_regions(instances, read_image(file).shape[:2])[0].boxes
        seconds["transformers"].append(_timed(partial(pipelines, file, regions))[0])
        crops.append(len(regions))
        gaps.append(score_gap(own, found["float32"]))
    mean = {name: float(np.mean(own[1:])) for name, own in seconds.items()}
    return {
        "timed_photographs": len(files),
        "crops_per_photograph": float(np.mean(crops[1:])),
        **{f"{name}/seconds": value for name, value in mean.items()},
        **{
            f"{name}/times_as_fast_as_transformers": mean["transformers"] / mean[name]
            for name in ways
        },
        "float32/gap": max(gaps),
    }


def _model_folder(source: str) -> str:
    """Fetch what `transformers` reads, which is more than we do."""
    names = "config.json", "preprocessor_config.json", "model.safetensors"
    files = [model_file(source, name) for name in names]
    return str(files[0].parent)


def _timed(step: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result
