"""A disjunctive piecewise linear formulation: each evaluation of a model chooses one cell.

A cell is a box of decisions on which every column is nearly linear. For such formulations, see Vielma, Ahmed and
Nemhauser (2010), "Mixed-Integer Models for Nonseparable Piecewise-Linear Optimization: Unifying Framework and
Extensions".

With `z` choosing the cell and a fraction `u <= z` along each side of it, each column `v` satisfies

    |v - sum((centre - slope) z + 2 slope u)| <= sum(radius z)

which is an equation where the radii are zero. The binaries are incremental: see `add_choice`.
"""

from dataclasses import dataclass, fields

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints, run_starts
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.choice import add_choice, add_share
from emlopt.solvers.program.linear import Linear


@dataclass(frozen=True, eq=False)
class Cells:
    """Sorted by evaluation. Where t runs over [-1, 1] across a cell, its columns are `centre + slope @ t +- radius`."""

    # The evaluation that each cell belongs to.
    row: Ints
    # (cells, decisions)
    lower: Floats
    upper: Floats
    # (cells, columns), (cells, columns, decisions) and (cells, columns). The decisions are the first columns.
    centre: Floats
    slope: Floats
    radius: Floats

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Ints | Bools) -> "Cells":
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Cells(*(getattr(self, field.name).take(index, axis=0) for field in fields(self)))

    @staticmethod
    def between(row: Ints, left: Floats, right: Floats) -> "Cells":
        """Exact cells of one decision, from all columns at their two ends."""
        return Cells(row, left[:, :1], right[:, :1], (left + right) / 2, (right - left)[..., None] / 2, 0 * left)

    @staticmethod
    def joined(parts: list["Cells"]) -> "Cells":
        return Cells(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Cells)))

    def distance(self, points: Floats) -> Floats:
        """How far each cell is from its evaluation's line of `points`; zero or less for a cell that holds it."""
        at = points[self.row]
        distance: Floats = np.maximum(self.lower - at, at - self.upper).max(axis=1)
        return distance


def write_cells(builder: Builder, cells: Cells, columns: Ints, names: Names | None = None) -> Linear:
    """Tie `columns` (evaluations, columns) to the cells, and return the indicator of each."""
    dimension = cells.lower.shape[1]
    width = columns.shape[1]
    chosen = add_choice(builder, cells.row, cells.distance(builder.start[columns[:, :dimension]]), names)
    cell, side = np.nonzero(cells.upper > cells.lower)
    along = add_share(
        builder, chosen[cell], names and Names(f"{names.stem}_along", np.column_stack([names.indices[cell], side]))
    )

    def total(shares: Linear, evaluations: Ints, amounts: Floats) -> Linear:
        share, column = np.nonzero(amounts)
        return (shares[share] * amounts[share, column]).summed(evaluations[share] * width + column, columns.size)

    value = total(chosen, cells.row, cells.centre - cells.slope.sum(axis=2))
    value += total(along, cells.row[cell], 2 * cells.slope[cell, :, side])
    error = Linear.of(columns) - value
    reach = total(chosen, cells.row, cells.radius)
    has_radius = np.zeros(columns.shape, dtype=bool)
    np.logical_or.at(has_radius, cells.row, cells.radius > 0)
    inexact = has_radius.ravel()
    tied = names and _column_names(names, cells, width)
    builder.add_rows(error[~inexact], 0.0, 0.0, tied and tied[~inexact])
    if inexact.any():
        builder.at_most(error[inexact], reach[inexact], tied and tied.called("below")[inexact])
        builder.at_most(error[inexact] * -1.0, reach[inexact], tied and tied.called("above")[inexact])
    return chosen


def _column_names(names: Names, cells: Cells, width: int) -> Names:
    evaluations = np.repeat(names.indices[run_starts(cells.row), :-1], width, axis=0)
    return Names(f"on_{names.stem}", np.column_stack([evaluations, np.arange(len(evaluations)) % width]))
