"""Small ONNX graphs, and onnxruntime as their oracle."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def graph_of(nodes, shape=(1, 4), constants=None, opset=20, ml_opset=3, outputs=("y",), kind=TensorProto.FLOAT):
    """A model from `x` to `outputs`. Float constants become float32."""
    arrays = {name: np.asarray(value) for name, value in (constants or {}).items()}
    stored = [numpy_helper.from_array(a.astype("f4") if a.dtype == "f8" else a, name) for name, a in arrays.items()]
    ends = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
    graph = helper.make_graph(nodes, "test", [helper.make_tensor_value_info("x", kind, shape)], ends, stored)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", ml_opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def single(operator, *arguments, shape=(1, 4), opset=20, results=1, **attributes):
    """One operator. An argument is "x", "" for one that is left out, or a constant."""
    names = [a if isinstance(a, str) else f"c{i}" for i, a in enumerate(arguments)]
    constants = {name: a for name, a in zip(names, arguments, strict=True) if not isinstance(a, str)}
    outputs = [f"y{i}" for i in range(results)]
    return graph_of([helper.make_node(operator, names, outputs, **attributes)], shape, constants, opset, 3, outputs)


def run(model, points):
    """onnxruntime's outputs, flat, one point at a time."""
    session = onnxruntime.InferenceSession(model if isinstance(model, str) else model.SerializeToString())
    (first,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in first.shape]
    kind = "f8" if "double" in first.type else "f4"
    lines = (session.run(None, {first.name: np.reshape(point, shape).astype(kind)}) for point in points)
    return np.array([np.concatenate([np.ravel(part) for part in line]) for line in lines])


def small_network():
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("Gemm", ["x", "w1", "b1"], ["a"], transB=1),
        helper.make_node("Relu", ["a"], ["h"]),
        helper.make_node("Reshape", ["h", "shape"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w2"], ["y"]),
    ]
    weights = {"w1": rng.normal(size=(6, 4)), "b1": rng.normal(size=6), "w2": rng.normal(size=(6, 1))}
    return graph_of(nodes, constants={**weights, "shape": [-1, 6]})
