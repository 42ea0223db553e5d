"""Finding an assignment in a program: groups of binaries that each pick one place."""

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Ints, ranks
from emlopt.solvers.program.program import Program

FEWEST_GROUPS = 6


def find_assignment(program: Program) -> Ints | None:
    """The column of each group and place, or -1.

    Two binaries are at one place if a row, such as a capacity, has both.
    """
    free = program.lower < program.upper
    binary = free & program.integer & (program.lower == 0) & (program.upper == 1)
    columns = np.flatnonzero(binary)
    rows = csr_array(program.matrix[:, columns])
    lengths, settled = np.diff(rows.indptr), program.matrix @ np.where(free, 0.0, program.lower)
    pure = (abs(program.matrix) @ (free & ~binary) == 0) & (lengths > 0)
    ones = (
        ((rows == 1).sum(axis=1) == lengths) & (program.row_lower - settled == 1) & (program.row_upper - settled == 1)
    )
    group = _partition(rows, np.flatnonzero(pure & ones))
    if (groups := group.max(initial=-1) + 1) < FEWEST_GROUPS:
        return None
    member = np.flatnonzero(group >= 0)
    rows, group = csr_array(rows[:, member]), group[member]
    shared = (rows != 0).astype(int) @ csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    across = np.flatnonzero(pure & (shared.max(axis=1).toarray() == 1))
    place = _partition(rows, across[np.argsort(-lengths[across], kind="stable")])
    if place.min() < 0 or groups * place.max() > 20 * len(place):
        order = np.argsort(group, kind="stable")
        place[order] = ranks(group[order])
    choices = np.full((groups, place.max() + 1), -1)
    choices[group, place] = columns[member]
    return choices


def _partition(rows: csr_array, order: Ints) -> Ints:
    """For each column, the number of its row among those, taken in order, that overlap no earlier one; or -1."""
    part, count = np.full(rows.shape[1], -1), 0
    for row in order.tolist():
        own = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        if part[own].max() < 0:
            part[own], count = count, count + 1
    return part
