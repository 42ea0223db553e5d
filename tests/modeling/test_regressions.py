"""Uncommon ways to declare and change a model."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import torch
from hosts import random_mlp
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import emlopt

COLOURS = ["red", "green", "blue"]
PRICES = np.linspace(0, 4, 41)[:, None]


@pytest.fixture(scope="module")
def sales():
    table = pd.DataFrame([{"price": price, "colour": colour} for price in range(4) for colour in COLOURS])
    target = np.where(table.price < 2, table.colour == "green", 2 * (table.colour == "blue"))
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    return make_pipeline(encoder, DecisionTreeRegressor(random_state=0)).fit(table, target)


@pytest.fixture(scope="module")
def dear():
    return LogisticRegression().fit(PRICES, np.where(PRICES[:, 0] > 2, "dear", "cheap"))


def choosing_colours(sales):
    m = pyo.ConcreteModel()
    m.colour = pyo.Var([0, 3], COLOURS, domain=pyo.Binary)
    m.sales = emlopt.Predictor(sales, [{"price": price, "colour": m.colour[price, :]} for price in (0, 3)])
    m.total = pyo.Objective(expr=sum(m.sales.output.values()), sense=pyo.maximize)
    return m


def two_prices(classifier):
    m = pyo.ConcreteModel()
    m.price = pyo.Var([0, 1], bounds=(0, 4))
    m.verdict = emlopt.Predictor(classifier, [[m.price[0]], [m.price[1]]])
    m.spread = pyo.Objective(expr=m.price[0] - m.price[1])
    return m


def test_a_slice_of_binaries_chooses_a_category(sales):
    m = choosing_colours(sales)
    assert emlopt.solve(m).objective == pytest.approx(3)
    assert [key for key, binary in m.colour.items() if binary.value] == [(0, "green"), (3, "blue")]


def test_a_mix_of_labels_is_refused(sales):
    m = choosing_colours(sales)
    m.colour[0, "red"].fix(0.5)
    with pytest.raises(emlopt.InputError, match=r"colour\[0,red\].*no mix"):
        emlopt.solve(m)
    m.colour[0, "red"].unfix()
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(m)
    with pytest.raises(emlopt.InputError, match="no mix"):
        emlopt.solve(m)


@pytest.mark.parametrize("container", [np.array, pd.Series])
def test_required_classes_can_be_an_array(dear, container):
    m = two_prices(dear)
    m.verdict.require_class(container(["dear", "cheap"]))
    emlopt.solve(m)
    assert dear.predict([[m.price[0].value], [m.price[1].value]]).tolist() == ["dear", "cheap"]


def test_a_margin_of_a_zero_param_allows_no_tie(dear):
    m = two_prices(dear)
    m.margin = pyo.Param(initialize=0.0, mutable=True)
    m.verdict.require_class(["dear", None], m.margin)
    emlopt.solve(m)
    assert dear.decision_function([[m.price[0].value]])[0] == pytest.approx(1e-4, rel=0.05)


def test_a_class_cannot_be_required_before_construction(dear):
    abstract = pyo.AbstractModel()
    abstract.price = pyo.Var(bounds=(0, 4))
    abstract.verdict = emlopt.Predictor(dear, lambda block: block.price)
    for predictor in (abstract.verdict, emlopt.Predictor(dear, [1.0])):
        with pytest.raises(emlopt.InputError, match="concrete model"):
            predictor.require_class("dear")


def test_crossed_bounds_are_formulated_as_an_infeasible_model(dear):
    m = two_prices(dear)
    m.price[0].bounds = 3, 1
    emlopt.formulate(m)
    results = pyo.SolverFactory("highs").solve(m, load_solutions=False)
    assert results.solver.termination_condition == pyo.TerminationCondition.infeasible


@pytest.mark.parametrize("scale", [1e-5, 3e-5, 1e-4, 1e-2])
def test_a_log_link_on_tiny_inputs_is_imported(scale):
    model = make_pipeline(StandardScaler(), PoissonRegressor(alpha=0)).fit(PRICES * scale, np.exp(-PRICES[:, 0]))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 4 * scale))
    m.count = emlopt.Predictor(model, m.x)
    m.least = pyo.Objective(expr=m.count.output)
    assert emlopt.solve(m).objective == pytest.approx(model.predict([[4 * scale]])[0], rel=1e-4)


@pytest.mark.parametrize("kind", ["binaries", "integer", "param"])
def test_formulate_keeps_every_label_that_is_a_number(kind):
    shops = [10, 20, 35]
    model = make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit([[shop] for shop in shops], [1.0, 5.0, 2.0])
    m = pyo.ConcreteModel()
    m.pick, m.shop = pyo.Var(shops, domain=pyo.Binary), pyo.Var(domain=pyo.Integers)
    m.given = pyo.Param(initialize=20, mutable=True)
    m.sales = emlopt.Predictor(model, [[{"binaries": dict(m.pick), "integer": m.shop, "param": m.given}[kind]]])
    m.most = pyo.Objective(expr=m.sales.output[0], sense=pyo.maximize)
    emlopt.formulate(m)
    pyo.SolverFactory("highs").solve(m)
    assert m.most() == pytest.approx(5)


@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
@pytest.mark.parametrize("as_sum", [False, True])
def test_formulate_keeps_a_price_that_is_a_threshold(as_sum, sense):
    ladder = [0.99, 1.49, 1.99, 2.49]
    model = XGBRegressor(n_estimators=5, learning_rate=1).fit(np.c_[ladder * 5], [2.0, 5.0, 1.0, 3.0] * 5)
    m = pyo.ConcreteModel()
    m.pick = pyo.Var(ladder, domain=pyo.Binary)
    price = 0.99 + 0.5 * m.pick[1.49] + m.pick[1.99] if as_sum else dict(m.pick)
    m.sales = emlopt.Predictor(model, [[price]])
    m.goal = pyo.Objective(expr=m.sales.output[0], sense=sense)
    emlopt.formulate(m)
    pyo.SolverFactory("highs").solve(m)
    predicted = model.predict(np.c_[ladder])
    assert m.goal() == pytest.approx(predicted.max() if sense == pyo.maximize else predicted.min(), abs=1e-5)
    assert m.pick[1.49 if sense == pyo.maximize else 1.99].value == pytest.approx(1)


def test_a_var_over_two_ranges_is_read_in_c_order():
    m, net = pyo.ConcreteModel(), random_mlp([6, 3, 1], 0)
    m.x = pyo.Var(range(2), range(3), bounds=lambda _, i, j: (3 * i + j,) * 2)
    m.net = emlopt.Predictor(net, m.x)
    emlopt.solve(m)
    assert m.net.output.value == pytest.approx(net.predict([range(6)])[0])


def test_the_error_bound_of_formulate_holds_through_a_square():
    class Shifted(torch.nn.Module):
        def forward(self, x):
            return (torch.tanh(x) + 100) ** 2

    m, net = pyo.ConcreteModel(), Shifted().double()
    m.x = pyo.Var(bounds=(-2, 2))
    m.net = emlopt.Predictor(net, m.x)
    m.goal = pyo.Objective(expr=m.net.output)
    promised, errors = emlopt.formulate(m), []
    for x in np.linspace(-2, 2, 23).tolist():
        m.x.fix(x)
        pyo.SolverFactory("highs").solve(m)
        errors.append(abs(m.net.output.value - (np.tanh(x) + 100) ** 2))
    assert promised / 20 < max(errors) <= promised


def test_bounds_that_only_rounding_crosses_are_equal_and_unused_vars_are_stale():
    m = pyo.ConcreteModel()
    m.x, m.unused = pyo.Var(bounds=(0.1 + 0.2, 0.3)), pyo.Var(initialize=1)
    m.goal = pyo.Objective(expr=m.x)
    assert emlopt.solve(m).objective == pytest.approx(0.3)
    assert m.unused.stale and not m.x.stale
