"""Annealing on users' own assignment models."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import random_mlp
from sklearn.ensemble import GradientBoostingRegressor

import emlopt

JOBS, MACHINES = range(7), range(3)
EVERY = np.eye(3)[list(itertools.product(MACHINES, repeat=7))]


def machines(model, sizes, goal):
    """Each machine's output depends on two sums over its jobs. The capacities leave room for single moves."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(JOBS, MACHINES, domain=pyo.Binary)
    m.one = pyo.Constraint(JOBS, rule=lambda m, j: sum(m.x[j, k] for k in MACHINES) == 1)
    m.room = pyo.Constraint(MACHINES, rule=lambda m, k: sum(m.x[j, k] for j in JOBS) <= 3)
    m.apart = pyo.Constraint(MACHINES, rule=lambda m, k: m.x[0, k] + m.x[1, k] <= 1)
    m.y, m.span, m.late = pyo.Var(MACHINES), pyo.Var(), pyo.Var(MACHINES, domain=pyo.Binary)
    m.net = emlopt.Predictor(model, [[sum(own[j] * m.x[j, k] for j in JOBS) for own in sizes] for k in MACHINES], m.y)
    outputs = model.predict((sizes @ EVERY).swapaxes(1, 2).reshape(-1, 2)).reshape(-1, 3)
    level = float(np.quantile(outputs, 0.3)) + 1e-4
    if goal == "span":
        m.longest = pyo.Constraint(MACHINES, rule=lambda m, k: m.span >= m.y[k])
    if goal == "late":
        m.due = pyo.Constraint(MACHINES, rule=lambda m, k: m.y[k] <= level + 50 * m.late[k])
    m.cost = pyo.Objective(expr={"span": m.span, "late": sum(m.late.values()), "sum": m.y[0] + 2 * m.y[1]}[goal])
    costs = {"span": outputs.max(axis=1), "late": (outputs > level).sum(axis=1), "sum": outputs @ [1, 2, 0]}[goal]
    return m, costs[(EVERY.sum(axis=1) <= 3).all(axis=1) & (EVERY[:, :2].sum(axis=1) <= 1).all(axis=1)].min()


@pytest.mark.parametrize("goal", ["span", "late", "sum"])
@pytest.mark.parametrize("kind", ["network", "trees"])
def test_annealing_alone_finds_the_optimum_of_enumeration(kind, goal):
    random = np.random.default_rng(0)
    seen = random.uniform(-2, 2, (100, 2))
    trees = GradientBoostingRegressor(n_estimators=6, random_state=0).fit(seen, np.sin(seen).sum(axis=1))
    m, best = machines(random_mlp([2, 6, 1], 1) if kind == "network" else trees, random.uniform(-1, 1, (2, 7)), goal)
    found = emlopt.solve(m.clone(), time_limit=60, method="annealing").objective
    result = emlopt.solve(m, time_limit=60)
    assert result.status == "optimal" and result.method.startswith("annealing")
    assert found == pytest.approx(best, abs=1e-6) and result.objective == pytest.approx(best, abs=1e-6)
