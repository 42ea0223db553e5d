"""The dense simplex method and its branch and bound against HiGHS.

Only compiled code can call these kernels, and compiling a caller takes many seconds. So the interpreter runs them.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from emlopt.solvers.dense import simplex
from emlopt.solvers.dense.branch_and_bound import Branches, Goal, branch_and_bound
from emlopt.solvers.dense.simplex import COST, CUT_OFF, FAILED, INFEASIBLE, IS_STOPPED, OPTIMAL, WORK_LEFT
from emlopt.solvers.jit.kernels import _interpreted

start, set_cost, solve, restrict, least_cost, search = map(
    _interpreted,
    (simplex.start, simplex.set_cost, simplex.solve, simplex.restrict, simplex.least_cost, branch_and_bound),
)


class SmallLp(NamedTuple):
    """Each column runs from 0 to 1."""

    cost: np.ndarray
    matrix: np.ndarray
    row_lower: np.ndarray
    row_upper: np.ndarray


def random_lp(seed, columns=8, rows=5):
    """Every third has whole coefficients, for ties, and every fourth has sides that may leave no solution."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows + 1, columns)) * (random.random((rows + 1, columns)) < 0.7)
    matrix = matrix.round() if seed % 3 == 0 else matrix
    middle = matrix[1:] @ random.random(columns) + (seed % 4 == 0) * random.normal(size=rows)
    reach = random.random(rows) * (random.random(rows) < 0.85)
    lower = np.where(random.random(rows) < 0.4, -np.inf, middle - reach)
    return SmallLp(matrix[0], matrix[1:], lower, middle + reach)


def tableau_of(lp):
    rows, columns = lp.matrix.shape
    body = np.vstack([np.zeros(columns), lp.matrix, lp.cost])
    lower = np.concatenate([np.zeros(columns), np.maximum(lp.row_lower, -100), [-100, -100]])
    upper = np.concatenate([np.ones(columns), lp.row_upper, [100, 100]])
    tableau = start(body, np.zeros(len(body)), lower, upper, np.ones(len(body)), np.array([1e9, 0.0]))
    assert set_cost(tableau, columns + rows, 1.0, columns + rows, 0.0)
    return tableau


def highs_optimum(lp, upper=1.0, steps=None):
    """A column with `steps` takes only that many equal steps from 0 to 1."""
    steps = np.zeros(len(lp.cost)) if steps is None else steps
    scale = np.maximum(steps, 1)
    rows = LinearConstraint(lp.matrix / scale, lp.row_lower, lp.row_upper)
    options = {"mip_rel_gap": 0, "presolve": False}
    result = milp(
        lp.cost / scale, constraints=rows, bounds=Bounds(0, upper * scale), integrality=steps > 0, options=options
    )
    return result.fun if result.success else np.inf


def dense_optimum(tableau):
    status = solve(tableau, np.inf)
    assert status in (OPTIMAL, INFEASIBLE)
    return least_cost(tableau) if status == OPTIMAL else np.inf


def assert_solves(lp, values):
    x = values[: len(lp.cost)]
    assert (np.abs(x - 0.5) <= 0.5 + 1e-7).all() and lp.cost @ x == pytest.approx(values[COST], abs=1e-7)
    assert (lp.row_lower - 1e-7 <= lp.matrix @ x).all() and (lp.matrix @ x <= lp.row_upper + 1e-7).all()


def test_the_simplex_method_agrees_with_highs_also_after_a_bound_changes():
    optima = []
    for seed in range(80):
        lp = random_lp(seed)
        tableau = tableau_of(lp)
        optima.append(dense_optimum(tableau))
        assert optima[-1] == pytest.approx(highs_optimum(lp), abs=1e-6), seed
        if optima[-1] < np.inf:
            assert_solves(lp, tableau.value)
            upper = np.ones(len(lp.cost))
            column = tableau.value[: len(upper)].argmax()
            upper[column] = 0.25
            restrict(tableau, column, 0.0, 0.25)
            assert dense_optimum(tableau) == pytest.approx(highs_optimum(lp, upper), abs=1e-6), seed
    assert 0 < np.isinf(optima).sum() < len(optima) / 2


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_solve_that_ends_early_still_gives_a_bound(seed):
    lp = random_lp(seed)
    optimum = highs_optimum(lp)
    tableau = tableau_of(lp)
    cutoff = (least_cost(tableau) + optimum) / 2
    assert solve(tableau, cutoff) == CUT_OFF and cutoff <= least_cost(tableau) <= optimum + 1e-7
    for entry in (WORK_LEFT, IS_STOPPED):
        tableau = tableau_of(lp)
        tableau.work_limit[entry] = 1.0
        assert solve(tableau, np.inf) == FAILED and least_cost(tableau) <= optimum + 1e-7


@pytest.mark.parametrize("most_nodes", [2, 10_000])
def test_branch_and_bound_agrees_with_highs_on_integers_and_pairs(most_nodes):
    steps = np.array([1, 2, 5, 0, 0, 0, 0, 0, 0, 0])
    pairs = [(3, 4), (5, 6)]
    branched = 0
    for seed in range(16):
        lp = random_lp(seed, columns=len(steps), rows=4)
        tableau = tableau_of(lp)
        if solve(tableau, np.inf) != OPTIMAL:
            continue
        # The cost is never dropped, so it can stand for the variable that a pair implies.
        implied = len(tableau.value) - 1
        lines = [(k, -1, steps[k], k) for k in np.flatnonzero(steps)] + [(a, b, implied, a) for a, b in pairs]
        choices = Branches(*np.array(lines).T)
        best = np.empty(len(tableau.value))
        pseudocosts = np.zeros((len(steps), 2, 2))
        goal = Goal(np.inf, 0.0, 0.0, 1e-9)
        _, open_bounds, closed, nodes = search(tableau, choices, goal, pseudocosts, 1.0, most_nodes, best)
        uppers = [1.0 - np.isin(np.arange(len(steps)), zeros) for zeros in itertools.product(*pairs)]
        optimum = min(highs_optimum(lp, upper, steps) for upper in uppers)
        assert min([closed, *open_bounds]) <= optimum + 1e-5 and optimum <= best[COST] + 1e-5, seed
        if nodes < most_nodes:
            assert not len(open_bounds) and best[COST] == pytest.approx(optimum, abs=1e-5), seed
        if best[COST] < np.inf:
            assert_solves(lp, best)
        branched += nodes > 1
    assert branched >= 8
