"""Solution completion: a program as a function of some of its binaries, which are all that a local search moves.

The other columns are functionally dependent on those, like the invariants of constraint-based local search (Van
Hentenryck and Michel, 2005, "Constraint-Based Local Search"). A column follows from an equation, from a trained model,
or from its tightest bound, as the worst of several outputs does. Continuous columns that follow from none of these are
left out with their rows, for the repair to fill in.
"""

import numpy as np
from scipy.sparse import csr_array

from emlopt import tuning
from emlopt.graph.batch import Batch
from emlopt.methods.heuristics.annealing_kernel import FLOOR, MINIMUM, SOFT_FLOOR, SOFT_MINIMUM
from emlopt.methods.spatial.circuit import DECISION, LINEAR
from emlopt.methods.spatial.units import Units, Wired, solved_for
from emlopt.presolve.ordering import CONSTANT, UNKNOWN, CompletionOrder, completion_order
from emlopt.solvers.arrays import Bools, Ints
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import Link, ProductLink, output_columns
from emlopt.solvers.program.program import Program


def derive(program: Program, batches: list[Batch], moved: Ints) -> Wired | None:
    """The last two units are a guide, which is the cost with its steps and plateaus smoothed, and the cost itself."""
    links: list[Link] = [*batches, ProductLink(program.products)]
    order = completion_order(program, links, moved)
    unknown = order.step == UNKNOWN
    if unknown[output_columns(links)].any() or (unknown & (program.integer | (program.cost != 0))).any():
        return None
    units = Units(program.size)
    units.define(moved, DECISION, 0, Linear.fixed(np.zeros(len(moved))))
    constant = np.flatnonzero(unknown | (order.step == CONSTANT))
    units.define(constant, LINEAR, CONSTANT, Linear.fixed(np.clip(0.0, program.lower, program.upper)[constant]))
    units.add_computed(program, program.products, batches, order)
    easing, met = _add_bounded(units, program, order)
    checked = abs(program.matrix) @ unknown == 0
    checked[order.definitions[:, 0]] = False
    checked[met] = False
    cost = Linear(csr_array(program.cost[None]), np.array([program.offset]))
    costs = Linear.stacked([cost + easing, cost])
    return units.finish(program, np.flatnonzero(checked), costs, int(order.step.max()) + 1)


def _add_bounded(units: Units, program: Program, order: CompletionOrder) -> tuple[Linear, Ints]:
    """Put each column at the bound that the cost pushes it to, or else at its upper one, if rows give it any.

    Returns the guide less the cost, and the rows that need no check.
    """
    row, column = order.bounds.T
    if not len(row):
        return Linear.fixed(np.zeros(1)), row
    rising = program.matrix[row, column] > 0
    caps = np.where(rising, program.row_upper[row], program.row_lower[row])
    floors = np.where(rising, program.row_lower[row], program.row_upper[row])
    columns, owner = np.unique(column, return_inverse=True)
    cost = program.cost[columns]
    step = order.step[columns]
    capped: Bools = np.bincount(owner, np.isfinite(caps)) > 0
    # 1 for a column that goes up, and -1 for one that goes down. Times its side, each is the minimum of its limits.
    side = np.where(cost != 0, -np.sign(cost), np.where(capped, 1.0, -1.0))
    row_side = np.where(side[owner] > 0, caps, floors)
    used = np.isfinite(row_side)
    row_limits = solved_for(program.matrix, row[used], column[used], row_side[used]) * side[owner[used]]
    row_units = units.add(LINEAR, order.step[column[used]], row_limits)
    column_bound = np.minimum(
        np.where(side > 0, program.upper[columns], -program.lower[columns]), tuning.COMPLETION_OPEN_BOUND
    )
    limits = Linear.of(row_units).summed(owner[used], len(columns)) + Linear.fixed(column_bound)

    hard = units.add(MINIMUM, step, limits).copy()
    soft = hard.copy()
    whole = program.integer[columns]
    paid = ~whole & (cost != 0)
    soft[paid] = units.add(SOFT_MINIMUM, step[paid], limits[paid])
    soft[whole] = units.add(SOFT_FLOOR, step[whole], Linear.of(hard[whole]))
    hard[whole] = units.add(FLOOR, step[whole], Linear.of(hard[whole]))
    units.define(columns, LINEAR, step, Linear.of(hard) * side)
    easing = (Linear.of(soft) - Linear.of(hard)) * (side * cost)
    return easing.summed(0 * columns, 1), row[used & np.isinf(caps - floors)]
