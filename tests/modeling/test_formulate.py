"""`formulate`, solved by plain Pyomo solvers."""

import io

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp, solve_plainly
from test_predictor import NET, best_over_first, with_param
from test_solve import pricing

import emlopt


@pytest.mark.parametrize("options", [{"relu": "bigm"}, {"relu": "sos1"}, {"collapse": True}])
def test_price_times_sales_on_plain_gurobi(options):
    net, prices = random_mlp([1, 10, 10, 10, 1]), np.linspace(0.5, 4, 200_001)
    m = pricing(net)
    emlopt.formulate(m, **options)
    best = (prices * net.predict(prices[:, None])).max()
    assert solve_plainly(m, "gurobi_direct") == pytest.approx(best, rel=1e-4)


def test_the_transformation_solves_on_plain_highs_and_leaves_the_original():
    m = with_param()
    assert solve_plainly(pyo.TransformationFactory("emlopt.formulate").create_using(m)) == best_over_first(0.5)
    assert m.net.component("encoding") is None


def test_names_are_readable_and_the_model_exports(tmp_path):
    m = box_model(NET, 2)
    emlopt.formulate(m)
    m.pprint(ostream=(printed := io.StringIO()))
    assert "relu1_active" in printed.getvalue()
    for name in ("m.lp", "m.mps"):
        m.write(str(tmp_path / name), io_options={"symbolic_solver_labels": True})
        assert "relu1_active" in (tmp_path / name).read_text()


def test_a_later_change_cannot_give_a_false_prediction():
    m = with_param()
    emlopt.formulate(m)
    m.x.bounds = -9, 9
    assert solve_plainly(m) == best_over_first(0.5)
    m.season = 2
    assert solve_plainly(m) is None
    assert emlopt.solve(m).objective == best_over_first(2, -9, 9)
    emlopt.formulate(m)
    assert solve_plainly(m) == best_over_first(2, -9, 9)


def test_a_freed_variable_stays_pinned():
    m = with_param()
    m.x.fix(0.3)
    emlopt.formulate(m)
    m.x.unfix()
    assert solve_plainly(m) == pytest.approx(NET.predict([[0.3, 0.5]])[0])


def test_dropping_a_constraint_on_the_output_loses_no_truth():
    m = with_param()
    m.cap = pyo.Constraint(expr=m.net.output <= float(NET.predict([[0, 0.5]])[0]))
    emlopt.formulate(m)
    m.cap.deactivate()
    assert solve_plainly(m) == best_over_first(0.5)


def test_many_rows_with_different_patterns():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-1, 1))
    rows = [[m.x[0], 1], [m.x[0], m.x[1]], [m.x[0] + m.x[1] + m.x[2], 0], [2, 3]]
    m.net = emlopt.Predictor(NET, rows)
    m.goal = pyo.Objective(expr=sum(m.net.output.values()))
    expected = emlopt.solve(m).objective
    emlopt.formulate(m)
    assert solve_plainly(m) == pytest.approx(expected, rel=1e-4)
    predicted = NET.predict([[pyo.value(entry) for entry in row] for row in rows])
    assert [y.value for y in m.net.output.values()] == pytest.approx(predicted, abs=1e-6)


def test_sos1_needs_no_bounds_but_big_m_names_the_open_input():
    m = box_model(NET, 2, None, None)
    with pytest.raises(emlopt.InputError, match=r"x\[0\]"):
        emlopt.formulate(m)
    assert m.net.component("encoding") is None
    emlopt.formulate(m, relu="sos1")
    m.x.fix(40)
    assert solve_plainly(m, "gurobi_direct") == pytest.approx(NET.predict([[40, 40]])[0])
