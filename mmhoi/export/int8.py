"""Making an export's costly parts int8: the detector's backbone, and the encoder of crops."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mmhoi.deploy.manifest import graph_path, write_manifest
from mmhoi.deploy.model import ExportedModel
from mmhoi.deploy.parts import ExportedCrops, resized_for
from mmhoi.export.int8_linear import quantize_linear_layers
from mmhoi.perception.regions import crop_pixels

BACKBONE = "/backbone/"  # In the names of its nodes.


def quantize(folder: Path, pictures: Sequence[np.ndarray]) -> None:
    """Rewrite a float32 export, calibrated on some BGR pictures."""
    model = ExportedModel(folder, "cpu")  # Its detector loads late, and so in int8.
    manifest = model.manifest
    inputs = ({"picture": resized_for(manifest.detector, picture)} for picture in pictures)
    _quantize_backbone(graph_path(folder, "detector"), inputs)
    if isinstance(model.encoder, ExportedCrops):
        crops = ({"crops": _first_crop(model, model.encoder, picture)} for picture in pictures)
        quantize_linear_layers(graph_path(folder, "encoder"), crops)
    manifest.precision = "int8"
    manifest.detector.name += " int8"
    write_manifest(manifest, folder)


class _Reader(CalibrationDataReader):
    def __init__(self, inputs: Iterable[dict[str, np.ndarray]]) -> None:
        self.inputs: Iterator[dict[str, np.ndarray]] = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def _quantize_backbone(path: Path, inputs: Iterable[dict[str, np.ndarray]]) -> None:
    nodes = [node.name for node in onnx.load(path).graph.node if BACKBONE in node.name]
    # It advises the root logger of a step that would fold what tracing has folded already.
    with mock.patch.object(logging, "warning"):
        quantize_static(
            path,
            path,
            _Reader(inputs),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,  # x86 processors without VNNI add two products in 16 bits.
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},  # The mean of the pictures' extremes.
        )


def _first_crop(model: ExportedModel, encoder: ExportedCrops, picture: np.ndarray) -> np.ndarray:
    """Return the crop that the model would look at first, or else the whole picture."""
    (found,) = model.perception.detect([picture])
    regions = encoder.choose(model.perception.select(found.instances), picture.shape[:2]).boxes
    whole = [[0, 0, *picture.shape[1::-1]]]
    return crop_pixels(picture, np.vstack([regions, whole])[:1], encoder.settings.side)
