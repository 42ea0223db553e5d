"""The Predictor as a Pyomo component, and what it refuses."""

import pickle
import sys

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp, values
from pyomo.gdp import Disjunct, Disjunction
from sklearn.linear_model import LinearRegression

import emlopt

NET = random_mlp([2, 6, 5, 1], seed=1)


def best_over_first(second, low=-1.0, high=1.0):
    first = np.linspace(low, high, 20_001)
    return pytest.approx(NET.predict(np.column_stack([first, np.full_like(first, second)])).max(), abs=3e-4)


def with_param():
    m = pyo.ConcreteModel()
    m.x, m.season = pyo.Var(bounds=(-1, 1)), pyo.Param(initialize=0.5, mutable=True)
    m.net = emlopt.Predictor(NET, [m.x, m.season])
    m.goal = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    return m


@pytest.mark.parametrize("formulated", [False, True])
@pytest.mark.parametrize("copy", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_solves_apart_from_its_original(copy, formulated):
    m = with_param()
    if formulated:
        emlopt.formulate(m)
    twin = copy(m)
    twin.season = -2
    assert emlopt.solve(twin).objective == best_over_first(-2)
    assert m.x.value is None
    assert emlopt.solve(m).objective == best_over_first(0.5)


def test_each_solve_reads_params_bounds_and_fixed_variables_anew():
    m = with_param()
    assert emlopt.solve(m).objective == best_over_first(0.5)
    m.season = 3
    m.x.bounds = -4, -2
    assert emlopt.solve(m).objective == best_over_first(3, -4, -2)
    m.x.fix(-3)
    assert emlopt.solve(m).objective == pytest.approx(NET.predict([[-3, 3]])[0])


def test_a_retrained_model_is_not_stale():
    line = LinearRegression().fit([[0], [1]], [0, 1])
    m = box_model(line, 1)
    assert emlopt.solve(m).objective == pytest.approx(1)
    line.fit([[0], [1]], [0, 5])
    assert emlopt.solve(m).objective == pytest.approx(5)


def test_a_deactivated_predictor_constrains_nothing():
    m = with_param()
    m.cap = pyo.Constraint(expr=m.net.output <= 99)
    m.net.deactivate()
    assert emlopt.solve(m).objective == 99
    m.net.activate()
    assert emlopt.solve(m).objective == best_over_first(0.5)


def test_nested_and_indexed_blocks():
    def shop(block, i):
        block.x = pyo.Var(bounds=(-1, 1))
        block.inner = pyo.Block()
        block.inner.net = emlopt.Predictor(NET, [block.x, i])

    m = pyo.ConcreteModel()
    m.shop = pyo.Block(range(3), rule=shop)
    m.goal = pyo.Objective(expr=sum(b.inner.net.output for b in m.shop.values()), sense=pyo.maximize)
    emlopt.solve(m)
    assert [m.shop[i].inner.net.output.value for i in range(3)] == [best_over_first(i) for i in range(3)]


@pytest.mark.parametrize("as_rule", [False, True])
def test_abstract_model(as_rule):
    m = pyo.AbstractModel()
    m.x, m.y, m.season = pyo.Var(bounds=(-1, 1)), pyo.Var(), pyo.Param()
    m.net = emlopt.Predictor(NET, (lambda m: [m.x, m.season]) if as_rule else [m.x, m.season], m.y)
    m.goal = pyo.Objective(rule=lambda m: m.y, sense=pyo.maximize)
    for season in (1, 2):
        instance = m.create_instance({None: {"season": {None: season}}})
        assert emlopt.solve(instance).objective == best_over_first(season)
    with pytest.raises(emlopt.InputError, match="create_instance"):
        emlopt.solve(m)


def test_linear_expressions_as_inputs():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 1))
    m.net = emlopt.Predictor(NET, [m.x[0] + m.x[1] - 2 * m.x[2], 0.5])
    m.goal = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    assert emlopt.solve(m).objective == best_over_first(0.5, -2, 2)
    assert NET.predict([[values(m.x) @ [1, 1, -2], 0.5]])[0] == pytest.approx(m.net.output.value)


def test_rows_by_column_name():
    line = LinearRegression().fit(pd.DataFrame({"price": [0, 1, 0], "size": [0, 0, 1]}), [0, -2, 7])
    m = pyo.ConcreteModel()
    m.price = pyo.Var(range(2), bounds=(1, 3))
    m.table = emlopt.Predictor(line, pd.DataFrame({"size": [1, 2], "price": list(m.price.values())}))
    m.one = emlopt.Predictor(line, {"size": 0, "price": m.price[0]})
    m.goal = pyo.Objective(expr=sum(m.table.output.values()))
    emlopt.solve(m)
    assert [*values(m.table.output), m.one.output.value] == pytest.approx([1, 8, -6])
    with pytest.raises(emlopt.InputError, match="Did you mean 'price'"):
        emlopt.Predictor(line, {"size": 0, "prize": m.price[0]})


