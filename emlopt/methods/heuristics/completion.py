"""A program as a function of some of its binaries, which are all that a local search moves.

A column follows from an equation, from a trained model, or from its tightest bound, as the worst of several outputs
does. Continuous columns that follow from none of these are left out with their rows, for the repair to fill in.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.batch import Batch
from emlopt.methods.heuristics.annealing_kernel import FLOOR, MINIMUM, SOFT_FLOOR, SOFT_MINIMUM
from emlopt.methods.spatial.circuit import DECISION, LINEAR
from emlopt.methods.spatial.units import Units, Wired, solved_for
from emlopt.presolve.ordering import Order
from emlopt.solvers.arrays import Bools, Ints
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import Link, ProductLink, output_columns
from emlopt.solvers.program.program import Program

UNKNOWN, CONSTANT = -1, 1


@dataclass(frozen=True, eq=False)
class _Derivation(Order):
    # (count, 2): an inequality, and the column that it bounds.
    bounds: Ints


def _derivation(program: Program, links: Sequence[Link], moved: Ints) -> _Derivation:
    step = np.where(program.lower == program.upper, CONSTANT, UNKNOWN)
    # A residual stands for the rounding of a sum. It is too small to be worth a move, and is left at zero.
    row, column = program.matrix[program.sums[:, 0]].nonzero()
    width = program.upper - program.lower
    is_small = (program.lower == -program.upper)[column] & (width[column] < 1e-3 * width[program.sums[row, 1]])
    step[column[is_small & ~program.integer[column]]] = CONSTANT
    computed, read = np.zeros((2, program.size), dtype=bool)
    for link in links:
        computed[link.outputs] = read[link.inputs] = True
    step[computed], step[moved] = UNKNOWN, 0
    pattern, equation = (program.matrix != 0).astype(np.int64), program.row_lower == program.row_upper
    definitions, bounds, clock = [np.empty((0, 2), dtype=np.int64)], [np.empty((0, 2), dtype=np.int64)], CONSTANT
    while True:
        unknown, clock = step == UNKNOWN, clock + 1
        for link in links:
            step[link.outputs[~unknown[link.inputs].any(axis=1) & unknown[link.outputs].any(axis=1)]] = clock
        missing = pattern @ unknown
        rows = np.flatnonzero(missing == 1)
        pairs = np.column_stack([rows, (pattern @ (np.arange(program.size) * unknown))[rows]])
        pairs = pairs[~computed[pairs[:, 1]]]
        solved = pairs[equation[pairs[:, 0]]]
        definitions.append(solved[np.unique(solved[:, 1], return_index=True)[1]])
        step[solved[:, 1]] = clock
        if (step == clock).any():
            continue
        # A column waits for all its rows, unless a model or, last of all, the cost cannot do without it.
        turns = read, (missing > 1) @ pattern == 0, program.cost != 0
        if (wanted := next((own for turn in turns if (own := turn[pairs[:, 1]]).any()), None)) is None:
            return _Derivation(step, np.vstack(definitions), np.vstack(bounds))
        bounds.append(pairs[wanted])
        step[pairs[wanted, 1]] = clock


def derive(program: Program, batches: list[Batch], moved: Ints) -> Wired | None:
    """The last two units are a guide, which is the cost with its steps and plateaus smoothed, and the cost itself."""
    links: list[Link] = [*batches, ProductLink(program.products)]
    derivation, units = _derivation(program, links, moved), Units(program.size)
    step, unknown = derivation.step, derivation.step == UNKNOWN
    if unknown[output_columns(links)].any() or (unknown & (program.integer | (program.cost != 0))).any():
        return None
    units.define(moved, DECISION, 0, Linear.fixed(np.zeros(len(moved))))
    constant = np.flatnonzero(unknown | (step == CONSTANT))
    units.define(constant, LINEAR, CONSTANT, Linear.fixed(np.clip(0.0, program.lower, program.upper)[constant]))
    units.add_computed(program, program.products, batches, derivation)
    easing, met = _add_bounded(units, program, derivation)
    checked = abs(program.matrix) @ unknown == 0
    checked[derivation.definitions[:, 0]] = checked[met] = False
    cost = Linear(csr_array(program.cost[None]), np.array([program.offset]))
    return units.finish(program, np.flatnonzero(checked), Linear.stacked([cost + easing, cost]), int(step.max()) + 1)


def _add_bounded(units: Units, program: Program, derivation: _Derivation) -> tuple[Linear, Ints]:
    """Put each column at the bound that the cost pushes it to, or else at its upper one, if rows give it any.

    Returns the guide less the cost, and the rows that need no check.
    """
    (row, column), step = derivation.bounds.T, derivation.step
    if not len(row):
        return Linear.fixed(np.zeros(1)), row
    rising = program.matrix[row, column] > 0
    caps, floors = (np.where(own, program.row_upper[row], program.row_lower[row]) for own in (rising, ~rising))
    columns, owner = np.unique(column, return_inverse=True)
    capped: Bools = np.bincount(owner, np.isfinite(caps)) > 0
    side = np.where(program.cost[columns] != 0, -np.sign(program.cost[columns]), np.where(capped, 1.0, -1.0))
    limit = np.where(side[owner] > 0, caps, floors)
    used = np.isfinite(limit)
    limits = solved_for(program.matrix, row[used], column[used], limit[used]) * side[owner[used]]
    own_bound = np.minimum(np.where(side > 0, program.upper[columns], -program.lower[columns]), 1e30)
    each = Linear.of(units.add(LINEAR, step[column[used]], limits)).summed(owner[used], len(columns)) + Linear.fixed(
        own_bound
    )
    hard, whole = units.add(MINIMUM, step[columns], each).copy(), program.integer[columns]
    soft, paid = hard.copy(), ~whole & (program.cost[columns] != 0)
    soft[paid] = units.add(SOFT_MINIMUM, step[columns[paid]], each[paid])
    soft[whole], hard[whole] = [
        units.add(kind, step[columns[whole]], Linear.of(hard[whole])) for kind in (SOFT_FLOOR, FLOOR)
    ]
    units.define(columns, LINEAR, step[columns], Linear.of(hard) * side)
    easing = (Linear.of(soft) - Linear.of(hard)) * (side * program.cost[columns])
    return easing.summed(0 * columns, 1), row[used & np.isinf(caps - floors)]
