"""Every kind of model, minimised and maximised, against the library's own predictions."""

import booster_models
import network_models
import numpy as np
import onnx
import pandas as pd
import pyomo.environ as pyo
import pytest
import scikit_models
from hosts import values
from onnx_graphs import run

import emlopt
from emlopt.importers.trained import load_model

pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLES = 20_000
TABULAR = {
    **{name: (make, scikit_models.library_outputs) for name, make in scikit_models.MODELS.items()},
    **{name: (make, booster_models.predict) for name, make in booster_models.MODELS.items()},
}


def assert_extremes(m, predict_at_solution, sampled, tolerance=2e-5, **options):
    """The last output's minimum and maximum are true, and no sample beats them."""
    output = list(m.learned.output.values())[-1]
    slack = tolerance * max(float(np.abs(sampled).max()), 1.0)
    for sign in (1, -1):
        m.del_component("goal")
        m.goal = pyo.Objective(expr=sign * output)
        result = emlopt.solve(m, time_limit=30, **options)
        assert result.status == "optimal"
        assert values(m.learned.output) == pytest.approx(np.ravel(predict_at_solution()), abs=slack)
        assert result.bound <= (sign * sampled).min() + slack
        assert result.objective <= (sign * sampled).min() + slack + 1e-4 * abs(result.objective)


def tabular_case(name, free_numbers, free_category):
    """The model on one training row with some columns free, and a function that gives the table of its solution."""
    make, predict = TABULAR[name]
    model, table = make()
    frame, random = pd.DataFrame(table), np.random.default_rng(0)
    categorical = {category.column for category in load_model(model, frame.shape[1]).export.categories}
    numbers = [i for i in range(frame.shape[1]) if i not in categorical and frame.dtypes.iloc[i].kind in "fi"]
    gappy = frame.isna().to_numpy()[:, numbers[free_numbers:]].any(axis=1).argmax()
    samples, row = frame.iloc[[gappy] * SAMPLES].reset_index(drop=True), frame.iloc[gappy].tolist()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(numbers[:free_numbers], bounds=lambda _, i: (frame.iloc[:, i].min(), frame.iloc[:, i].max()))
    for i, x in m.x.items():
        row[i], samples[frame.columns[i]] = x, random.uniform(*x.bounds, SAMPLES)
    chosen = sorted(categorical)[:free_category]
    labels = frame.iloc[:, chosen[0]].dropna().unique().tolist() if chosen else []
    m.pick = pyo.Var(labels, domain=pyo.Binary)
    for i in chosen:
        row[i], samples[frame.columns[i]] = (
            dict(m.pick),
            frame.iloc[:, i].dropna().sample(SAMPLES, replace=True, random_state=0).array,
        )
    named = isinstance(table, pd.DataFrame) and load_model(model, len(row)).input_names
    m.learned = emlopt.Predictor(model, dict(zip(frame.columns, row, strict=True)) if named else row)

    def outputs(rows):
        return np.reshape(predict(model, rows if isinstance(table, pd.DataFrame) else rows.to_numpy()), (len(rows), -1))

    def at_solution():
        point = samples.iloc[:1].copy()
        for i, x in m.x.items():
            point.iloc[0, i] = x.value
        for i in chosen:
            (point.iloc[0, i],) = (label for label in labels if m.pick[label].value == 1)
        return outputs(point)

    return m, at_solution, outputs(samples)[:, -1]


@pytest.mark.parametrize("name", TABULAR)
def test_a_table_model_with_two_numbers_and_a_category_free(name):
    assert_extremes(*tabular_case(name, 2, 1))


@pytest.mark.parametrize("name", TABULAR)
def test_a_table_model_with_one_number_free(name):
    assert_extremes(*tabular_case(name, 1, 0))


def network_case(model, width, free, predict):
    random = np.random.default_rng(0)
    samples = np.tile(random.uniform(-1, 1, width), (SAMPLES, 1))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(np.linspace(0, width - 1, free).astype(int).tolist(), bounds=(-2, 2))
    samples[:, list(m.x)] = random.uniform(-2, 2, (SAMPLES, len(m.x)))
    row = [m.x[i] if i in m.x else float(samples[0, i]) for i in range(width)]
    m.learned = emlopt.Predictor(model, row)
    return m, lambda: predict(model, np.array([[pyo.value(entry) for entry in row]])), predict(model, samples)[:, -1]


@pytest.mark.parametrize("free", [1, 3])
@pytest.mark.parametrize("name", network_models.MODELS)
def test_a_network(name, free):
    model, width = network_models.MODELS[name]()
    assert_extremes(*network_case(model, width, min(free, width), network_models.predict))


OTHERS_FILES = {
    "categorical_model": 4,
    "continuous_model": 4,
    "convx1_gemmx1": 49,
    "keras_conv_7x7_relu": 49,
    "keras_linear_131_sigmoid": 1,
    "maxpool_2d": 126,
    "mnist_model": 784,
}


@pytest.mark.parametrize("name", OTHERS_FILES)
def test_other_peoples_files(name, data_dir):
    assert {path.stem for path in (data_dir / "onnx").glob("*.onnx")} == set(OTHERS_FILES)
    width = OTHERS_FILES[name]
    path = str(data_dir / "onnx" / f"{name}.onnx")
    standard = onnx.load(path)
    # This file's kernels start with the number of channels, which onnxruntime refuses.
    for kernel in (a for node in standard.graph.node for a in node.attribute if a.name == "kernel_shape"):
        del kernel.ints[:-2]
    assert_extremes(*network_case(path, width, min(width, 4), lambda _, points: run(standard, points)))
