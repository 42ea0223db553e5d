"""A second opinion on whether a feasible program is unbounded.

When a relaxation is unbounded, SCIP (and Gurobi, with ordered sets) can call a finite solution optimal.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import block_array, csr_array, eye_array

from emlopt import tolerances
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.program.program import OrderedSet, Program


def directions(program: Program) -> Program:
    """The LP of the steps, up to size one, that can be repeated for ever. Products stand still."""
    moves = ~np.isin(np.arange(program.size), program.products)
    return Program(
        cost=program.cost / (np.abs(program.cost).max() or 1.0),
        offset=0.0,
        lower=np.where(moves & np.isinf(program.lower), -1.0, 0.0),
        upper=np.where(moves & np.isinf(program.upper), 1.0, 0.0),
        integer=np.zeros(program.size, dtype=bool),
        matrix=program.matrix,
        row_lower=np.where(np.isinf(program.row_lower), -np.inf, 0.0),
        row_upper=np.where(np.isinf(program.row_upper), np.inf, 0.0),
    )


def has_ray(steps: Program) -> bool:
    """Whether one of the `directions` lowers the cost."""
    if not ((steps.cost * steps.lower < 0) | (steps.cost * steps.upper < 0)).any():
        return False
    solution = WarmLp(steps).solve()
    return solution.status is Status.optimal and is_ray(steps, solution.x)


def is_ray(steps: Program, step: Floats) -> bool:
    """The test is relative: within a solver's absolute tolerance, a small coefficient looks like none."""
    step = np.where(np.abs(step) < tolerances.RAY_STEP_TOLERANCE, 0.0, np.clip(step, steps.lower, steps.upper))
    change, slack = steps.matrix @ step, tolerances.RAY_SLACK * (abs(steps.matrix) @ np.abs(step))
    holds = (change >= steps.row_lower - slack) & (change <= steps.row_upper + slack)
    return bool(holds.all() and steps.cost @ step < -tolerances.RAY_SLACK * (np.abs(steps.cost) @ np.abs(step)))


def point_and_step(program: Program, steps: Program) -> Program:
    """The search for a solution and a step that keep the ordered sets together. The step's columns are first.

    Each set moves to new columns, which are at least as large in size as both the point and the step.
    """
    members = np.concatenate([ordered_set.columns for ordered_set in program.ordered_sets])
    count, pick = len(members), eye_array(program.size, format="csr")[members]
    cover = eye_array(count, format="csr")
    blocks = [
        [steps.matrix, None, None],
        [None, program.matrix, None],
        [pick, None, cover],
        [-pick, None, cover],
        [None, pick, cover],
        [None, -pick, cover],
    ]
    ends = np.cumsum([len(ordered_set.columns) for ordered_set in program.ordered_sets])
    covers = np.split(2 * program.size + np.arange(count), ends[:-1])
    return replace(
        steps,
        cost=np.r_[steps.cost, np.zeros(program.size + count)],
        lower=np.r_[steps.lower, program.lower, np.zeros(count)],
        upper=np.r_[steps.upper, program.upper, np.full(count, np.inf)],
        integer=np.r_[steps.integer, program.integer, np.zeros(count, dtype=bool)],
        matrix=csr_array(block_array(blocks)),
        row_lower=np.r_[steps.row_lower, program.row_lower, np.zeros(4 * count)],
        row_upper=np.r_[steps.row_upper, program.row_upper, np.full(4 * count, np.inf)],
        products=program.products + program.size,
        ordered_sets=tuple(OrderedSet(old.level, new) for old, new in zip(program.ordered_sets, covers, strict=True)),
    )
