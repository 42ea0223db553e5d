"""ONNX objects and files: good ones, broken ones and mutated ones."""

import contextlib
import copy
import pickle
import random
import time
import tracemalloc
from itertools import pairwise

import numpy as np
import onnx
import pandas as pd
import pytest
from hosts import box_model, values
from hypothesis import given, settings
from hypothesis import strategies as st
from network_models import MODELS
from onnx import helper
from onnx_graphs import (
    graph_of,
    run,
    single,
    small_convolution,
    small_network,
    tree_classifier,
    tree_ensemble,
    tree_regressor,
    written,
)
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.graph.nodes import Smooth, Trees
from emlopt.graph.onnx.operators import OPERATORS
from emlopt.graph.onnx.reader import input_tensors, unsupported_operators
from emlopt.importers.trained import load_model

node = helper.make_node


def save_with_external_data(folder):
    folder.mkdir(exist_ok=True)
    path = folder / "net.onnx"
    onnx.save(small_network(), path, save_as_external_data=True, location="net.data", size_threshold=40)
    return path


@pytest.mark.parametrize("form", ["object", "path", "text", "external"])
def test_the_optimum_is_onnxruntimes_prediction(form, tmp_path):
    model, path = small_network(), tmp_path / "plain.onnx"
    onnx.save(model, path)
    given_as = {"object": model, "path": path, "text": str(path), "external": save_with_external_data(tmp_path)}[form]
    m = box_model(given_as, 4)
    result = emlopt.solve(m)
    assert result.objective == pytest.approx(run(model, [values(m.x)])[0, 0], abs=1e-5)
    assert result.bound >= run(model, np.random.default_rng(0).uniform(-1, 1, (500, 4))).max()


