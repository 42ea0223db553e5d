"""The residual of a discrete sum with few points, as a lookup table.

Pyomo evaluates the sum at every point, so its rounding is known exactly. One binary for each point then picks both the
values of the sum's columns and the residual that puts the sum on the true side of every threshold.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances, tuning
from emlopt.modeling.reader.inputs import Sum
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear


@dataclass(frozen=True, eq=False)
class Table:
    input_sum: Sum
    # (points, the sum's columns), and the residual that puts each well inside its true cell.
    points: Floats
    residuals: Floats

    def write(self, builder: Builder, residual: int) -> None:
        chosen = builder.add_binaries(np.full(len(self.points), np.nan))
        weights = np.column_stack([np.ones(len(self.points)), self.points, self.residuals]).T
        columns = Linear.of(np.array([*self.input_sum.columns, residual]))
        builder.equate(Linear.stacked([Linear.fixed(np.ones(1)), columns]), chosen.mapped(csr_array(weights)))


def tables_of(sums: list[Sum]) -> dict[int, Table]:
    """By the column of each of these sums that is small enough. Nothing but trees may read them."""
    small = [input_sum for input_sum in sums if input_sum.terms.point_count <= tuning.SUM_TABLE_MOST_POINTS]
    if sum(input_sum.terms.point_count for input_sum in small) > tuning.SUM_TABLE_MOST_POINTS_IN_ALL:
        return {}
    return {input_sum.column: _table(input_sum) for input_sum in small}


def _table(input_sum: Sum) -> Table:
    points = input_sum.terms.points()
    true = np.array([input_sum.true_value(point) for point in points.tolist()])
    walls = np.concatenate([[-np.inf], input_sum.thresholds, [np.inf]])
    above = np.searchsorted(walls, true)
    room = np.minimum(tolerances.SUM_TABLE_MARGIN * input_sum.terms.size, (walls[above] - walls[above - 1]) / 2)
    inside = np.clip(true, walls[above - 1] + room, walls[above] - room)
    return Table(input_sum, points, inside - true)
