"""A change of units, or a bound that does not bind, must not change the answer."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import random_mlp
from sklearn.tree import DecisionTreeRegressor

import emlopt
from emlopt.solvers.numerics.scaling import solve_scaled

pytestmark = pytest.mark.filterwarnings("ignore")


def trained(kind, width, seed):
    if kind == "net":
        return random_mlp([width, 5, 4, 1], seed)
    random = np.random.default_rng(seed)
    points = random.uniform(0, 4, (60, width))
    return DecisionTreeRegressor(max_depth=4, random_state=0).fit(points, points.sum(axis=1) + random.normal(size=60))


def plants(kind, rows, width, seed=0):
    """The model, its use of a resource, and its yield."""
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(range(rows), range(width), bounds=(0, 4)), pyo.Var(range(rows))
    m.rules = pyo.ConstraintList()
    m.learned = emlopt.Predictor(trained(kind, width, seed), [list(m.x[row, :]) for row in range(rows)], m.y)
    return m, sum(m.x.values()), sum(m.y.values())


def assert_optimum(m, plain, unit=1.0, **options):
    """`m` has the maximum of `plain`, in multiples of `unit`."""
    expected = emlopt.solve(plain, gap=1e-7, method="milp", threads=1).objective
    result = emlopt.solve(m, time_limit=10, threads=1, **options)
    assert result.status == "optimal"
    assert result.objective / unit == pytest.approx(expected, rel=2e-4)
    assert result.bound / unit >= expected - 1e-6 * abs(expected)


def bought_capacity(kind, width, money, most, seed):
    m, use, gain = plants(kind, 3, width, seed)
    m.spent = pyo.Var(range(2), bounds=(0, most * money))
    m.rules.add(use <= 1 + (m.spent[0] + 0.5 * m.spent[1]) / money)
    m.rules.add(m.spent[0] + m.spent[1] <= 3 * money)
    m.goal = pyo.Objective(expr=gain + use - (0.1 * m.spent[0] + 0.02 * m.spent[1]) / money, sense=pyo.maximize)
    return m


@pytest.mark.parametrize("method", ["auto", "milp"])
def test_a_wide_variable_with_a_tiny_coefficient_is_used(method):
    assert_optimum(bought_capacity("tree", 2, 1e10, 10, 61), bought_capacity("tree", 2, 1, 10, 61), method=method)


@pytest.mark.parametrize("kind", ["net", "tree"])
def test_the_decomposition_takes_a_budget_in_small_units(kind):
    assert_optimum(bought_capacity(kind, 1, 1e8, 1e4, 26), bought_capacity(kind, 1, 1, 1e4, 26))


@pytest.mark.parametrize("width", [1, 2])
def test_the_decomposition_takes_a_profit_with_loose_bounds(width):
    def model(bounds):
        m, use, gain = plants("net", 4, width)
        m.profit = pyo.Var(bounds=bounds)
        m.rules.add(use <= 5)
        m.rules.add(m.profit == gain + 0.3 * use)
        m.goal = pyo.Objective(expr=m.profit, sense=pyo.maximize)
        return m

    assert_optimum(model((-1e12, 1e12)), model((None, None)))


@pytest.mark.parametrize("penalty", [1e6, 1e9])
def test_entering_a_leaf_does_not_pay_a_penalty(penalty):
    def model(penalty, most, money):
        m, use, gain = plants("tree", 3, 1)
        m.bought, m.overtime = pyo.Var(bounds=(0, 3 * money)), pyo.Var(bounds=(0, most))
        m.rules.add(use <= 1 + m.bought / money + m.overtime)
        m.goal = pyo.Objective(expr=gain - penalty * m.overtime - 0.2 * m.bought / money, sense=pyo.maximize)
        return m

    assert_optimum(model(penalty, 1e9, 8000), model(0, 0, 1))


def with_overtime(penalty, most, unit=1.0):
    m, use, gain = plants("tree", 5, 1)
    m.overtime, m.bought = pyo.Var(bounds=(0, most)), pyo.Var(bounds=(0, 3))
    m.rules.add(use <= 4 + m.overtime + m.bought)
    m.goal = pyo.Objective(expr=unit * (gain - penalty * m.overtime - 0.2 * m.bought), sense=pyo.maximize)
    return m


@pytest.mark.parametrize(("penalty", "most"), [(10, 1e9), (1e6, 1)])
def test_a_slack_does_not_widen_the_gap_of_a_small_objective(penalty, most):
    assert_optimum(with_overtime(penalty, most, 1e-7), with_overtime(0, 0), 1e-7)


def mixed_inputs(seed, scaled):
    """Rows over three inputs and two budgets. Each of them has a unit of its own."""
    random, m = np.random.default_rng(seed), pyo.ConcreteModel()
    powers = random.choice([-3, 0, 4, 7], 3), random.choice([0, 6, 8, 10], 2), random.choice([0, 0, 4, 7], 4)
    unit, row_unit = np.split(10.0 ** (scaled * np.concatenate(powers)), [5])
    most = np.append(random.choice([2, 20, 1e4, 0], 3), [random.choice([2, 100, 0])] * 2)
    m.x = pyo.Var(range(5), bounds=lambda _, j: (0, most[j] * unit[j] or None))
    net, m.rules, inside = random_mlp([3, 5, 1], seed), pyo.ConstraintList(), random.uniform(size=5)
    net.coefs_[0] /= unit[:3, None]
    m.net = emlopt.Predictor(net, [m.x[j] for j in range(3)])
    for row in range(random.integers(2, 5)):
        weights = random.normal(size=5) * (random.random(5) < 0.6 if row else 1)
        weights[random.integers(5)] = 1
        body = sum(w * x for w, x in zip(row_unit[row] * weights / unit, m.x.values(), strict=True))
        side = row_unit[row] * (weights @ inside)
        m.rules.add(body <= side + 0.1 * row_unit[row] if random.random() < 0.8 else body == side)
    m.goal = pyo.Objective(expr=m.net.output[0] + 5 * m.x[0] / unit[0], sense=pyo.maximize)
    return m


def test_bounds_by_lp_keep_the_optimum_in_mixed_units():
    assert_optimum(mixed_inputs(251, scaled=True), mixed_inputs(251, scaled=False))


@pytest.mark.parametrize("defined", [False, True])
def test_a_solver_that_a_huge_penalty_blinds_gets_a_second_opinion(defined, monkeypatch):
    def solved(penalty):
        m, use, gain = plants("net", 3, 2)
        m.over, m.cost = pyo.Var(bounds=(0, 1)), pyo.Var()
        m.rules.add(use <= 7 + m.over)
        if defined:
            m.rules.add(m.cost == penalty * m.over - gain)
        m.goal = pyo.Objective(expr=m.cost if defined else penalty * m.over - gain)
        return emlopt.solve(m, method="milp")

    def blinded(backend, program, tight, settings):
        """HiGHS does this only now and then. Here any huge entry makes it call a poor solution optimal."""
        if max(np.abs(program.cost).max(), np.abs(program.matrix.data).max()) < 1e8:
            return solve_scaled(backend, program, tight, settings)
        poor = solve_scaled(backend, replace(program, cost=1.0 * (program.upper == 1) * ~tight), tight, settings)
        return replace(poor, bound=program.objective(poor.x))

    truth = solved(1e3)
    monkeypatch.setattr("emlopt.solvers.numerics.penalties.solve_scaled", blinded)
    result = solved(1e9)
    assert result.status == "optimal" and result.objective == pytest.approx(truth.objective, rel=2e-4)
