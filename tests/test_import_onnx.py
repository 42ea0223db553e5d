"""ONNX objects and files: good ones, broken ones and mutated ones."""

import contextlib
import pickle
import time

import numpy as np
import onnx
import pytest
from hosts import box_model, values
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx_graphs import graph_of, run, single, small_network

import emlopt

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
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_graph_that_cannot_be_read_is_refused_by_name(message):
    started = time.process_time()
    with pytest.raises(emlopt.EmloptError, match=message):
        box_model(REFUSED[message], 4)
    assert time.process_time() - started < 2


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_mutated_file_imports_or_raises_an_emlopt_error(tmp_path_factory, changes):
    content = bytearray(small_network().SerializeToString())
    for position, byte in changes:
        content[position % len(content)] = byte
    (path := tmp_path_factory.mktemp("fuzz") / "net.onnx").write_bytes(content)
    with contextlib.suppress(emlopt.EmloptError):
        assert len(box_model(path, 4).net.output) >= 1
