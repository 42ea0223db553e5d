"""A sparse optimisation problem, as every back-end takes it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Bools, Floats, Ints, times
from emlopt.solvers.program.sparse import canonical


@dataclass(frozen=True, eq=False)
class OrderedSet:
    """An SOS constraint: at most `level` of the columns are nonzero, and those are adjacent."""

    level: int
    columns: Ints


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise `cost @ x + offset` subject to `row_lower <= matrix @ x <= row_upper` and the column bounds.

    A line `(w, a, b)` of `products` adds `x[w] == x[a] * x[b]`: every quadratic term has such a column.
    A line `(row, column)` of `sums` names an equation with the entry -1 for that column. It is only a name for the
    rest of the row, so in a solution it has no tolerance.
    """

    cost: Floats
    offset: float
    lower: Floats
    upper: Floats
    integer: Bools
    matrix: csr_array
    row_lower: Floats
    row_upper: Floats
    products: Ints = field(default_factory=lambda: np.empty((0, 3), dtype=np.int64))
    ordered_sets: tuple[OrderedSet, ...] = ()
    sums: Ints = field(default_factory=lambda: np.empty((0, 2), dtype=np.int64))

    def __post_init__(self) -> None:
        # SciPy sorts other matrices in place, even for `abs`, which would scramble any that share their indices.
        object.__setattr__(self, "matrix", canonical(self.matrix))

    @property
    def size(self) -> int:
        return len(self.cost)

    def objective(self, x: Floats) -> float:
        return float(self.cost @ x + self.offset)

    def least_on_bounds(self) -> float:
        """A bound on the objective that ignores the rows."""
        return float(times(self.cost, np.where(self.cost > 0, self.lower, self.upper)).sum() + self.offset)

    def variable_locks(self) -> tuple[Bools, Bools]:
        """Which columns could gain by being too low, and which by being too high.

        These are the variable locks of Achterberg, 2007, "Constraint Integer Programming", with the cost as one more.

        A product that cannot gain on one side needs no constraint there, which keeps convex squares convex.
        Column bounds do not count: those of a product column are implied by its factors.
        """
        rising = (self.matrix > 0).T
        falling = (self.matrix < 0).T
        capped = np.isfinite(self.row_upper)
        floored = np.isfinite(self.row_lower)
        factor = np.isin(np.arange(self.size), self.products[:, 1:])
        downward = (self.cost > 0) | (rising @ capped) | (falling @ floored) | factor
        upward = (self.cost < 0) | (rising @ floored) | (falling @ capped) | factor
        return downward, upward
