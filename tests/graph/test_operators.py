"""Each ONNX operator against onnxruntime."""

import numpy as np
import pytest
from onnx_graphs import classifier, run, single, tree_classifier, tree_ensemble, tree_regressor, written
from scipy.special import expit, softmax

from emlopt.graph.evaluate import evaluate
from emlopt.graph.nodes import Product, Relu, Smooth, Trees
from emlopt.graph.onnx.reader import read_onnx

normal = np.random.default_rng(0).normal
CUBE, ML = {"shape": (2, 3, 4)}, {"domain": "ai.onnx.ml"}
BATCH_NORM = [normal(size=3), normal(size=3), normal(size=3), normal(size=3) ** 2]
IMAGE, WINDOW = {"shape": (1, 4, 5, 7)}, {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1]}
TRANSFORMS = ("NONE", "LOGISTIC", "SOFTMAX")


def linear_classifier(count, transform):
    weights = {"coefficients": normal(size=4 * count), "intercepts": normal(size=count)}
    return classifier("LinearClassifier", classlabels_ints=range(count), post_transform=transform, **weights)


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
    "LeakyRelu": single("LeakyRelu", "x", alpha=0.3),
    "PRelu": single("PRelu", "x", normal(size=(3, 1)), **CUBE),
    "Abs": single("Abs", "x"),
    "Clip": single("Clip", "x", -0.5, 1.0),
    "Clip from above": single("Clip", "x", "", 1.0),
    "Clip far away": single("Clip", "x", -1e30, 1e30),
    "Clip with crossed bounds": single("Clip", "x", 2.0, 1.0),
    "Clip in opset 10": single("Clip", "x", min=0.0, opset=10),
    "HardSigmoid": single("HardSigmoid", "x", beta=0.3),
    "HardSwish": single("HardSwish", "x"),
    "Max": written("n = Neg(x) t = Transpose(x) y = Max(x, c, n, t)", c=normal(size=4)),
    "Min": single("Min", normal(size=(2, 1)), "x"),
    "ReduceMax": single("ReduceMax", "x", [1], **CUBE),
    "ReduceMin of all": single("ReduceMin", "x", keepdims=0, **CUBE),
    "Relu after padding": written("p = Pad(x, pads, fill) y = Relu(p)", pads=[0, 1, 0, 2], fill=0.5),
    "Elu": single("Elu", "x", alpha=0.7),
    "Selu": single("Selu", "x"),
    "Celu": single("Celu", "x", alpha=2.0),
    "Gelu": single("Gelu", "x"),
    "Gelu by tanh": single("Gelu", "x", approximate="tanh"),
    **{name: single(name, "x") for name in ("Sigmoid", "Tanh", "Softplus", "Exp")},
    **{
        f"{name} on axis {axis} in opset {opset}": single(name, "x", axis=axis, opset=opset, **CUBE)
        for name in ("Softmax", "LogSoftmax")
        for axis, opset in ((0, 13), (1, 13), (-1, 13), (1, 11))
    },
    **{f"Pow {power}": single("Pow", "x", float(power)) for power in (0, 1, 2, 3, 6)},
    "ReduceProd": single("ReduceProd", "x", [1], **CUBE),
    "Div by a constant in disguise": written("z = Sub(x, x) d = Add(z, c) y = Div(x, d)", c=3.0),
    "Conv 1-D": single("Conv", "x", normal(size=(2, 3, 2)), normal(size=2), strides=[2], pads=[1, 2], **CUBE),
    "Conv in groups": single("Conv", "x", normal(size=(6, 2, 2, 3)), group=2, dilations=[2, 1], **IMAGE),
    **{
        f"{name} {mode}": single(name, "x", *weights, kernel_shape=[2, 3], strides=[2, 2], auto_pad=mode, **IMAGE)
        for name, weights in {"Conv": [normal(size=(2, 4, 2, 3))], "MaxPool": [], "AveragePool": []}.items()
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    "MaxPool": single("MaxPool", "x", **WINDOW, ceil_mode=1, **IMAGE),
    "MaxPool dilated": single("MaxPool", "x", **WINDOW, dilations=[2, 2], **IMAGE),
    "AveragePool": single("AveragePool", "x", **WINDOW, ceil_mode=1, **IMAGE),
    "AveragePool with padding": single("AveragePool", "x", **WINDOW, ceil_mode=1, count_include_pad=1, **IMAGE),
    "AveragePool dilated": single("AveragePool", "x", **WINDOW, dilations=[2, 1], **IMAGE),
    "GlobalMaxPool": single("GlobalMaxPool", "x", **IMAGE),
    "GlobalAveragePool": single("GlobalAveragePool", "x", **CUBE),
    **{
        f"LinearClassifier of {count} {transform}": linear_classifier(count, transform)
        for count in (2, 3)
        for transform in TRANSFORMS
    },
    "Normalizer of sigmoids": written('s = Sigmoid(x) y = ai.onnx.ml.Normalizer <norm = "L1"> (s)'),
    "Normalizer of a softmax": written('s = Softmax(x) y = ai.onnx.ml.Normalizer <norm = "L1"> (s)'),
    "OneHotEncoder": single("OneHotEncoder", "x", cats_int64s=[-1, 0, 2], **ML),
    "Imputer of zeros": single("Imputer", "x", imputed_value_floats=[7.0], replaced_value_float=0.0, **ML),
}
# These also take missing values.
COMPARING = {
    **{
        f"{name}({arguments})": written(f"b = {name}({arguments}) y = Cast <to = 1> (b)", c=[0.0, 0.5, -0.5, 1.0])
        for name in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
        for arguments in ("x, c", "c, x")
    },
    **{
        name: written(
            f"t = Transpose(x) a = Less(x, c) n = Not(a) b = Less(c, t) d = {name}(n, b) y = Where(d, c, e)",
            c=0.5,
            e=2.0,
        )
        for name in ("And", "Or", "Xor")
    },
    "Greater of two values": written("t = Transpose(x) b = Greater(x, t) y = Cast <to = 1> (b)"),
    "Where": written("b = Greater(x, c) y = Where(b, x, c)", c=0.5),
    "Imputer": single("Imputer", "x", imputed_value_floats=[1.0, 2, 3, 4], replaced_value_float=np.nan, **ML),
    **{mode: tree_regressor(f"BRANCH_{mode}") for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")},
    **{
        f"averaged trees {transform}": tree_regressor(
            outputs=3, aggregate_function="AVERAGE", base_values=[1.0, 2.0, 0.5], post_transform=transform
        )
        for transform in TRANSFORMS
    },
    **{
        f"trees of {count} classes under {ids} {transform} from {base}": tree_classifier(
            range(count), ids, post_transform=transform, base_values=base
        )
        for count, ids, transforms, bases in (
            (2, (0,), TRANSFORMS[:2], (None, [0.25])),
            (2, (0, 1), TRANSFORMS, (None,)),
            (3, (0, 1, 2), TRANSFORMS, (None, [0.25, 1.0, -1.0])),
        )
        for transform in transforms
        for base in bases
    },
    "a binary forest": tree_classifier([0, 1], (0,), signed=False),
    "binary boosting with positive leaves": tree_classifier([0, 1], (0,), signed=False, post_transform="LOGISTIC"),
    "TreeEnsemble": tree_ensemble([0, 1, 2]),
    "TreeEnsemble averaged": tree_ensemble([3, 4, 5], aggregate_function=0),
    "TreeEnsemble with large codes": tree_ensemble([6, 0, 6], [1, 31, np.nan, 1, 30, np.nan]),
    "TreeEnsemble with sets": tree_ensemble([6, 0, 6], [0, 2, -1, np.nan, 1, np.nan]),
}
CASES["Binarizer"] = single("Binarizer", "x", threshold=0.5, **ML)
GELU_CUBIC = "p = Pow(x, three) q = Mul(p, k) r = Add(x, q) s = Mul(r, root) t = Tanh(s) u = Add(t, one)"
NUMBERS = {"one": 1.0, "half": 0.5, "three": 3.0, "twenty": 20.0, "root": (2 / np.pi) ** 0.5, "root2": 2**0.5}
# A graph on four inputs, and how many neurons it needs.
LEAN = {
    "silu": (written("s = Sigmoid(x) y = Mul(s, x)"), 4),
    "a steeper silu": (written("a = Mul(x, three) s = Sigmoid(a) y = Mul(x, s)", **NUMBERS), 4),
    "a gate on another value": (written("a = Add(x, one) s = Sigmoid(a) y = Mul(x, s)", **NUMBERS), 8),
    "gelu": (written("a = Div(x, root2) e = Erf(a) g = Add(e, one) h = Mul(g, half) y = Mul(x, h)", **NUMBERS), 4),
    "gelu by tanh": (written(f"{GELU_CUBIC} h = Mul(x, half) y = Mul(h, u)", k=0.044715, **NUMBERS), 4),
    "another cubic": (written(f"{GELU_CUBIC} y = Mul(x, u)", k=0.05, **NUMBERS), 16),
    "guarded softplus": (written("s = Softplus(x) b = Greater(x, twenty) y = Where(b, x, s)", **NUMBERS), 4),
    "softplus cut early": (written("s = Softplus(x) b = Greater(x, one) y = Where(b, x, s)", **NUMBERS), 12),
    "square": (written("y = Mul(x, x)"), 4),
    "maximum": (single("ReduceMax", "x"), 3),
    "maximum of ReLUs": (written("r = Relu(x) y = ReduceMax(r)"), 4),
    "ReLU6": (single("Clip", "x", 0.0, 6.0), 8),
    "overlapping windows": (single("MaxPool", "x", kernel_shape=[3], pads=[1, 1], shape=(1, 1, 4)), 5),
}


def assert_agrees(model, missing=()):
    """At random points, and at points that lie on the thresholds or one float32 beside them."""
    graph, rng = read_onnx(model, "The model", missing).graph, np.random.default_rng(1)
    grid = rng.integers(-2, 3, (60, graph.input_size)).astype("f4") / 2
    beside = np.nextafter(grid, rng.choice([-9, 9], grid.shape).astype("f4"))
    points = np.vstack([2 * rng.normal(size=(20, graph.input_size)).astype("f4"), grid, beside]).astype(float)
    computed = evaluate(graph, points)
    points[:, missing] = np.nan
    np.testing.assert_allclose(computed, run(model, points), rtol=1e-4, atol=2e-5)
    return graph


@pytest.mark.parametrize("name", CASES | COMPARING)
def test_the_graph_computes_what_onnxruntime_does(name):
    assert_agrees((CASES | COMPARING)[name])


@pytest.mark.parametrize("name", COMPARING)
def test_a_missing_value_goes_where_onnxruntime_sends_it(name):
    assert_agrees(COMPARING[name], missing=[0])
    assert_agrees(COMPARING[name], missing=[1, 2])


@pytest.mark.parametrize("name", LEAN)
def test_a_function_costs_no_more_neurons_than_it_must(name):
    model, neurons = LEAN[name]
    nodes = assert_agrees(model).nodes
    assert sum(node.size for node in nodes if isinstance(node, Relu | Smooth | Product | Trees)) == neurons


@pytest.mark.parametrize(("code", "transform"), [(1, lambda scores: softmax(scores, axis=1)), (2, expit)])
def test_the_transforms_of_the_newer_tree_operator_are_numbered_as_in_the_standard(code, transform):
    points = np.random.default_rng(1).normal(size=(20, 4))
    graph = read_onnx(tree_ensemble([0, 1, 2], post_transform=code), "The model").graph
    np.testing.assert_allclose(evaluate(graph, points), transform(run(tree_ensemble([0, 1, 2]), points)), atol=1e-6)
