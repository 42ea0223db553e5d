"""Finite ends for columns whose bounds are open: a box to sample from, and dual bound strengthening.

`closed_box` makes its ends up, so they serve heuristics and starting points, never a bound on the objective.
`useful_range` keeps an optimal solution. If moving a column further one way helps neither the cost nor any row, it
need not move there (Achterberg, Bixby, Gu, Rothberg and Weninger, 2020, "Presolve reductions in mixed integer
programming").
"""

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import demands


def closed_box(lower: Floats, upper: Floats, reach: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """The box with each open side put `reach` beyond the box's point nearest to zero."""
    anchor = np.clip(0.0, lower, upper)
    return np.where(np.isfinite(lower), lower, anchor - reach), np.where(np.isfinite(upper), upper, anchor + reach)


def useful_range(program: Program, first: Floats, last: Floats) -> tuple[Floats, Floats]:
    """The range from `first` to `last`, widened to all that the rows or the cost can want of each column.

    The caller's range must hold whatever else has a use for the column, such as a product or a link.
    """
    lowest, highest = demands(program)
    first = np.where(program.cost <= 0, np.minimum(first, lowest), -np.inf)
    last = np.where(program.cost >= 0, np.maximum(last, highest), np.inf)
    return first, last
