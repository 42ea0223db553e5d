"""A program and its batches -> one circuit, for a search in the reduced space of the decisions.

Every column that a model, a product or an equation computes is eliminated, so branch and bound has only the decisions
to branch on (Bongartz and Mitsos, 2017, "Deterministic global optimization of process flowsheets in a reduced space
using McCormick relaxations"). The rows that define no column remain as constraints.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from emlopt import tuning
from emlopt.graph.batch import Batch
from emlopt.methods.spatial.circuit import DECISION
from emlopt.methods.spatial.units import Units, Wired
from emlopt.presolve.ordering import causal_order
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import ProductLink
from emlopt.solvers.program.open_bounds import useful_range
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import propagated


def wire(original: Program, presolved: Program, batches: list[Batch]) -> Wired | None:
    """None if the problem is no function of decisions that each have a bound."""
    order = causal_order(presolved, [*batches, ProductLink(presolved.products)])
    if order is None:
        return None
    units = Units(original.size)
    decisions = np.flatnonzero(order.step == 0)
    lower, upper = (side[decisions] for side in _useful_bounds(presolved, batches))
    if not (upper - lower < tuning.CIRCUIT_LARGEST_RANGE).all():
        return None
    units.define(decisions, DECISION, 0, Linear.fixed(np.zeros(len(decisions))))
    units.add_computed(original, presolved.products, batches, order)
    bounded = replace(original, lower=original.lower.copy(), upper=original.upper.copy())
    bounded.lower[decisions] = lower
    bounded.upper[decisions] = upper
    rows = np.delete(np.arange(len(original.row_lower)), order.definitions[:, 0])
    cost = Linear(csr_array(original.cost[None]), np.array([original.offset]))
    return units.finish(bounded, rows, cost, int(order.step.max()) + 1)


def _useful_bounds(program: Program, batches: list[Batch]) -> tuple[Floats, Floats]:
    """A column that no model reads, such as a slack, need go no further than the cost or some row can want."""
    implied = propagated(program)
    anchor = np.clip(0.0, implied.lower, implied.upper)
    first, last = useful_range(implied, anchor, anchor)
    for columns in (program.products, *(batch.inputs[:, batch.read] for batch in batches)):
        first[columns] = -np.inf
        last[columns] = np.inf
    first = np.where(program.integer, np.floor(first), first)
    last = np.where(program.integer, np.ceil(last), last)
    return np.maximum(implied.lower, first), np.minimum(implied.upper, last)
