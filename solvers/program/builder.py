"""Extending a program by groups of columns and rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import OrderedSet, Program


@dataclass(frozen=True, eq=False)
class Names:
    """What a group is called where people read it, and one line of indices for each member."""

    stem: str
    indices: Ints

    def called(self, suffix: str) -> "Names":
        return Names(f"{self.stem}_{suffix}", self.indices)

    def __getitem__(self, members: Ints | Bools) -> "Names":
        return Names(self.stem, self.indices[members])


class RowGroup(NamedTuple):
    """`lower <= rows.matrix @ x <= upper`. The constants of `rows` are already in the sides."""

    names: Names | None
    rows: Linear
    lower: Floats
    upper: Floats


def box_program(lower: Floats, upper: Floats) -> Program:
    """Continuous columns with these bounds, and nothing else."""
    size = len(lower)
    no_rows = np.empty(0)
    return Program(np.zeros(size), 0.0, lower, upper, np.zeros(size, bool), csr_array((0, size)), no_rows, no_rows)


class Builder:
    """Collects additions to `base`, and carries a known solution, the start, along to the new columns."""

    def __init__(self, base: Program, start: Floats | None = None) -> None:
        self.base = base
        self.lower = base.lower
        self.upper = base.upper
        self.integer = base.integer
        self.start = np.full(base.size, np.nan)
        if start is not None:
            self.start[: len(start)] = start
        self.column_groups: list[tuple[Names | None, Ints]] = []
        self.row_groups: list[RowGroup] = []
        self.exclusive_groups: list[tuple[Names | None, Ints]] = []

    def add_columns(
        self,
        lower: Floats,
        upper: Floats,
        names: Names | None = None,
        *,
        integer: bool = False,
        start: Floats | float = np.nan,
    ) -> Ints:
        columns = len(self.lower) + np.arange(len(lower))
        self.lower = np.append(self.lower, lower)
        self.upper = np.append(self.upper, upper)
        self.integer = np.append(self.integer, np.full(len(columns), integer))
        self.start = np.append(self.start, np.broadcast_to(start, len(columns)))
        self.column_groups.append((names, columns))
        return columns

    def add_fractions(self, count: int, names: Names | None = None) -> Linear:
        return Linear.of(self.add_columns(np.zeros(count), np.ones(count), names))

    def add_binaries(self, start: Floats, names: Names | None = None) -> Linear:
        count = len(start)
        return Linear.of(self.add_columns(np.zeros(count), np.ones(count), names, integer=True, start=start))

    def add_rows(self, rows: Linear, lower: Floats | float, upper: Floats | float, names: Names | None = None) -> None:
        self.row_groups.append(RowGroup(names, rows, lower - rows.constant, upper - rows.constant))

    def at_most(self, left: Linear, right: Linear, names: Names | None = None) -> None:
        self.add_rows(left - right, -np.inf, 0.0, names)

    def equate(self, left: Linear, right: Linear, names: Names | None = None) -> None:
        self.add_rows(left - right, 0.0, 0.0, names)

    def add_exclusive(self, members: Ints, names: Names | None = None) -> None:
        """At most one column in each line of `members` is nonzero."""
        self.exclusive_groups.append((names, members))

    def substitute(self, columns: Ints, expressions: Linear) -> None:
        """In all rows so far, put the expressions in place of these columns."""
        size = len(self.lower)
        groups = self.row_groups
        self.row_groups = []
        everything = Linear.of(np.arange(size)) * ~np.isin(np.arange(size), columns) + expressions.summed(columns, size)
        for names, rows, lower, upper in groups:
            self.add_rows(everything.mapped(rows.widened(size)), lower, upper, names)

    def build(self) -> Program:
        base = self.base
        size = len(self.lower)
        groups = [
            RowGroup(None, Linear(base.matrix, base.row_lower), base.row_lower, base.row_upper),
            *self.row_groups,
        ]
        matrix = csr_array(vstack([group.rows.widened(size) for group in groups], format="csr"))
        matrix.eliminate_zeros()
        exclusive = (OrderedSet(1, line) for _, members in self.exclusive_groups for line in members)
        return replace(
            base,
            cost=np.pad(base.cost, (0, size - base.size)),
            lower=self.lower,
            upper=self.upper,
            integer=self.integer,
            matrix=matrix,
            row_lower=np.concatenate([group.lower for group in groups]),
            row_upper=np.concatenate([group.upper for group in groups]),
            ordered_sets=(*base.ordered_sets, *exclusive),
        )
