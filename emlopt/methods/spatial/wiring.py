"""A program and its batches -> one circuit."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.batch import Batch
from emlopt.methods.spatial.circuit import DECISION
from emlopt.methods.spatial.units import Units, Wired
from emlopt.presolve.ordering import causal_order
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import ProductLink
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import demands, propagated

LARGEST_RANGE = 1e15


def wire(original: Program, presolved: Program, batches: list[Batch]) -> Wired | None:
    """None if the problem is no function of decisions that each have a bound."""
    order = causal_order(presolved, [*batches, ProductLink(presolved.products)])
    if order is None:
        return None
    step, units = order.step, Units(original.size)
    decisions = np.flatnonzero(step == 0)
    lower, upper = (side[decisions] for side in _useful_bounds(presolved, batches))
    if not (upper - lower < LARGEST_RANGE).all():
        return None
    units.define(decisions, DECISION, 0, Linear.fixed(np.zeros(len(decisions))))
    units.add_computed(original, presolved.products, batches, order)
    bounded = replace(original, lower=original.lower.copy(), upper=original.upper.copy())
    bounded.lower[decisions], bounded.upper[decisions] = lower, upper
    rows = np.delete(np.arange(len(original.row_lower)), order.definitions[:, 0])
    return units.finish(
        bounded, rows, Linear(csr_array(original.cost[None]), np.array([original.offset])), int(step.max()) + 1
    )


def _useful_bounds(program: Program, batches: list[Batch]) -> tuple[Floats, Floats]:
    """A column that no model reads, such as a slack, need go no further than the cost or some row can want."""
    implied = propagated(program)
    lower, upper, (first, last) = implied.lower, implied.upper, demands(implied)
    for columns in (program.products, *(batch.inputs[:, batch.read] for batch in batches)):
        first[columns], last[columns] = -np.inf, np.inf
    anchor = np.clip(0.0, lower, upper)
    first, last = np.minimum(first, anchor), np.maximum(last, anchor)
    first, last = np.where(program.integer, np.floor(first), first), np.where(program.integer, np.ceil(last), last)
    return np.where(program.cost <= 0, np.maximum(lower, first), lower), np.where(
        program.cost >= 0, np.minimum(upper, last), upper
    )
