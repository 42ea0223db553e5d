"""`emlopt.inspect` and its command, against what `formulate` writes and what the models predict."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyomo.environ as pyo
import pytest
from pyomo.repn import generate_standard_repn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt
from emlopt.models.cli import main

FILES = Path(__file__).parents[1] / "files"


def parsed(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> g {signature} {{ {body} }}')


def rectifier():
    return parsed("(float[N, 3] price) => (float[N, 3] y)", "y = Relu(price)")


@pytest.mark.parametrize("path", sorted(FILES.glob("*.onnx")), ids=lambda path: path.stem)
def test_sizes_are_those_that_formulate_writes(path):
    found = emlopt.inspect(path, (-0.25, 0.5))
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(found.nodes[0].size), bounds=(-0.25, 0.5))
    model.net = emlopt.Predictor(path, model.x)
    error = emlopt.formulate(model)
    block, size = model.net.encoding, found.encoding
    binary = [variable.is_binary() for variable in block.component_data_objects(pyo.Var)]
    rows = [row for row in block.component_data_objects(pyo.Constraint) if "input_box" not in row.name]
    assert (size.binaries, size.continuous, size.constraints) == (sum(binary), binary.count(False), len(rows))
    assert size.nonzeros == sum(len(generate_standard_repn(row.body).linear_vars) for row in rows)
    assert size.error_bound == pytest.approx(error)


def test_the_narrowest_key_sets_the_bounds():
    found = emlopt.inspect(rectifier(), {"price[1]": (1, 2), 2: (-3, -2), "price": (-1, 4), ...: (0, 9)})
    assert [node.unstable for node in found.nodes if node.kind == "relu"] == [1]
    assert np.array(found.encoding.output_ranges) == pytest.approx(np.array([[0, 4], [1, 2], [0, 0]]), abs=1e-6)


def test_trees_are_counted_as_the_library_counts_them():
    random = np.random.default_rng(0)
    x = random.uniform(size=(80, 2))
    forest = RandomForestRegressor(4, max_depth=3, random_state=0).fit(x, x.sum(axis=1))
    found, points = emlopt.inspect(forest, (0.3, 0.6)), random.uniform(0.3, 0.6, (50_000, 2))
    (node,) = (node for node in found.nodes if node.kind == "trees")
    assert (node.trees, node.leaves) == (4, sum(tree.get_n_leaves() for tree in forest))
    assert node.reachable_leaves == sum(len(set(leaves)) for leaves in forest.apply(points).T)
    ((low, high),) = found.encoding.output_ranges
    assert low - 1e-6 <= forest.predict(points).min() < forest.predict(points).max() <= high + 1e-6


def test_a_category_needs_no_bounds_and_linear_inputs_count_in_the_range():
    table = pd.DataFrame({"size": [0.0, 1, 2, 3], "shop": list("abab")})
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["shop"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LinearRegression()).fit(table, 2 * table["size"] + 5 * (table.shop == "b"))
    assert emlopt.inspect(pipeline, {"size": (1, 2)}).encoding.output_ranges[0] == pytest.approx((2, 9))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((np.nan, 1), "NaN"),
        ((2, 1), "crossed"),
        ((1, 2, 3), "two numbers"),
        ({"prise": (0, 1)}, "Did you mean 'price'"),
        ({3: (0, 1)}, "0 to 2"),
        ({0: (0, 1)}, r"'price\[1\]'.* unbounded"),
        ((0, np.inf), "unbounded"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(emlopt.InputError, match=message):
        emlopt.inspect(rectifier(), bounds)


def test_a_refused_file_is_described_with_its_names_escaped(tmp_path, capsys):
    model = parsed("(float[N, 3] x) => (float[N, 3] y)", "a = Sin(x) y = Cos(a)")
    model.graph.node[1].op_type = "Cos\x1b[2J"
    onnx.save(model, path := str(tmp_path / "waves.onnx"))
    assert main(["inspect", path]) == 1
    out, err = capsys.readouterr()
    assert all(text in out for text in ("x: float32 [?, 3]", "y: float32", "operator Sin", r"operator Cos\x1b"))
    assert "\x1b" not in out + err
    assert main(["inspect", path, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["unsupported"] == ["Cos\x1b[2J", "Sin"]


@pytest.mark.parametrize(
    ("kind", "body", "cause"), [("string", "y = Identity(x)", "not numeric"), ("float", "y = Add(x, y)", "cycle")]
)
def test_inputs_are_shown_whatever_the_refusal(kind, body, cause):
    found = emlopt.inspect(parsed(f"({kind}[N, 3] x) => ({kind}[N, 3] y)", body))
    assert found.inputs[0].type.startswith(kind)
    assert cause in found.refusal


def test_the_command_takes_negative_numbers_and_draws_any_name(tmp_path, capsys):
    onnx.save(rectifier(), path := str(tmp_path / "$_^$.onnx"))
    plot = tmp_path / "graph.png"
    options = ["--bounds", "-1e-3", "2", "--bound", "0", "-2", "-.5", "--json", "--plot", str(plot)]
    assert main(["inspect", path, *options]) == 0
    assert json.loads(capsys.readouterr().out)["encoding"]["binaries"] == 2
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_with_no_file_a_generated_network_is_shown(capsys):
    assert main(["inspect"]) == 0
    out = capsys.readouterr().out
    assert "generated" in out
    assert "binaries" in out