def disjunctive(inside):
    m = with_param()
    m.low, m.high = Disjunct(), Disjunct()
    m.low.range, m.high.range = pyo.Constraint(expr=m.x <= -0.9), pyo.Constraint(expr=m.x >= 5)
    if inside:
        m.low.net = emlopt.Predictor(NET, [m.x, 1])
    m.either = Disjunction(expr=[m.low, m.high])
    return m


def test_disjunctions_beside_a_predictor_solve_once_transformed():
    m = disjunctive(inside=False)
    with pytest.raises(emlopt.UnsupportedError, match=r"gdp\.bigm"):
        emlopt.solve(m)
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    assert emlopt.solve(m).objective == best_over_first(0.5, -1, -0.9)


@pytest.mark.parametrize("call", [emlopt.solve, emlopt.formulate])
def test_a_predictor_inside_a_disjunct_is_refused(call):
    m = disjunctive(inside=True)
    with pytest.raises(emlopt.UnsupportedError, match=r"low\.net"):
        call(m)
    pyo.TransformationFactory("gdp.bigm").apply_to(m, bigM=100)
    with pytest.raises(emlopt.UnsupportedError, match="disjunct"):
        call(m)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("solver", ["highs", "appsi_highs", "gurobi_direct", "scip_direct", "lp"])
def test_other_solvers_raise_on_a_model_that_is_not_formulated(solver, fixed, tmp_path):
    m = with_param()
    m.net.output.setub(99)
    if fixed:
        m.x.fix(0)
    with pytest.raises(Exception, match=r"emlopt|degree|nonlinear"):
        m.write(str(tmp_path / "m.lp")) if solver == "lp" else pyo.SolverFactory(solver).solve(m)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda m: ([m.x],), "takes 2 inputs"),
        (lambda m: ([[m.x, 1], [m.x]],), "row 1"),
        (lambda m: ([m.x, 1], [m.x, m.x]), "1 outputs"),
        (lambda m: ([m.x, 1], 2 * m.x), "must be Vars"),
        (lambda m: ([m.x, float("nan")],), "finite"),
        (lambda m: ([m.x, float("inf")],), "finite"),
        (lambda m: ([m.x, "high"],), "'high'"),
        (lambda m: ([],), "empty"),
    ],
)
def test_bad_arguments_are_refused_and_leave_the_model_alone(arguments, message):
    m = with_param()
    with pytest.raises(emlopt.InputError, match=message):
        m.second = emlopt.Predictor(NET, *arguments(m))
    assert m.component("second") is None


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda m: m.x.setub(None), {}, "x, an input of net, is unbounded"),
        (lambda m: m.season.set_value(float("nan")), {}, "season"),
        (lambda m: m.add_component("wave", pyo.Constraint(expr=pyo.sin(m.x) <= 0)), {}, "wave.*sin"),
        (lambda m: m.add_component("other", pyo.Objective(expr=m.x)), {}, "several active objectives"),
        (lambda m: m.add_component("bent", emlopt.Predictor(NET, [m.x**2, 1])), {}, "not linear"),
        (lambda m: None, {"solver": "cplex"}, "cplex"),
        (lambda m: None, {"relu": "sos1"}, "SOS1"),
        (lambda m: None, {"gap": -1}, "gap"),
        (lambda m: None, {"time_limit": "1"}, "time_limit"),
    ],
)
def test_solve_refuses_by_name_and_loads_nothing(spoil, options, message):
    m = with_param()
    spoil(m)
    with pytest.raises(emlopt.EmloptError, match=message):
        emlopt.solve(m, **options)
    assert m.x.value is None


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gurobipy", None)
    with pytest.raises(emlopt.MissingExtraError, match="gurobi"):
        emlopt.solve(with_param(), "gurobi")


def test_the_size_limited_licence_points_to_highs():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2500), domain=pyo.Binary)
    m.goal = pyo.Objective(expr=sum(m.x.values()))
    try:
        assert emlopt.solve(m, "gurobi").objective == 0
    except emlopt.EmloptError as error:
        assert 'solver="highs"' in str(error)
    else:
        pytest.skip("Gurobi has a full licence here")


def test_a_variable_with_no_order_is_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var({"price": 1, "advertising": 2}, bounds=(0, 1))
    with pytest.raises(emlopt.InputError, match="x is indexed by a set or a dict"):
        emlopt.Predictor(random_mlp([2, 3, 1]), m.x)
