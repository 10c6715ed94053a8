"""Changing an ONNX graph, and reading the values that pass through it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from mmhoi.inference.onnx_graph import Graph


class Edit:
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


def channel_statistics(
    path: Path,
    names: Sequence[str],
    operators: Sequence[str],
    axes: Sequence[int],
    inputs: Iterable[Mapping[str, np.ndarray]],
) -> dict[str, np.ndarray]:
    """Return (operators, inputs, channels) for each named value, reduced over the other axes."""
    probe, edit, scratch = onnx.load(path), Edit(), path.with_stem("probe")
    edit.nodes += probe.graph.node
    for name in names:
        for operator in operators:
            end = edit.add(operator, name, np.array(axes), name=f"{name}/{operator}", keepdims=0)
            probe.graph.output.append(helper.make_empty_tensor_value_info(end))
    edit.apply_to(probe.graph)
    onnx.save(probe, scratch)
    seen = list(map(Graph(scratch), inputs))
    return {
        name: np.array([[one[f"{name}/{operator}"] for one in seen] for operator in operators])
        for name in names
    }
