"""Assemble one ONNX graph from hand-written nodes and converted networks."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

OPSET = 17
INPUT = "features"

#: The name of a value in the graph, or a constant. Floats become float32.
Operand = str | float | NDArray[Any]


class Graph:
    def __init__(self, width: int) -> None:
        self._width = width
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, outputs: int, *operands: Operand, **attributes: Any) -> list[str]:
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        names = [self._name(kind) for _ in range(outputs)]
        self._nodes.append(helper.make_node(kind, inputs, names, name=names[0], **attributes))
        return names

    def affine(self, rows: str, weights: ArrayLike, bias: ArrayLike) -> str:
        return self.op("Gemm", rows, np.asarray(weights, np.float32), np.asarray(bias, np.float32))

    def inline(self, model: onnx.ModelProto, source: str) -> str:
        """Feed `source` to a converted network with one input and one output."""
        # Its nodes are added afresh because tf2onnx's names differ from run to run.
        graph = model.graph
        values: dict[str, Operand] = {graph.input[0].name: source}
        values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for node in graph.node:
            attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
            operands = [values[name] for name in node.input]
            values[node.output[0]] = self.op(node.op_type, *operands, **attributes)
        return str(values[graph.output[0].name])

    def finish(self, outputs: dict[str, tuple[str, int | None]]) -> bytes:
        """`outputs` gives each output's value and width. A width of None drops the last axis."""
        declared = []
        for name, (value, width) in outputs.items():
            if width is None:
                value = self.op("Squeeze", value, np.array([1]))
            self._rename(value, name)
            declared.append(_tensor(name, width))
        inputs = [_tensor(INPUT, self._width)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "flowsieve", inputs, declared, self._constants),
            ir_version=9,
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)],
        )
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

    def _rename(self, value: str, name: str) -> None:
        # An Identity node would copy the whole output on every run.
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if one == value else one for one in names]

    def _name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def _constant(self, value: float | NDArray[Any]) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        self._constants.append(numpy_helper.from_array(array, self._name("constant")))
        return self._constants[-1].name


def _tensor(name: str, width: int | None) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["flows"] if width is None else ["flows", width]
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
