"""Writing an ONNX graph node by node, in float64."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

# Old enough for onnxruntime, which refuses the newest that onnx can write.
OPSET = 20
_IR_VERSION = 9


class OnnxWriter:
    """Tensors are known by name, and have one line for each row of the batch."""

    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)]
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        self._graph = self._model.graph
        self._graph.name = "emlopt"

    def input(self, width: int) -> str:
        name = f"input_{len(self._graph.input)}"
        self._graph.input.append(_matrix(name, width))
        return name

    def constant(self, values: ArrayLike, dtype: type[np.generic] = np.float64) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype=dtype), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """An attribute that is an array holds integers, or else bytes as objects."""
        name = f"{operator}_{len(self._graph.node)}"
        lists = {key: attributes.pop(key) for key in list(attributes) if isinstance(attributes[key], np.ndarray)}
        self._graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        # onnx's own helper checks the type of every entry, which takes longer than all the rest.
        for key, values in lists.items():
            kind, field = ("STRINGS", "strings") if values.dtype == object else ("INTS", "ints")
            getattr(self._graph.node[-1].attribute.add(name=key, type=kind), field).extend(values.tolist())
        return name

    def dense(self, tensor: str, weight: ArrayLike, bias: ArrayLike) -> str:
        """`tensor @ weight + bias`."""
        return self.node("Gemm", tensor, self.constant(weight), self.constant(bias))

    def finish(self, output: str) -> onnx.ModelProto:
        self._graph.output.append(_matrix(output, None))
        return self._model


def _matrix(name: str, width: int | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["batch", width])
