"""`emlopt.check` judges values that anyone loaded, and `solve` loads none that fail it."""

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import random_mlp, solve_plainly
from sklearn.linear_model import LinearRegression, LogisticRegression

import emlopt
from emlopt.modeling import preparation


def line_model():
    """y = 2 x + 1, at a solution."""
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 10), initialize=3), pyo.Var(initialize=7)
    m.count = pyo.Var(domain=pyo.NonNegativeIntegers, initialize=2)
    m.line = emlopt.Predictor(LinearRegression().fit([[0.0], [1.0]], [1.0, 3.0]), [m.x], m.y)
    m.cap = pyo.Constraint(expr=m.x + m.count <= 5)
    m.goal = pyo.Objective(expr=m.y + 3 * m.count, sense=pyo.maximize)
    return m


def test_it_returns_the_largest_error():
    m = line_model()
    assert emlopt.check(m) == pytest.approx(0, abs=1e-12)
    m.y.value += 3e-7
    assert emlopt.check(m) == pytest.approx(3e-7)
    m.x.value, m.y.value = 3.01, 7.02
    assert emlopt.check(m, tolerance=0.1) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"y": 7.001}, "y is 7.001, but the LinearRegression of line.* predicts 7"),
        ({"count": 3}, "the constraint cap is broken by 1"),
        ({"count": 1.5}, "count is 1.5, which is not in"),
        ({"x": -1, "y": -1}, "x is -1, outside its bounds"),
        ({"x": None}, "x has no value"),
        ({"y": float("nan")}, "y is nan"),
    ],
)
def test_it_names_what_does_not_hold(changes, named):
    m = line_model()
    for name, value in changes.items():
        m.component(name).set_value(value, skip_validation=True)
    with pytest.raises(emlopt.SolverError, match=named):
        emlopt.check(m)


def test_it_takes_constraints_that_solve_does_not():
    m = line_model()
    m.curve = pyo.Constraint(expr=pyo.log(m.y) <= 2)
    assert emlopt.check(m) < 1e-12
    m.curve.set_value(pyo.log(m.y) <= 1.9)
    with pytest.raises(emlopt.SolverError, match="curve"):
        emlopt.check(m)


def test_it_sees_an_ordered_set_and_a_small_miss_among_large_terms():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), domain=pyo.Binary, initialize={0: 1, 1: 0, 2: 1})
    m.weight = pyo.Constraint(expr=(1e10 + 3) * m.x[0] + (1e10 + 1) * m.x[2] <= 2e10 + 1)
    with pytest.raises(emlopt.SolverError, match="weight is broken by 3"):
        emlopt.check(m)
    m.weight.deactivate()
    m.adjacent = pyo.SOSConstraint(var=m.x, sos=2)
    with pytest.raises(emlopt.SolverError, match="adjacent"):
        emlopt.check(m)


def test_it_asks_the_model_as_it_is_now():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-1, 1))
    m.net = emlopt.Predictor(net := random_mlp([2, 6, 1]), m.x)
    m.goal = pyo.Objective(expr=m.net.output)
    emlopt.formulate(m)
    solve_plainly(m)
    assert emlopt.check(m) < 1e-6
    net.intercepts_[-1] += 0.25
    assert emlopt.check(m, tolerance=1) == pytest.approx(0.25)


def test_it_asks_predict_for_a_required_class():
    model = LogisticRegression().fit([[0.0], [1.0]], ["no", "yes"])
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(-5, 5))
    m.p = emlopt.Predictor(model, m.x)
    m.p.require_class("yes")
    emlopt.solve(m)
    m.x.value = -4
    m.p.output.set_values(dict(enumerate(model.predict_proba([[-4.0]])[0])))
    with pytest.raises(emlopt.SolverError, match="does not predict the class"):
        emlopt.check(m)


def test_solve_takes_back_values_that_rest_on_a_misreading(monkeypatch):
    def misread(host, predictors):
        problem = read(host, predictors)
        problem.program.row_upper[:] += 1
        return problem

    read, m = preparation.compile_problem, line_model()
    monkeypatch.setattr(preparation, "compile_problem", misread)
    with pytest.raises(emlopt.SolverError, match="cap is broken by 1"):
        emlopt.solve(m)
    assert (m.x.value, m.y.value, m.count.value) == (3, 7, 2)


def test_solve_drops_the_duals_of_an_earlier_solve():
    m = line_model()
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    m.dual[m.cap] = np.pi
    assert emlopt.solve(m).objective == pytest.approx(16)
    assert not m.dual
