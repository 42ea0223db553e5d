"""Small ONNX graphs, and onnxruntime as their oracle."""

import numpy as np
import onnx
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


def single(operator, *arguments, shape=(1, 4), opset=20, ml_opset=3, results=1, **attributes):
    """One operator. An argument is "x", "" for one that is left out, or a constant."""
    names = [a if isinstance(a, str) else f"c{i}" for i, a in enumerate(arguments)]
    constants = {name: a for name, a in zip(names, arguments, strict=True) if not isinstance(a, str)}
    outputs = [f"y{i}" for i in range(results)]
    nodes = [helper.make_node(operator, names, outputs, **attributes)]
    return graph_of(nodes, shape, constants, opset, ml_opset, outputs)


def written(text, shape=(1, 4), opset=20, **constants):
    """From `x` to `y`, in ONNX's own text format."""
    return graph_of(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node, shape, constants, opset)


def classifier(operator, **attributes):
    node = helper.make_node(operator, ["x"], ["label", "y"], domain="ai.onnx.ml", **attributes)
    model = graph_of([node], outputs=("label", "y"))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    return model


def two_trees(mode="BRANCH_LEQ", prefix="target", ids=(0,), signed=True):
    """The attributes of two trees of depth 2 on four features, whose leaves have a weight for each of `ids`."""
    rng = np.random.default_rng(0)
    leaves = [(tree, leaf, target) for tree in (0, 1) for leaf in (3, 4, 5, 6) for target in ids]
    return {
        "nodes_treeids": [0] * 7 + [1] * 7,
        "nodes_nodeids": [*range(7)] * 2,
        "nodes_modes": ([mode] * 3 + ["LEAF"] * 4) * 2,
        "nodes_featureids": [0, 1, 2, 0, 0, 0, 0, 1, 3, 0, 0, 0, 0, 0],
        "nodes_values": [0.0, 0.5, -0.5, 0, 0, 0, 0, 0.5, 0.0, -0.5, 0, 0, 0, 0],
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 2,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 2,
        "nodes_missing_value_tracks_true": [1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        **dict(
            zip((f"{prefix}_{key}" for key in ("treeids", "nodeids", "ids")), zip(*leaves, strict=True), strict=True)
        ),
        f"{prefix}_weights": rng.uniform(-0.5 if signed else 0, 0.5, len(leaves)).tolist(),
    }


def tree_regressor(mode="BRANCH_LEQ", outputs=1, **attributes):
    attributes = two_trees(mode, ids=range(outputs)) | attributes
    return single("TreeEnsembleRegressor", "x", domain="ai.onnx.ml", n_targets=outputs, **attributes)


def tree_classifier(classes, ids, signed=True, **attributes):
    trees = two_trees(prefix="class", ids=ids, signed=signed)
    return classifier("TreeEnsembleClassifier", classlabels_int64s=classes, **trees, **attributes)


def tree_ensemble(modes, members=(), **changes):
    """Two trees in the newer operator, with these modes at their three splits."""
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_modes": numpy_helper.from_array(np.array(modes, "u1")),
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": numpy_helper.from_array(np.array([0, 0.5, -0.5], "f4")),
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "nodes_missing_value_tracks_true": [1, 0, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": numpy_helper.from_array(np.array([1, -2, 0.5, 0.25, -1.5], "f4")),
        "membership_values": numpy_helper.from_array(np.array(members, "f4")) if members else None,
    }
    return single("TreeEnsemble", "x", domain="ai.onnx.ml", ml_opset=5, **attributes | changes)


def run(model, points):
    """onnxruntime's outputs, flat and without a classifier's label, one point at a time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model if isinstance(model, str) else model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs() if "label" not in output.name]
    kinds = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(int64)": "i8"}
    inputs = [(i.name, [n if isinstance(n, int) else 1 for n in i.shape], kinds[i.type]) for i in session.get_inputs()]
    ends, lines = np.cumsum([np.prod(shape) for _, shape, _ in inputs])[:-1], []
    for point in points:
        parts = zip(inputs, np.split(np.asarray(point), ends), strict=True)
        results = session.run(names, {name: part.reshape(shape).astype(kind) for (name, shape, kind), part in parts})
        lines.append(np.concatenate([list(r[0].values()) if isinstance(r, list) else r.ravel() for r in results]))
    return np.array(lines)


def small_convolution():
    rng = np.random.default_rng(0)
    text = """
        a = Conv <pads = [1, 0, 1, 0], strides = [1, 1], group = 1, dilations = [1, 1]> (x, w, b)
        h = Relu(a)
        m = MaxPool <kernel_shape = [2, 1], strides = [2, 1], ceil_mode = 1> (h)
        y = AveragePool <kernel_shape = [2, 1], count_include_pad = 1> (m)
    """
    return written(text, (1, 1, 2, 2), w=rng.normal(size=(2, 1, 2, 2)), b=rng.normal(size=2))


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
