"""A transformer's linear layers in int8.

A few channels of a few tokens are a thousand times as large as the rest, so one step for a whole
tensor ruins it. Here calibration moves half of each channel's range into the weights
(SmoothQuant, Xiao et al., 2023), and each token then gets a step of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper

from mmhoi.export.editing import Edit, channel_statistics

LARGEST_WEIGHT = 64  # x86 processors without VNNI add two products in 16 bits.
TINY = 1e-5
LAYERS = "/layers."  # In the names of the nodes to change. The pooling head stays in float32.


def quantize_linear_layers(path: Path, inputs: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Rewrite a graph, calibrated on some of its inputs."""
    model = onnx.load(path)
    weights = {one.name: one for one in model.graph.initializer}
    readers: dict[str, list[NodeProto]] = defaultdict(list)  # Query, key and value share one input.
    for node in model.graph.node:
        if node.op_type == "MatMul" and LAYERS in node.name and node.input[1] in weights:
            readers[node.input[0]].append(node)
    ranges = channel_statistics(path, list(readers), ("ReduceMin", "ReduceMax"), (0, 1), inputs)
    edit = Edit()
    for node in model.graph.node:
        layers = readers.get(node.input[0], []) if node.input else []
        if node not in layers:
            edit.nodes.append(node)
        elif node == layers[0]:
            matrices = [numpy_helper.to_array(weights[one.input[1]]) for one in layers]
            lows, highs = ranges[node.input[0]]
            _quantize(edit, layers, matrices, lows.min(axis=0), highs.max(axis=0))
    edit.apply_to(model.graph)
    onnx.save(model, path)


def _quantize(
    edit: Edit,
    layers: Sequence[NodeProto],
    matrices: Sequence[np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Add what replaces the products of one input with some (C, D) matrices."""
    largest = np.abs(np.hstack(matrices)).max(axis=1)
    shares = np.sqrt(np.maximum(high, -low).clip(TINY) / largest.clip(TINY))  # (C,)
    # After a GELU little is negative, so most of the 255 steps go to the positive side.
    zero = np.uint8(np.clip(255 * np.median(-low / (high - low).clip(TINY)), 16, 128))
    smooth = edit.add("Mul", layers[0].input[0], 1 / shares)
    steps = [
        edit.add("Div", edit.add(operator, smooth, np.array([-1])), np.float32(room))
        for operator, room in (("ReduceMax", 255 - int(zero)), ("ReduceMin", -int(zero)))
    ]
    step = edit.add("Max", *steps, np.float32(TINY**2))  # (B, L, 1)
    whole = edit.add("QuantizeLinear", edit.add("Div", smooth, step), np.float32(1), zero)
    for layer, matrix in zip(layers, matrices, strict=True):
        matrix = matrix * shares[:, None]
        columns = np.abs(matrix).max(axis=0).clip(TINY**2) / np.float32(LARGEST_WEIGHT)
        rounded = np.rint(matrix / columns).astype(np.int8)
        # ONNX Runtime makes one integer product of these three nodes.
        product = edit.add(
            "MatMul",
            edit.add("DequantizeLinear", whole, np.float32(1), zero),
            edit.add("DequantizeLinear", rounded, columns, np.zeros_like(rounded[0]), axis=1),
        )
        edit.add("Mul", product, step, name=layer.output[0])
