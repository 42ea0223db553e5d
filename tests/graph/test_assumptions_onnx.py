"""What the reader assumes, against ONNX's schemas, its own test cases and onnxruntime."""

import importlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.backend.test.case import node as node_cases
from onnx_graphs import classifier, run, single, tree_classifier, tree_ensemble, tree_regressor, two_trees, written

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.graph.onnx import schemas
from emlopt.graph.onnx.operators import OPERATORS
from emlopt.graph.onnx.reader import read_onnx, unsupported_operators
from emlopt.importers.trained import load_model

normal = np.random.default_rng(0).normal
ML, LINE, SQUARE = {"domain": "ai.onnx.ml"}, {"shape": (1, 1, 7)}, {"shape": (1, 2, 2)}
STATISTICS = np.abs(normal(size=(4, 2)))


def parsed(text, functions="", opset=20):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "own": 1]>'
    return onnx.parser.parse_model(f"{header} g {text} {functions}")


def function(text, opset=20):
    return f'<domain: "own", opset_import: ["": {opset}, "own": 1]> {text} '


def points_for(graph):
    return np.random.default_rng(1).normal(scale=2, size=(12, graph.input_size)).astype("f4").astype(float)


def assert_imports_as(model, oracle=None, points=None):
    graph = load_model(model, 0).graph
    points = points_for(graph) if points is None else np.array(points, dtype=float)
    expected = oracle(points) if callable(oracle) else run(oracle or model, points)
    np.testing.assert_allclose(evaluate(graph, points), expected, rtol=1e-5, atol=1e-5)


AS_ONNXRUNTIME = {
    "a cut past the end of an axis": single("Pad", "x", [0, -5, 0, 3], 0.5),
    "statistics for each entry": single(
        "BatchNormalization", "x", *np.abs(normal(size=(4, 2, 2))), spatial=0, opset=7, **SQUARE
    ),
    "a Swish with no slope": single("Swish", "x", alpha=0.0, opset=24),
    "constants in float32": written("p = Mul(a, b) f = Floor(p) y = Add(x, f)", a=0.7, b=10.0),
    "a mean of whole numbers": written("m = ReduceMean(c) f = Cast <to = 1> (m) y = Add(x, f)", c=[1] * 49),
    "a quotient of large whole numbers": written(
        "q = Div(a, b) r = Mod(q, ten) f = Cast <to = 1> (r) y = Add(x, f)", a=-(2**62) - 7, b=2, ten=10
    ),
    "unsigned constants": written("d = Sub(a, b) f = Cast <to = 1> (d) y = Add(x, f)", a=np.uint8(7), b=np.uint8(2)),
    "a cast that saturates": written("e = Cast <to = 17> (c) f = Cast <to = 1> (e) y = Add(x, f)", c=1e4),
    "a cast like a whole input": parsed(
        "(int64[1, 2] x) => (float[1, 2] y) <float c={2.5}> { w = CastLike(c, x) s = Mul(x, w) y = Cast <to = 1> (s) }"
    ),
    "a sum of whole numbers stays whole": parsed(
        "(int64[1, 2] x) => (float[1, 2] y) { s = Add(x, x) n = Cast <to = 6> (s) y = Cast <to = 1> (n) }"
    ),
    "a constant that is a softmax": written("s = Softmax(c) l = Log(s) y = Add(x, l)", c=normal(size=4)),
}


@pytest.mark.parametrize("name", AS_ONNXRUNTIME)
def test_a_valid_model_imports(name):
    model = AS_ONNXRUNTIME[name]
    is_whole = model.graph.input[0].type.tensor_type.elem_type == TensorProto.INT64
    assert_imports_as(model, points=[[1, -3], [4, 0]] if is_whole else None)


ROUNDED_BEFORE_A_SPLIT = {
    "CastLike of an input": "<float c = {0.5}> { n = CastLike(x, c) b = Greater(n, c)",
    "CastLike of a threshold": "<double c = {0.1}> { n = Cast <to = 1> (x) t = CastLike(c, n) b = Greater(n, t)",
    "Scaler": "<float c = {0.5}> { n = ai.onnx.ml.Scaler <offset = [0.0], scale = [1.0]> (x) b = Greater(n, c)",
}


