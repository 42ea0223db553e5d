"""The residual of a discrete sum with few points, as a table: Pyomo evaluates each, and a binary picks it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from emlopt.modeling.reader.inputs import Sum
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear

# Of one sum, and of all together.
MOST_POINTS, MOST_POINTS_IN_ALL = 200, 20_000
# A value is moved this share of the sum's size from the walls of its cell, which no solver's tolerance bridges.
CLEARANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Table:
    own: Sum
    # (points, the sum's columns), and the residual that puts each well inside its true cell.
    points: Floats
    residuals: Floats

    def write(self, builder: Builder, residual: int) -> None:
        chosen = builder.add_binaries(np.full(len(self.points), np.nan))
        weights = np.column_stack([np.ones(len(self.points)), self.points, self.residuals]).T
        columns = Linear.of(np.array([*self.own.columns, residual]))
        builder.equate(Linear.stacked([Linear.fixed(np.ones(1)), columns]), chosen.mapped(csr_array(weights)))


def tables_of(sums: list[Sum]) -> dict[int, Table]:
    """By the column of each of these sums that is small enough. Nothing but trees may read them."""
    small = [own for own in sums if own.terms.point_count <= MOST_POINTS]
    if sum(own.terms.point_count for own in small) > MOST_POINTS_IN_ALL:
        return {}
    return {own.column: _table(own) for own in small}


def _table(own: Sum) -> Table:
    points = own.terms.points()
    true = np.array([own.true_value(point) for point in points.tolist()])
    walls = np.concatenate([[-np.inf], own.thresholds, [np.inf]])
    above = np.searchsorted(walls, true)
    room = np.minimum(CLEARANCE * own.terms.size, (walls[above] - walls[above - 1]) / 2)
    inside = np.clip(true, walls[above - 1] + room, walls[above] - room)
    return Table(own, points, inside - true)