def test_missing_external_data_is_named(tmp_path):
    path = save_with_external_data(tmp_path)
    (tmp_path / "net.data").unlink()
    with pytest.raises(emlopt.EmloptError, match=r"net\.data.*cannot be found"):
        box_model(path, 4)


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(how, tmp_path):
    path = save_with_external_data(tmp_path / "inner")
    outside = (path.parent / "net.data").rename(tmp_path / "net.data")
    (path.parent / "link.data").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../net.data", "absolute": str(outside), "link": "link.data"}[how]
    path.write_bytes(model.SerializeToString())
    with pytest.raises(emlopt.EmloptError, match="outside the model's folder"):
        box_model(path, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"price,sales\n1,2\n", "not ONNX"),
        (small_network().SerializeToString()[:150], "cut short"),
        (pickle.dumps([1]), "pickle"),
    ],
    ids=["empty", "text", "truncated", "pickle"],
)
def test_a_file_that_is_not_onnx_is_refused(content, message, tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(emlopt.EmloptError, match=rf"net\.onnx.*{message}"):
        box_model(path, 4)
    assert path.read_bytes() == content


REFUSED = {
    "Sin": single("Sin", "x"),
    "custom.Relu": single("Relu", "x", domain="custom"),
    "cycle": graph_of([node("Add", ["x", "y"], ["a"]), node("Relu", ["a"], ["y"])]),
    "nothing defines the tensor 'lost'": graph_of([node("Add", ["x", "lost"], ["y"])]),
    "NaN or infinite": single("Mul", "x", [1.0, np.nan, np.inf, 2.0]),
    "do not fit": single("MatMul", "x", np.ones((5, 1))),
    "training mode": single("Dropout", "x", 0.5, True),
    "past the limit": single("Tile", "x", [10**6, 10**6]),
    "unknown shape": single("Relu", "x", shape=("batch", "length")),
    "Erf outside a GELU": single("Erf", "x"),
    "operator Log": single("Log", "x"),
    "operator Sqrt": single("Sqrt", "x"),
    "exponent 0.5": single("Pow", "x", 0.5),
    "divides by a value": single("Div", 1.0, "x"),
    "divides by a norm": single("Normalizer", "x", norm="L2", domain="ai.onnx.ml"),
    "PROBIT": tree_regressor(post_transform="PROBIT"),
    "unknown mode 'BRANCH_ODD'": tree_regressor("BRANCH_ODD"),
    "points outside itself": tree_regressor(nodes_truenodeids=[1, 3, 9, 0, 0, 0, 0] * 2),
    "a tree has a cycle": tree_regressor(nodes_truenodeids=[1, 0, 5, 0, 0, 0, 0] * 2),
    "feature that does not exist": tree_ensemble([0, 0, 0], nodes_featureids=[0, -1, 2]),
    "differ in length": tree_regressor(nodes_values=[0.0]),
    "entries in one tensor": single("MaxPool", "x", kernel_shape=[100, 100], shape=(1, 1, 250, 250)),
    "neurons": written("t = Tile(x, n) y = Relu(t)", n=[1, 2**19]),
    "1,048,576 outputs": single("Tile", "x", [1, 2**18]),
    "8,388,608 inputs": single("Abs", "x", shape=(1, 2**23)),
    "runtimes disagree": tree_classifier([0, 1], (1,)),
    "two base values": tree_classifier([0, 1], (0, 1), base_values=[0.5, 0.5]),
    "post_transform='SOFTMAX'": tree_classifier([0, 1], (0,), post_transform="SOFTMAX"),
    "classes in a softmax": single("Softmax", "x", shape=(1, 5000)),
    "numbers in all": written(
        " ".join(
            f"{after} = LeakyRelu({before})" for before, after in pairwise(["x", *map("t{}".format, range(600)), "y"])
        ),
        shape=(1, 120),
    ),
    "10,001 operators": graph_of([node("Neg", ["x"], [f"y{i}"]) for i in range(10_001)]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_graph_that_cannot_be_read_is_refused_by_name(message):
    started = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(emlopt.EmloptError, match=message):
            box_model(REFUSED[message], 4)
        assert tracemalloc.get_traced_memory()[1] < 1e9
    finally:
        tracemalloc.stop()
    assert time.process_time() - started < 2


FUZZED = {
    "dense": small_network(),
    "convolution": small_convolution(),
    "trees": tree_regressor("BRANCH_EQ"),
    "classifier": tree_classifier([0, 1], (0,), post_transform="LOGISTIC"),
    "ensemble": tree_ensemble([6, 1, 2], [0, 1, np.nan]),
}
ODD_NUMBERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 5, 7, 100, 2**20, 2**31, 2**32, 2**63 - 1]


def assert_imports_or_is_refused(model):
    with contextlib.suppress(emlopt.EmloptError):
        graph = load_model(model, 4).graph
        # The compiled loops do not check their indices.
        for trees in (node for node in graph.nodes if isinstance(node, Trees)):
            forest, count = trees.forest, len(trees.forest.feature)
            assert -1 <= forest.feature.min() <= forest.feature.max() < graph.nodes[trees.parents[0]].size
            assert (np.arange(count) < forest.end).all() and forest.end.max() == count == len(forest.threshold)
            assert np.isin(forest.target, range(trees.size)).all() and forest.first[count] == len(forest.weight)
        assert evaluate(graph, np.zeros((1, graph.input_size))).shape == (1, graph.output_size)


@pytest.mark.parametrize("name", FUZZED)
@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_mutated_file_imports_or_raises_an_emlopt_error(tmp_path_factory, name, changes):
    content = bytearray(FUZZED[name].SerializeToString())
    for position, byte in changes:
        content[position % len(content)] = byte
    (path := tmp_path_factory.mktemp("fuzz") / "net.onnx").write_bytes(content)
    assert_imports_or_is_refused(path)


def fields_of(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from fields_of(part)


def mutated(original, rng):
    """A copy in which a few attributes, shapes, names or operators are changed, doubled or gone."""
    model = copy.deepcopy(original)
    for _ in range(rng.randint(1, 2)):
        message, field = rng.choice(list(fields_of(model.graph)))
        choices = {
            field.TYPE_STRING: ["", "x", "y", "a", "h", "pads", rng.choice(sorted(OPERATORS))],
            field.TYPE_BYTES: [b"", b"LEAF", b"BRANCH_MEMBER", b"\xff" * 8],
            field.TYPE_FLOAT: [0.0, -1.0, 1e38, np.inf, np.nan],
        }.get(field.type, ODD_NUMBERS)
        # protobuf refuses a value that the field cannot hold.
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            if not field.is_repeated:
                setattr(message, field.name, rng.choice(choices))
                continue
            items = getattr(message, field.name)
            position, action = rng.randrange(len(items)), rng.random()
            if action < 0.2:
                del items[position]
            elif action < 0.4:
                items.append(items[position])
            else:
                items[position] = rng.choice(choices)
    return model


@pytest.mark.parametrize("name", FUZZED)
def test_a_mutated_graph_imports_or_raises_an_emlopt_error(name):
    rng = random.Random(0)
    for _ in range(300):
        assert_imports_or_is_refused(mutated(FUZZED[name], rng))


def assert_agrees(model, oracle):
    trained = load_model(model, 0)
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (100, trained.width)).astype("f4").astype(float)
    expected = run(oracle, points)
    np.testing.assert_allclose(evaluate(trained.graph, points), expected, rtol=1e-4, atol=2e-5 * abs(expected).max())
    return trained, points, expected


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("torch")])
def test_the_files_of_each_exporter(name):
    model, count = MODELS[name]()
    trained, points, expected = assert_agrees(model, model)
    assert trained.width == count
    if "classes" in name or name in ("CatBoost binary", "CatBoost multiclass"):
        assert trained.export.classes == (("a", "b", "c") if "multi" in name else tuple(range(expected.shape[1])))
        winners = evaluate(trained.scored, points)[:, expected.shape[1] :].argmax(axis=1)
        np.testing.assert_allclose(expected[np.arange(len(points)), winners], expected.max(axis=1), atol=1e-6)


