"""Making an export's costly parts int8: the detector's backbone, and the encoder of crops."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mmhoi.export.editing import Edit, channel_statistics
from mmhoi.export.int8_linear import LARGEST_WEIGHT, TINY, quantize_linear_layers
from mmhoi.inference.manifest import graph_path, read_manifest, write_manifest
from mmhoi.inference.onnx_backend import OnnxBackend, resized_for
from mmhoi.perception import Perception
from mmhoi.perception.crops import crop_pixels
from mmhoi.perception.int8.resnet import STAGES

BACKBONE = "/backbone/"  # In the names of its nodes.


def quantize(folder: Path, images: Sequence[np.ndarray]) -> None:
    """Rewrite a float32 export, calibrated on some BGR images."""
    manifest = read_manifest(folder)
    inputs = [{"picture": resized_for(manifest.detector, image)} for image in images]
    _quantize_backbone(graph_path(folder, "detector"), inputs)
    if manifest.crops:
        write_manifest(manifest, folder)
        model = OnnxBackend(folder, "cpu")
        side = manifest.crops.side
        crops = ({"crops": _first_crop(model.perception, image, side)} for image in images)
        quantize_linear_layers(graph_path(folder, "encoder"), crops)
    manifest.precision = "int8"
    manifest.detector.name += " int8"
    write_manifest(manifest, folder)


class _Reader(CalibrationDataReader):
    def __init__(self, inputs: Iterable[dict[str, np.ndarray]]) -> None:
        self.inputs: Iterator[dict[str, np.ndarray]] = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def _round_weights(
    path: Path, nodes: Sequence[str], inputs: Sequence[dict[str, np.ndarray]]
) -> None:
    """Round the convolutions as int8 will, and take each channel's mean error off its bias.

    What follows a ReLU is never negative, so the errors of the weights would add up to a shift.
    """
    model = onnx.load(path)
    constants = {one.name: one for one in model.graph.initializer}
    layers = [
        node
        for node in model.graph.node
        if node.name in nodes
        and node.op_type == "Conv"
        and len(node.input) == 3
        and set(node.input[1:]) <= set(constants)
    ]
    names = list(dict.fromkeys(layer.input[0] for layer in layers))
    means = channel_statistics(path, names, ["ReduceMean"], (0, 2, 3), inputs)
    edit = Edit()
    for layer in layers:
        weight, bias = (numpy_helper.to_array(constants[name]) for name in layer.input[1:])
        mean = means[layer.input[0]].mean(axis=(0, 1))
        if len(mean) != weight.shape[1]:  # Grouped.
            continue
        steps = np.abs(weight).max(axis=(1, 2, 3), keepdims=True).clip(TINY**4) / LARGEST_WEIGHT
        rounded = np.rint(weight / steps) * steps
        mended = bias - (rounded - weight).sum(axis=(2, 3)) @ mean
        # Equal biases of several layers may be one constant, so each layer gets its own.
        layer.input[1:] = [edit.constant(rounded), edit.constant(mended)]
    edit.nodes += model.graph.node
    edit.apply_to(model.graph)  # It drops the old constants.
    onnx.save(model, path)


def _quantize_backbone(path: Path, inputs: Sequence[dict[str, np.ndarray]]) -> None:
    backbone = [node for node in onnx.load(path).graph.node if BACKBONE in node.name]
    # Rounding moves boxes the most in the first convolution, and then in a ResNet's first stage.
    convolutions = [row for row, node in enumerate(backbone) if node.op_type == "Conv"]
    first = next((row for row in convolutions if STAGES[0] in backbone[row].name), convolutions[1])
    nodes = [node.name for node in backbone[first:]]
    _round_weights(path, nodes, inputs)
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
            extra_options={"CalibMovingAverage": True},  # The mean of the images' extremes.
        )


def _first_crop(perception: Perception, image: np.ndarray, side: int) -> np.ndarray:
    """Return the crop that the model would look at first, or else the whole image."""
    assert perception.crops is not None
    (found,) = perception.detect([image])
    regions = perception.crops(perception.select(found.instances), image.shape[:2])[0].boxes
    whole = [[0, 0, *image.shape[1::-1]]]
    return crop_pixels(image, np.vstack([regions, whole])[:1], side)
