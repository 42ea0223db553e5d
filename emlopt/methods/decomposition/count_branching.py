"""Branching on an aggregate: how many blocks are high, and not which.

Where many similar blocks each have a low and a high optimum, as under a shared budget with S-shaped returns, the
problem is nearly symmetric. Branching on one block only moves the fractional master solution to its twin. An integer
count of the high blocks cuts that solution off for all of them at once.

Vanderbeck and Wolsey (1996), "An exact algorithm for IP column generation", branch on such sums of columns.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlopt import tuning
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.solvers.arrays import Floats, Ints, run_starts
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


class _Sides(NamedTuple):
    """For each block: the decision above which it is high, or infinity if it has one optimum, and its class."""

    threshold: Floats
    distance_class: Ints


def with_count(
    program: Program, relaxation: PiecewiseRelaxation, weights: Floats, jump: float
) -> tuple[Program, PiecewiseRelaxation]:
    """Copies with a further column that says if a block is high, and integer columns that count those blocks.

    `weights` are the columns' costs at good prices, and `jump` is a typical distance between a block's two optima. One
    count is of all blocks, and the others are of blocks whose optima are about as far apart.
    """
    sides = _sides(relaxation, weights, jump)
    blocks = len(weights)
    builder = Builder(program)
    high = builder.add_columns(np.zeros(blocks), np.ones(blocks))
    counts = builder.add_columns(
        np.zeros(tuning.COUNT_CLASSES + 1), np.full(tuning.COUNT_CLASSES + 1, float(blocks)), integer=True
    )
    total = Linear.of(counts[:1])
    by_class = Linear.of(counts[1:])
    builder.equate(Linear.of(high).summed(sides.distance_class, tuning.COUNT_CLASSES), by_class)
    builder.equate(by_class.summed(np.zeros(tuning.COUNT_CLASSES, dtype=np.int64), 1), total)
    return builder.build(), _with_indicator(relaxation, high, sides.threshold)


def _sample(relaxation: PiecewiseRelaxation, weights: Floats) -> tuple[Floats, Floats]:
    """(blocks, points): a grid of each block's decision, and the block's cost there."""
    cells = relaxation.cells
    firsts = np.flatnonzero(run_starts(cells.row))
    lasts = np.roll(firsts, -1) - 1
    places, costs = np.empty((2, len(weights), tuning.COUNT_GRID_POINTS))
    for index, points in enumerate(np.linspace(cells.lower[firsts], cells.upper[lasts], tuning.COUNT_GRID_POINTS)):
        chosen = relaxation.locate(points)
        values = relaxation.values(chosen, np.clip(points, cells.lower[chosen], cells.upper[chosen]))
        places[:, index] = values[:, 0]
        costs[:, index] = (values * weights).sum(axis=1)
    return places, costs


def _sides(relaxation: PiecewiseRelaxation, weights: Floats, jump: float) -> _Sides:
    places, costs = _sample(relaxation, weights)
    block = np.arange(len(weights))
    best = costs.argmin(axis=1)
    distance = np.abs(places - places[block, best, None])
    reduced_cost = costs - costs[block, best, None]
    far = distance >= jump / tuning.COUNT_JUMP_DIVISOR
    # The second optimum is the far point that costs least for its squared distance.
    second = np.where(far, reduced_cost / (distance + ~far) ** 2, np.inf).argmin(axis=1)
    has_second = far[block, second]

    # With the threshold on the ridge between the two, a block cannot change sides by halves at little cost.
    grid = np.arange(tuning.COUNT_GRID_POINTS)
    between = (grid - best[:, None]) * (grid - second[:, None]) <= 0
    ridge = np.where(between, costs, -np.inf).argmax(axis=1)
    midpoint = (places[block, best] + places[block, second]) / 2
    threshold = np.where(ridge == second, midpoint, places[block, ridge])

    apart = distance[block, second]
    marginal = np.argsort(np.where(has_second, reduced_cost[block, second], np.inf))[: tuning.COUNT_MARGINAL_BLOCKS]
    class_borders = np.linspace(apart[marginal].min(), apart[marginal].max(), tuning.COUNT_CLASSES + 1)[1:-1]
    return _Sides(np.where(has_second, threshold, np.inf), np.searchsorted(class_borders, apart))


def _with_indicator(relaxation: PiecewiseRelaxation, high: Ints, threshold: Floats) -> PiecewiseRelaxation:
    """A copy in which each block's column of `high` is 1 in the cells above its threshold, and 0 in the others."""
    relaxation = replace(relaxation)
    cells = relaxation.cells
    cuts = threshold[cells.row]
    crossed = np.flatnonzero((cells.lower[:, 0] < cuts) & (cuts < cells.upper[:, 0]))
    relaxation.cut(crossed, np.zeros_like(crossed), cuts[crossed, None])
    cells = relaxation.cells
    # The products must stay last.
    position = relaxation.columns.shape[1] - len(relaxation.factors)
    cells = replace(
        cells,
        centre=np.insert(cells.centre, position, cells.upper[:, 0] > threshold[cells.row], axis=1),
        slope=np.insert(cells.slope, position, 0.0, axis=1),
        radius=np.insert(cells.radius, position, 0.0, axis=1),
    )
    columns = np.insert(relaxation.columns, position, high, axis=1)
    width = np.insert(relaxation.width, position, 1.0, axis=1)
    return replace(relaxation, columns=columns, width=width, cells=cells)