@pytest.mark.parametrize("name", ["logistic", "boosting", "MLP"])
def test_a_binary_classifier_ends_in_one_sigmoid(name):
    graph = load_model(MODELS[f"skl2onnx {name} of 2 classes"]()[0], 3).graph
    assert [node.size for node in graph.nodes if isinstance(node, Smooth)] == [1]


@pytest.mark.parametrize("shape", [(4,), (2, 2), ("batch", 4)])
def test_an_input_with_any_first_axis(shape):
    model = single("Softmax", "x", shape=shape)
    assert assert_agrees(model, model)[0].width == 4


def test_an_operator_that_no_output_needs_is_never_run():
    model = written("unused = Gather(x, far) y = Relu(x)", far=[99])
    assert_agrees(model, single("Relu", "x"))


def test_probabilities_keep_the_order_of_their_labels():
    model = written("s = Softmax(x) y = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 1, 5, 3]> (s)")
    model.graph.output[0].ClearField("type")
    trained, _, _ = assert_agrees(model, single("Softmax", "x"))
    assert trained.export.classes == (7, 1, 5, 3)


def test_a_one_hot_encoder_on_whole_and_fractional_columns():
    table = pd.DataFrame({"size": [1, 2, 5, 2], "grade": np.array([0, 1, 1, 3], "f4")})
    encoder = make_column_transformer((OneHotEncoder(), ["size"]), (OneHotEncoder(), ["grade"]), sparse_threshold=0)
    for _, step, _ in encoder.transformers:
        step.set_params(handle_unknown="ignore", sparse_output=False)
    pipeline = make_pipeline(encoder, Ridge()).fit(table, [1.0, 4.0, 2.0, -3.0])
    graph = load_model(to_onnx(pipeline, table[:1]), 2).graph
    np.testing.assert_allclose(evaluate(graph, table.to_numpy(float))[:, 0], pipeline.predict(table), atol=1e-5)


def test_files_that_others_wrote(data_dir):
    paths = sorted((data_dir / "onnx").glob("*.onnx"))
    assert paths
    for path in paths:
        oracle = onnx.load(path)
        # onnxruntime refuses this file, whose kernels start with the number of channels.
        for pool in oracle.graph.node if path.name == "maxpool_2d.onnx" else ():
            for attribute in (attribute for attribute in pool.attribute if attribute.name == "kernel_shape"):
                del attribute.ints[0]
        assert_agrees(path, oracle)


def test_what_a_model_lacks_and_takes_is_told_without_reading_it():
    model = written("a = Sin(x) b = Relu(a) unused = Tan(x) y = Cos(b)", shape=("batch", 2, 3))
    assert unsupported_operators(model) == ["Cos", "Sin"]
    assert [(tensor.name, tensor.shape) for tensor in input_tensors(model)] == [("x", (1, 2, 3))]