@pytest.mark.parametrize("name", ROUNDED_BEFORE_A_SPLIT)
def test_a_split_sees_each_rounding_to_float32(name):
    model = parsed(f"(double[1, 1] x) => (float[1, 1] y) {ROUNDED_BEFORE_A_SPLIT[name]} y = Cast <to = 1> (b) }}")
    assert_imports_as(model, points=[[0.5 + 1e-9], [0.5 + 1e-7], [0.1], [0.1 + 1e-8]])


def test_gemm_transposes_the_last_two_axes_and_skips_a_bias_times_zero():
    weight = normal(size=(3, 2))
    model = single("Gemm", "x", weight, [np.inf, np.nan], transA=1, beta=0.0, shape=(2, 3, 4), opset=29)
    assert_imports_as(model, lambda x: (x.reshape(-1, 2, 3, 4).swapaxes(2, 3) @ weight).reshape(len(x), -1))


def test_outputs_with_no_name_are_left_out():
    plain, padded = (single("BatchNormalization", "x", *STATISTICS, opset=9, **SQUARE) for _ in range(2))
    padded.graph.node[0].output.extend([""] * 4)
    assert_imports_as(padded, plain)


def test_an_old_broadcast_of_the_last_axes():
    assert_imports_as(single("Add", "x", [1.0, 2, 3, 4], broadcast=1, axis=1, opset=6), lambda x: x + np.arange(1, 5))


def test_a_dilated_convolution_with_automatic_padding():
    weight = normal(size=(1, 1, 2))
    automatic, stated = (
        single("Conv", "x", weight, dilations=[3], **padding, **LINE)
        for padding in ({"auto_pad": "SAME_UPPER"}, {"pads": [1, 2]})
    )
    assert_imports_as(automatic, stated)


def test_a_max_pool_that_only_skips_entries():
    model = single("MaxPool", "x", kernel_shape=[1], strides=[2], auto_pad="SAME_UPPER", shape=(1, 1, 6))
    assert_imports_as(model, lambda x: x[:, ::2])


def test_a_linear_classifier_needs_no_intercepts():
    settings = {"classlabels_ints": [0, 1, 2], "coefficients": normal(size=12)}
    oracle = classifier("LinearClassifier", intercepts=[0.0] * 3, **settings)
    assert_imports_as(classifier("LinearClassifier", **settings), oracle)


@pytest.mark.parametrize(
    "model",
    [
        single("OneHotEncoder", "x", cats_int64s=[-1, 0, 1], **ML),
        single("AveragePool", "x", kernel_shape=[3], strides=[3], ceil_mode=1, count_include_pad=1, **LINE),
    ],
    ids=["OneHotEncoder", "AveragePool"],
)
def test_the_versions_that_onnx_writes_by_default(model):
    newest = helper.make_model(model.graph)
    newest.opset_import.add(domain="ai.onnx.ml", version=3)
    assert_imports_as(newest, model)


LEAKY = function(
    "Leaky <slope: float = 0.25> (a, top) => (b) { t = LeakyRelu <alpha: float = @slope> (a) b = Clip(t, , top) }"
)
TWICE = function("Twice <inner> (a) => (b) { t = own.Leaky <slope: float = @inner> (a) b = own.Leaky(t) }")
ROW = "(float[1, 4] x) => (float[1, 4] y)"


def test_local_functions_are_written_out():
    text = f"{ROW} <float c = {{1.0}}> {{ t = own.Twice <inner = 0.5> (x) y = own.Leaky(t, c) }}"
    model = parsed(text, LEAKY + TWICE)
    before = model.SerializeToString()
    assert_imports_as(model, lambda x: np.where(x < 0, x / 32, np.minimum(x, 1)))
    assert model.SerializeToString() == before
    assert unsupported_operators(parsed(f"{ROW} {{ y = own.F(x) }}", function("F (a) => (b) { b = Sin(a) }"))) == [
        "Sin"
    ]


def with_sparse_weight(indices, dims=(4, 2), as_node=False):
    values = numpy_helper.from_array(np.array([2, -3], "f4"), "w")
    weight = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)
    model = written("y = MatMul(x, w)")
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=weight))
    else:
        model.graph.sparse_initializer.append(weight)
    return model


