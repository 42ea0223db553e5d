"""Small programs for the tests of the solvers, and their optima by enumeration."""

import itertools
import math

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.program.program import OrderedSet, Program

INF = math.inf


def make_program(cost, lower=0.0, upper=1.0, rows=(), integer=False, offset=0.0, products=(), sets=()):
    """Each of `rows` is `(lower, coefficients, upper)`, and each of `sets` is `(level, columns)`."""
    size = len(cost)
    return Program(
        cost=np.array(cost, dtype=float),
        offset=offset,
        lower=np.full(size, lower, dtype=float),
        upper=np.full(size, upper, dtype=float),
        integer=np.full(size, integer, dtype=bool),
        matrix=csr_array(np.array([row[1] for row in rows], dtype=float).reshape(len(rows), size)),
        row_lower=np.array([row[0] for row in rows], dtype=float),
        row_upper=np.array([row[2] for row in rows], dtype=float),
        products=np.array(products, dtype=np.int64).reshape(-1, 3),
        ordered_sets=tuple(OrderedSet(level, np.array(columns)) for level, columns in sets),
    )


def random_rows(rng, size):
    """Up to three rows of small integers: one-sided, two-sided, equalities or free."""
    rows = []
    for _ in range(rng.integers(4)):
        low = rng.integers(-4, 2)
        high = low + rng.integers(6)
        rows.append((rng.choice([low, -INF]), rng.integers(-3, 4, size), rng.choice([high, INF])))
    return rows


def knapsack(size, constraints, integer=True, offset=0.0):
    """Feasible at zero. With 100 columns and 30 constraints, no solver proves the optimum in minutes."""
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 100, (constraints, size))
    rows = [(-INF, line, line.sum() / 2) for line in weights]
    return make_program(-weights.mean(axis=0) - 10 * rng.random(size), rows=rows, integer=integer, offset=offset)


def is_feasible(program, x, slack=1e-5):
    activity = program.matrix @ x
    if (x < program.lower - slack).any() or (x > program.upper + slack).any():
        return False
    if (activity < program.row_lower - slack).any() or (activity > program.row_upper + slack).any():
        return False
    for ordered_set in program.ordered_sets:
        nonzero = np.flatnonzero(np.abs(x[ordered_set.columns]) > slack)
        if len(nonzero) and np.ptp(nonzero) >= ordered_set.level:
            return False
    return bool((np.abs(x - np.round(x))[program.integer] <= slack).all())


def least_over(program, points):
    return min((program.cost @ x + program.offset for x in points if is_feasible(program, x)), default=INF)


def vertices(program):
    """Every point where as many independent bounds and rows are tight as there are columns."""
    normals = np.vstack([np.eye(program.size), program.matrix.toarray()])
    sides = np.column_stack([np.r_[program.lower, program.row_lower], np.r_[program.upper, program.row_upper]])
    for tight in map(list, itertools.combinations(range(len(normals)), program.size)):
        if abs(np.linalg.det(normals[tight])) > 1e-9:
            for levels in itertools.product(*sides[tight]):
                if np.isfinite(levels).all():
                    yield np.linalg.solve(normals[tight], levels)
