"""The words for rows and bad cells of a table."""

from collections.abc import Sequence

import numpy as np

from emlopt.models.tables.column import Column, Fault
from emlopt.solvers.arrays import Bools

ROWS_NAMED, CELLS_NAMED = 5, 20


def listed(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - ROWS_NAMED:,} more" if len(numbers) > ROWS_NAMED else ""
    return ", ".join(map(str, numbers[:ROWS_NAMED])) + more


def rows_with(reason: str, numbers: Sequence[int]) -> str:
    return f"{len(numbers):,} row{'s' * (len(numbers) > 1)} with {reason}: {listed(numbers)}"


def about_cell(row_numbers: Sequence[int], row: int, column: Column, cause: str) -> str:
    shown = repr(str(cell[:60])) if (cell := column.cells[row]) else "the empty cell"
    return f"row {row_numbers[row]}, column {column.title!r}: {shown} {cause}"


def about_cells(name: str, row_numbers: Sequence[int], faults: Sequence[tuple[Column, Fault, Bools]]) -> str:
    """All bad cells in one line. Each column's first is named, however many the other columns have."""
    count = sum(int(rows.sum()) for _, _, rows in faults)
    ranked = sorted(
        (rank, row, position)
        for position, (_, _, rows) in enumerate(faults)
        for rank, row in enumerate(np.flatnonzero(rows)[:CELLS_NAMED].tolist())
    )
    named = sorted((row, position) for _, row, position in ranked[:CELLS_NAMED])
    cells = "; ".join(about_cell(row_numbers, row, faults[at][0], faults[at][1].cause) for row, at in named)
    remedies = " ".join(dict.fromkeys(fault.remedy for _, fault, _ in faults))
    if count == 1:
        return f"{name}, {cells}. {remedies}"
    more = f"; and {count - len(named):,} more" if count > len(named) else ""
    return f"{name} has {count:,} bad cells: {cells}{more}. {remedies}"
