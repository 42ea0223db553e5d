"""Writes the pickles in this folder, from models fitted to generated data.

They stand for users' files, so they are written once, by emlopt at commit df94f38, and never again by a later one:
PYTHONPATH=checkout_of_df94f38 python tests/files/pickles/generate.py
"""

import gzip
import os
import pickle
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pyomo.environ as pyo
import torch
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import emlopt

FOLDER = Path(__file__).absolute().parent
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (40, 2))
Y = X[:, 0] - X[:, 1] ** 2


def host(model, inputs=lambda m: m.x, goal=lambda m: pyo.quicksum(m.p.output.values()), **options):
    m = pyo.ConcreteModel()
    m.dual = pyo.Suffix(direction=pyo.Suffix.LOCAL)
    m.x = pyo.Var([0, 1], bounds=(-1, 1))
    m.size = pyo.Var(domain=pyo.Integers, bounds=(0, 9))
    m.colour = pyo.Var(["red", "blue"], domain=pyo.Binary)
    m.ladder = pyo.Var([0, 1], domain=pyo.Binary)
    m.season = pyo.Param(initialize=0.25, mutable=True)
    m.p = emlopt.Predictor(model, inputs(m), **options)
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 0.5)
    m.goal = pyo.Objective(expr=goal(m), sense=pyo.maximize)
    return m


def shop():
    table = pd.DataFrame({"price": X[:, 0], "colour": ["red", "blue"] * 20, "size": [1, 1, 4, 4, 6] * 8})
    columns = make_column_transformer((OneHotEncoder(), ["colour", "size"]), (StandardScaler(), ["price"]))
    sales = Y + (table.colour == "blue") + (table["size"] == 4)
    return make_pipeline(columns, Ridge()).fit(table, sales), table


def shop_rows(m):
    return [
        {"price": m.x[0], "colour": m.colour, "size": m.size},
        {"price": {-0.5: m.ladder[0], 0.5: m.ladder[1]}, "colour": "red", "size": 6},
    ]


def onnx_line():
    weights = onnx.numpy_helper.from_array(np.array([[2.0], [-1.0]], np.float32), "w")
    ends = [onnx.helper.make_tensor_value_info(name, 1, [None, size]) for name, size in (("x", 2), ("y", 1))]
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["z"]), onnx.helper.make_node("Relu", ["z"], ["y"])]
    graph = onnx.helper.make_graph(nodes, "line", ends[:1], ends[1:], [weights])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)


def models():
    torch.manual_seed(0)
    net = MLPRegressor(hidden_layer_sizes=(4,), solver="lbfgs", random_state=0, max_iter=30).fit(X, Y)
    smooth = MLPRegressor(hidden_layer_sizes=(2,), activation="tanh", solver="lbfgs", random_state=0).fit(X, Y)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, Y)
    light = lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=4, verbose=-1, n_jobs=1).fit(X, Y)
    boosted = xgboost.XGBRegressor(n_estimators=3, max_depth=2, n_jobs=1).fit(X, Y)
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2))
    pipeline, table = shop()
    onnx.save(onnx_line(), "line.onnx")
    yield "net", host(net)
    yield "smooth", host(smooth)
    yield "tree", host(tree)
    yield "categories", host(pipeline, shop_rows, within="box", data=table)
    yield "lightgbm", host(light)
    yield "lightgbm_booster", host(light.booster_)
    yield "xgboost", host(boosted)
    yield "xgboost_booster", host(boosted.get_booster())
    yield "torch", host(module, input_shape=(2,))
    yield "onnx_proto", host(onnx_line())
    yield "onnx_program", host(torch.onnx.export(module.eval(), (torch.zeros(1, 2),), dynamo=True, verbose=False))
    from_file = host("line.onnx")
    # The file is not kept, and neither is the name of the folder that held it.
    from_file.p.declaration.trained._source._path = Path("line.onnx")
    yield "onnx_path", from_file
    yield "ensemble", host(emlopt.Ensemble([net, tree, emlopt.Ensemble([light, net])], "min"))
    yield "many_rows", host(net, lambda m: [[m.x[0], m.season], [0.5 * m.x[1] + m.x[0], -0.5]])
    yield "hull", host(net, within=X)
    yield "clusters", host(net, within=2, data=X)
    yield "data", host(net, data=X)
    yield "missing", host(light, lambda m: [[m.x[0], None], [m.x[0], m.x[1]]])
    labels = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.6, 0.1])]
    required = host(LogisticRegression(C=50).fit(X, labels), goal=lambda m: m.x[0] + 0.1 * m.x[1])
    required.p.require_class("middle", 0.1)
    yield "required_class", required
    formulated = host(net)
    emlopt.formulate(formulated)
    yield "formulated", formulated


def outcomes():
    line = LinearRegression().fit(X, Y)
    m = host(line)
    m.other = pyo.Objective(expr=m.x[0])
    m.other.deactivate()
    abstract = pyo.AbstractModel()
    abstract.x, abstract.y = pyo.Var([0, 1], bounds=(-1, 1)), pyo.Var()
    abstract.p = emlopt.Predictor(emlopt.Ensemble([line, line], "max"), abstract.x, abstract.y, within="box", data=X)
    simulated = pyo.ConcreteModel()
    simulated.x, simulated.y = pyo.Var(bounds=(0, 1)), pyo.Var()
    simulated.goal = pyo.Objective(expr=simulated.y)
    ensemble = emlopt.Ensemble([line, DecisionTreeRegressor(max_depth=1).fit(X, Y)], 0.25)
    # An Ensemble that has been used holds its import.
    host(ensemble)
    return {
        "result": emlopt.solve(m),
        "solved": emlopt.solve_many([m], workers=1)[0],
        "front": (m, emlopt.pareto(m, m.goal, m.other, points=3)),
        "refinement": emlopt.refine(np.sin, simulated, simulated.x, simulated.y, budget=4),
        "inspection": emlopt.inspect(line, (-1, 1)),
        "ensemble": ensemble,
        "abstract": (abstract, line, X),
    }


def write(name, content):
    (FOLDER / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(content), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, m in models():
            if name == "onnx_program":
                # The exporter notes the source lines that it traced.
                for node in m.p.declaration.trained.export.model.graph.node:
                    del node.metadata_props[:]
                runtime = m.p.declaration.trained.export.run
                runtime._serialized = m.p.declaration.trained.export.model.SerializeToString()
            result = emlopt.solve(m, gap=1e-7)
            write(name, (m, result, {variable.name: variable.value for variable in m.component_data_objects(pyo.Var)}))
        write("outcomes", outcomes())