@pytest.mark.parametrize(("indices", "as_node"), [([1, 4], False), ([[0, 1], [2, 0]], False), ([1, 4], True)])
def test_sparse_tensors_are_made_dense(indices, as_node):
    assert_imports_as(with_sparse_weight(indices, as_node=as_node), lambda x: x[:, [2, 0]] * [-3, 2])


def test_a_sparse_tensor_in_external_data(tmp_path):
    model = with_sparse_weight([1, 4])
    values = model.graph.sparse_initializer[0].values
    (tmp_path / "w.data").write_bytes(values.raw_data)
    onnx.external_data_helper.set_external_data(values, "w.data")
    values.ClearField("raw_data")
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    assert_imports_as(tmp_path / "net.onnx", lambda x: x[:, [2, 0]] * [-3, 2])
    with pytest.raises(emlopt.EmloptError, match="external data that is not loaded"):
        load_model(model, 4)


def test_an_onnx_model_is_saved_with_its_own_types():
    trees = two_trees()
    trees["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(trees.pop("nodes_values"), "f4"))
    model = single("TreeEnsembleRegressor", "x", n_targets=1, **trees, **ML)
    assert_imports_as(model, emlopt.to_onnx(model, 4))


ONE_SCORE = {"coefficients": normal(size=4), "intercepts": [0.1]}
REFUSED = {
    "Relu.*opset 99": single("Relu", "x", opset=99),
    "Scaler.*opset 99": single("Scaler", "x", offset=[0.0], scale=[1.0], ml_opset=99, **ML),
    "Selu.*another form": single("Selu", "x", opset=5),
    "attribute 'alpha'": single("Relu", "x", alpha=0.1),
    "Greater.*axis=1": written("b = Greater <broadcast = 1, axis = 1> (x, c) y = Not(b)", (1, 2, 2), 6, c=[-9.0, 9]),
    "Pow.*axis=1": single("Pow", "x", [2.0, 2.0], broadcast=1, axis=1, opset=6, **SQUARE),
    "PRelu.*axis": single("PRelu", "x", [0.1, 0.5], opset=6, **SQUARE),
    "Dropout.*training mode": single("Dropout", "x", opset=6),
    "BatchNormalization.*training mode": single("BatchNormalization", "x", *STATISTICS, opset=6, **SQUARE),
    "Cast.*float8": written("e = Cast <to = 17> (x) y = Cast <to = 1> (e)"),
    "input 'x'.*float8": parsed("(float8e5m2[1, 4] x) => (float[1, 4] y) { y = Cast <to = 1> (x) }"),
    "Greater.*16 bits": parsed(
        "(float16[1, 1] x) => (bool[1, 1] y) <float c = {0.5}> { w = Cast <to = 1> (x) y = Greater(w, c) }"
    ),
    "CastLike.*int64": parsed(
        "(float[1, 1] x, int64[1, 1] n) => (float[1, 1] y) { w = CastLike(x, n) y = Cast <to = 1> (w) }"
    ),
    "ReduceMean.*whole numbers": parsed("(int64[1, 2] x) => (int64[1, 1] y) { y = ReduceMean(x) }"),
    "Add.*wraps around": parsed("(int8[1, 1] x) => (int8[1, 1] y) <int8 c = {1}> { y = Add(x, c) }"),
    "zeros=0": single("OneHotEncoder", "x", cats_int64s=[0, 1], zeros=0, **ML),
    "one score for two classes": classifier("LinearClassifier", classlabels_ints=[0, 1], **ONE_SCORE),
    "LinearRegressor.*single output": single("LinearRegressor", "x", post_transform="LOGISTIC", **ONE_SCORE, **ML),
    "TreeEnsembleRegressor.*single output": tree_regressor(post_transform="LOGISTIC"),
    "swaps SOFTMAX and LOGISTIC": tree_ensemble([0, 1, 2], post_transform=1),
    "several weights on one leaf": single("TreeEnsembleRegressor", "x", n_targets=1, **two_trees(ids=(0, 0)), **ML),
    "1 base values for 2 classes": tree_classifier([0, 1], (0, 1), base_values=[1.0]),
    "MaxPool.*explicit pads": single("MaxPool", "x", kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER", **LINE),
    "AveragePool.*explicit pads": single(
        "AveragePool", "x", kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER", **LINE
    ),
    "Conv.*explicit pads": single("Conv", "x", [[[1.0]]], strides=[4], auto_pad="SAME_UPPER", shape=(1, 1, 8)),
    "calls of functions": parsed(f"{ROW} {{ y = own.F(x) }}", function("F (a) => (b) { b = own.F(a) }")),
    "another version of Softmax": parsed(f"{ROW} {{ y = own.F(x) }}", function("F (a) => (b) { b = Softmax(a) }", 11)),
    "entries in one tensor": with_sparse_weight([1, 4], dims=(2**20, 2**20)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_has_no_single_meaning_is_refused_by_name(message):
    with pytest.raises(emlopt.EmloptError, match=message):
        load_model(REFUSED[message], 0)


def test_only_an_operator_that_changed_in_an_unknown_opset_is_refused(monkeypatch):
    monkeypatch.setitem(schemas.NEWEST_OPSETS, "", 28)
    read_onnx(single("Relu", "x", opset=29), "The model")
    with pytest.raises(emlopt.EmloptError, match=r"Gemm.*opset 29"):
        read_onnx(single("Gemm", "x", np.ones((4, 1)), opset=29), "The model")


def with_defaults_stated(model):
    stated = onnx.ModelProto.FromString(model.SerializeToString())
    for node in stated.graph.node:
        schema = defs.get_schema(node.op_type, schemas.opsets_of(model)[node.domain], node.domain)
        given = {attribute.name for attribute in node.attribute}
        defaults = (attribute.default_value for name, attribute in schema.attributes.items() if name not in given)
        node.attribute.extend(default for default in defaults if default.type)
    return stated


ARGUMENTS = {
    "BatchNormalization": [STATISTICS[0] * 1e-4] * 4,
    "Conv": [normal(size=(2, 2, 2))],
    "Gather": [[1]],
    "Pad": [[0, 0, 1, 0, 0, 1]],
    "Reshape": [[0, -1]],
}
WITH_DEFAULTS = (
    "AveragePool BatchNormalization Celu Clip Conv Dropout Elu Flatten Gather Gelu HardSigmoid LeakyRelu LogSoftmax "
    "MaxPool Pad ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Selu Softmax Swish"
)


@pytest.mark.parametrize("operator", WITH_DEFAULTS.split())
def test_the_defaults_are_those_of_each_schema(operator):
    settings = {"kernel_shape": [2], "strides": [2], "pads": [1, 0]} if "Pool" in operator else {}
    opsets = range(11 if operator == "Pad" else 7, schemas.NEWEST_OPSETS[""] + 1)
    versions = {schemas.schema_of(operator, {"": opset}).since_version for opset in opsets}
    for opset in versions:
        model = single(operator, "x", *ARGUMENTS.get(operator, ()), shape=(2, 2, 4), opset=opset, **settings)
        implied, stated = (read_onnx(form, "The model").graph for form in (model, with_defaults_stated(model)))
        points = points_for(implied)
        np.testing.assert_allclose(evaluate(implied, points), evaluate(stated, points), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_onnxs_own_cases():
    # Collecting the cases of all operators takes seconds, and importing a module registers its own.
    modules = "clip concat conv expand flatten gather gemm max min pad reducesum reshape slice split sub tile transpose"
    for module in modules.split():
        importlib.import_module(f"{node_cases.__name__}.{module}")
    checked = 0
    for case in node_cases._NodeTestCases:
        (first, *others), outputs = case.data_sets[0]
        expected = np.concatenate([np.ravel(output) for output in outputs])
        (node, *more), model = case.model.graph.node, onnx.ModelProto.FromString(case.model.SerializeToString())
        wraps = node.op_type == "Sub" and first.dtype.itemsize < 4
        if more or wraps or node.op_type not in OPERATORS or not (first.size and expected.size):
            continue
        for value, array in zip(model.graph.input[1:], others, strict=True):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        computed = evaluate(read_onnx(model, case.name).graph, first.reshape(1, -1).astype(float))
        np.testing.assert_allclose(computed[0], expected, rtol=1e-3, atol=1e-4, err_msg=case.name)
        checked += 1
    assert checked > 100
