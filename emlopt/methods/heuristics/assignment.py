"""Structure detection: an assignment in a program, as groups of binaries that each pick one place.

The groups are disjoint set-partitioning rows, also called generalised upper bounds (Dantzig and Van Slyke, 1967,
"Generalized upper bounding techniques"). The places are disjoint rows across the groups, such as capacities, taken
greedily from the longest. Without those, a binary's place is its rank in its group.
"""

import numpy as np
from scipy.sparse import csr_array

from emlopt import tuning
from emlopt.solvers.arrays import Ints, ranks
from emlopt.solvers.program.program import Program


def find_assignment(program: Program) -> Ints | None:
    """The column of each group and place, or -1.

    Two binaries are at one place if a row, such as a capacity, has both.
    """
    free = program.lower < program.upper
    binary = free & program.integer & (program.lower == 0) & (program.upper == 1)
    columns = np.flatnonzero(binary)
    rows = csr_array(program.matrix[:, columns])
    lengths = np.diff(rows.indptr)
    fixed_activity = program.matrix @ np.where(free, 0.0, program.lower)
    pure = (abs(program.matrix) @ (free & ~binary) == 0) & (lengths > 0)
    all_ones = (rows == 1).sum(axis=1) == lengths
    equals_one = (program.row_lower - fixed_activity == 1) & (program.row_upper - fixed_activity == 1)
    group = _partition(rows, np.flatnonzero(pure & all_ones & equals_one))
    group_count = group.max(initial=-1) + 1
    if group_count < tuning.ASSIGNMENT_FEWEST_GROUPS:
        return None
    member = np.flatnonzero(group >= 0)
    rows = csr_array(rows[:, member])
    group = group[member]
    entries_by_group = (rows != 0).astype(int) @ csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    across = np.flatnonzero(pure & (entries_by_group.max(axis=1).toarray() == 1))
    place = _partition(rows, across[np.argsort(-lengths[across], kind="stable")])
    if place.min() < 0 or group_count * place.max() > tuning.ASSIGNMENT_MOST_CELLS_PER_BINARY * len(place):
        order = np.argsort(group, kind="stable")
        place[order] = ranks(group[order])
    choices = np.full((group_count, place.max() + 1), -1)
    choices[group, place] = columns[member]
    return choices


def _partition(rows: csr_array, order: Ints) -> Ints:
    """For each column, the number of its row among those, taken in order, that overlap no earlier one; or -1."""
    part = np.full(rows.shape[1], -1)
    count = 0
    for row in order.tolist():
        columns = rows.indices[rows.indptr[row] : rows.indptr[row + 1]]
        if part[columns].max() < 0:
            part[columns] = count
            count += 1
    return part
