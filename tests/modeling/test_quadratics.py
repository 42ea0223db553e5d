"""Quadratic objectives and constraints, on HiGHS as on the solvers that take them."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hosts import SOLVERS, assert_feasible, box_model, grid, random_mlp, solve_plainly
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor

import emlopt

every_solver = pytest.mark.parametrize("solver", SOLVERS)


@every_solver
def test_a_stationary_point_is_not_taken_for_the_optimum(solver):
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 3)), pyo.Var(bounds=(0, 3))
    m.sum = pyo.Constraint(expr=m.x + m.y <= 3)
    m.goal = pyo.Objective(expr=-m.x * m.y)
    assert emlopt.solve(m, solver).objective == pytest.approx(-2.25, rel=1e-4)


@every_solver
def test_a_convex_objective_needs_no_bounds(solver):
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(), pyo.Var()
    m.goal = pyo.Objective(expr=(m.x + m.y - 30) ** 2 + (m.x - 2 * m.y) ** 2 + 1000)
    result = emlopt.solve(m, solver)
    assert (result.status, result.objective) == ("optimal", pytest.approx(1000, rel=1e-4))


@pytest.mark.parametrize("seed", range(12))
def test_random_quadratic_programs_match_gurobi_through_pyomo(seed):
    rng = np.random.default_rng(seed)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(4), bounds=(-2, 3))
    m.x[0].domain = [pyo.Reals, pyo.Integers, pyo.Binary][seed % 3]

    def form():
        pairs = rng.integers(4, size=(3, 2)).tolist()
        return sum(rng.normal() * m.x[a] * m.x[b] + rng.normal() * m.x[a] for a, b in pairs)

    m.curved = pyo.Constraint(expr=form() == 0 if seed % 4 == 0 else form() <= 0.5)
    m.flat = pyo.Constraint(expr=sum(m.x.values()) <= 2)
    m.goal = pyo.Objective(expr=form() + form() - 5)
    expected, result = solve_plainly(m.clone(), "gurobi_direct"), emlopt.solve(m)
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected, rel=1.1e-4))
    assert_feasible(m)


@every_solver
def test_cross_prices_match_a_grid(solver):
    net = random_mlp([2, 6, 5, 2], seed=2)
    m = box_model(net, 2, 0.5, 3)
    m.goal.expr = 20 + sum(m.x[i] * m.net.output[i] for i in range(2))
    m.disc = pyo.Constraint(expr=m.x[0] ** 2 + m.x[1] ** 2 <= 9)
    points = grid(*[np.linspace(0.5, 3, 601)] * 2)
    points = points[(points**2).sum(axis=1) <= 9]
    best = 20 + (points * net.predict(points)).sum(axis=1).max()
    result = emlopt.solve(m, solver)
    assert result.status == "optimal"
    assert best * (1 - 1e-4) <= result.objective <= best + 0.05
    assert_feasible(m)


FREIGHT = {
    "Great_Lakes": 0.3,
    "Midsouth": 0.1,
    "Northeast": 0.4,
    "Northern_New_England": 0.5,
    "SouthCentral": 0.3,
    "Southeast": 0.2,
    "West": 0.2,
    "Plains": 0.2,
}


def avocado(data_dir, regressor):
    sales = pd.read_csv(data_dir / "avocado" / "HAB_data_2015to2022.csv").query("region != 'Total_US'")
    features = [sales.price, (sales.year - 2019) / 2, sales.peak, *(sales.region == r for r in FREIGHT)]
    regressor.fit(np.column_stack(features), sales.units_sold)
    sold = sales.groupby("region").units_sold
    m = pyo.ConcreteModel()
    m.price = pyo.Var(FREIGHT, bounds=(0, 2))
    m.shipped = pyo.Var(FREIGHT, bounds=lambda _, r: (sold.min()[r], sold.max()[r]))
    m.sold, m.demand = pyo.Var(FREIGHT, domain=pyo.NonNegativeReals), pyo.Var(list(FREIGHT))
    rows = [[m.price[r], 1.5, 1, *(int(r == other) for other in FREIGHT)] for r in FREIGHT]
    m.market = emlopt.Predictor(regressor, rows, m.demand)
    m.supply = pyo.Constraint(expr=sum(m.shipped.values()) == 30)
    m.stocked = pyo.Constraint(FREIGHT, rule=lambda m, r: m.sold[r] <= m.shipped[r])
    m.wanted = pyo.Constraint(FREIGHT, rule=lambda m, r: m.sold[r] <= m.demand[r])
    m.profit = pyo.Objective(
        expr=sum(
            m.price[r] * m.sold[r] - 0.1 * (m.shipped[r] - m.sold[r]) - cost * m.shipped[r]
            for r, cost in FREIGHT.items()
        ),
        sense=pyo.maximize,
    )
    return m


@every_solver
def test_avocado_gives_the_published_optimum(data_dir, solver):
    m = avocado(data_dir, LinearRegression())
    result = emlopt.solve(m, solver, gap=1e-8)
    assert (result.status, result.objective) == ("optimal", pytest.approx(42.508291, abs=1e-6))
    assert_feasible(m)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_avocado_with_a_network_agrees_across_solvers(data_dir):
    m = avocado(data_dir, MLPRegressor(hidden_layer_sizes=(32, 32), max_iter=60, random_state=0))
    highs, scip = emlopt.solve(m, "highs"), emlopt.solve(m, "scip")
    assert (highs.status, highs.objective) == ("optimal", pytest.approx(scip.objective, rel=1e-4))
