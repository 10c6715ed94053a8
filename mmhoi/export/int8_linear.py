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
from onnx import NodeProto, helper, numpy_helper

from mmhoi.deploy.graph import Graph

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
    ranges = _channel_ranges(model, list(readers), path.with_stem("probe"), inputs)
    edit = _Edit()
    for node in model.graph.node:
        layers = readers.get(node.input[0], []) if node.input else []
        if node not in layers:
            edit.nodes.append(node)
        elif node == layers[0]:
            matrices = [numpy_helper.to_array(weights[one.input[1]]) for one in layers]
            _quantize(edit, layers, matrices, *ranges[node.input[0]])
    edit.apply_to(model.graph)
    onnx.save(model, path)


class _Edit:
    """A graph's new nodes and constants. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: np.ndarray | np.generic) -> str:
        name = f"int8/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(
        self, operator: str, *inputs: str | np.ndarray | np.generic, name: str = "", **settings: int
    ) -> str:
        name = name or f"int8/{operator}_{len(self.nodes)}"
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **settings))  # type: ignore[arg-type]
        return name

    def apply_to(self, graph: onnx.GraphProto) -> None:
        used = {name for node in self.nodes for name in node.input}
        kept = [one for one in graph.initializer if one.name in used]
        graph.CopyFrom(
            helper.make_graph(
                self.nodes, graph.name, graph.input, graph.output, kept + self.constants
            )
        )


def _channel_ranges(
    model: onnx.ModelProto,
    names: Sequence[str],
    scratch: Path,
    inputs: Iterable[Mapping[str, np.ndarray]],
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the least and the greatest value of each channel of some (B, L, C) values."""
    probe, edit = onnx.ModelProto(), _Edit()
    probe.CopyFrom(model)
    edit.nodes += probe.graph.node
    for name in names:
        for operator in ("ReduceMin", "ReduceMax"):
            end = edit.add(operator, name, np.array([0, 1]), name=f"{name}/{operator}", keepdims=0)
            probe.graph.output.append(helper.make_empty_tensor_value_info(end))
    edit.apply_to(probe.graph)
    onnx.save(probe, scratch)
    seen = list(map(Graph(scratch), inputs))
    return {
        name: (
            np.min([one[f"{name}/ReduceMin"] for one in seen], axis=0),
            np.max([one[f"{name}/ReduceMax"] for one in seen], axis=0),
        )
        for name in names
    }


def _quantize(
    edit: _Edit,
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
