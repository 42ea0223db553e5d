"""Each ONNX operator against onnxruntime."""

import numpy as np
import pytest
from onnx_graphs import run, single

from emlopt.graph.evaluate import evaluate
from emlopt.graph.reader import read_onnx

normal = np.random.default_rng(0).normal
CUBE, ML = {"shape": (2, 3, 4)}, {"domain": "ai.onnx.ml"}
BATCH_NORM = [normal(size=3), normal(size=3), normal(size=3), normal(size=3) ** 2]
CASES = {
    "Add broadcasts": single("Add", "x", normal(size=(3, 1))),
    "Sub from a constant": single("Sub", normal(size=4), "x"),
    "Mul": single("Mul", normal(size=(2, 4)), "x"),
    "Div": single("Div", "x", normal(size=4)),
    "Neg": single("Neg", "x"),
    "Sum": single("Sum", "x", "x", normal(size=4)),
    "Mean": single("Mean", "x", normal(size=(1, 4))),
    "MatMul": single("MatMul", "x", normal(size=(4, 5)), **CUBE),
    "MatMul from the left": single("MatMul", normal(size=(2, 5, 3)), "x", **CUBE),
    "MatMul by a vector": single("MatMul", "x", normal(size=4), **CUBE),
    "Gemm": single("Gemm", "x", normal(size=(3, 4)), normal(size=3), transB=1, alpha=0.5, beta=-2.0),
    "Gemm with no bias": single("Gemm", "x", normal(size=(1, 2)), transA=1),
    "ReduceSum": single("ReduceSum", "x", [0, -1], keepdims=0, **CUBE),
    "ReduceSum of nothing": single("ReduceSum", "x", noop_with_empty_axes=1, **CUBE),
    "ReduceMean in opset 13": single("ReduceMean", "x", axes=[1], opset=13, **CUBE),
    "BatchNormalization": single("BatchNormalization", "x", *BATCH_NORM, epsilon=0.01, **CUBE),
    "Scaler": single("Scaler", "x", offset=normal(size=4), scale=normal(size=4), **ML),
    "LinearRegressor": single(
        "LinearRegressor", "x", coefficients=normal(size=8), intercepts=[1.0, 2.0], targets=2, **ML
    ),
    "Relu": single("Relu", "x", **CUBE),
    "Dropout": single("Dropout", "x", 0.5),
    "Reshape": single("Reshape", "x", [0, -1], **CUBE),
    "Flatten": single("Flatten", "x", axis=2, **CUBE),
    "Squeeze": single("Squeeze", "x", [0]),
    "Unsqueeze": single("Unsqueeze", "x", [-1, 0]),
    "Transpose": single("Transpose", "x", perm=[2, 0, 1], **CUBE),
    "Slice backwards": single("Slice", "x", [-1, 1], [-99, 99], [2, 1], [-2, 1], **CUBE),
    "Gather": single("Gather", "x", [[2, -1], [0, 0]], axis=1, **CUBE),
    "ArrayFeatureExtractor": single("ArrayFeatureExtractor", "x", [3, 0], **ML),
    "Expand": single("Expand", "x", [2, 3, 1]),
    "Tile": single("Tile", "x", [2, 3]),
    "Split": single("Split", "x", [1, 3], axis=2, results=2, **CUBE),
    "Pad": single("Pad", "x", [0, 1, -1, 0, 0, 2], 0.5, **CUBE),
    "Pad by reflection": single("Pad", "x", [0, 1, 2, 0, 0, 2], mode="reflect", **CUBE),
    "Concat": single("Concat", "x", normal(size=(2, 1, 4)), "x", axis=1, **CUBE),
}


@pytest.mark.parametrize("name", CASES)
def test_the_graph_computes_what_onnxruntime_does(name):
    graph = read_onnx(CASES[name], name).graph
    points = np.random.default_rng(1).normal(size=(20, graph.input_size)).astype("f4").astype(float) * 2
    np.testing.assert_allclose(evaluate(graph, points), run(CASES[name], points), rtol=1e-4, atol=2e-5)
