"""Knapsack cover cuts, for rows of binaries that a solver violates within its own tolerance.

Among weights near 1e10, an excess of 1 is beneath any solver's notice. The binaries that overfill such a row are a
cover, and the cut says that one of them must change (Balas, 1975, "Facets of the knapsack polytope"). Its coefficients
are 1 and -1, so no tolerance hides it. The cover is neither made minimal nor lifted.
"""

import numpy as np
from scipy.sparse import csr_array

from emlopt import tuning
from emlopt.solvers.arrays import Floats
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear


class CoverCuts:
    def __init__(self, repairer: Repairer) -> None:
        self._repairer = repairer
        self._cuts: list[Linear] = []

    def write(self, builder: Builder) -> None:
        for cut in self._cuts:
            builder.add_rows(cut, 1.0, np.inf)

    def separate(self, x: Floats) -> bool:
        """Add a cut for each such row that `x` violates: one of its binaries must move the way that helps."""
        program = self._repairer.original
        x = np.round(x[: program.size])
        binary = program.integer & (program.lower >= 0) & (program.upper <= 1)
        is_pure = abs(program.matrix) @ ~binary == 0
        rows = np.flatnonzero(is_pure & (self._repairer.row_violations(x) > 1))
        if not len(rows) or len(self._cuts) >= tuning.COVER_CUTS_MOST_ROUNDS:
            return False
        excess = np.sign(program.matrix[rows] @ x - program.row_upper[rows])
        entries = program.matrix[rows].tocoo()
        # 1 for a binary that would rise, and -1 for one that would fall.
        move = 1 - 2 * x[entries.col]
        helps = move * entries.data * excess[entries.row] < 0
        moves = csr_array((move * helps, (entries.row, entries.col)), (len(rows), program.size))
        self._cuts.append(Linear(moves, -(moves @ x)))
        return True
