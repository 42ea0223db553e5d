"""A user's table, with its columns found by name and read as text, numbers or dates."""

import difflib
from collections.abc import Sequence
from copy import copy
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

import emlopt
from emlopt.models.tables import messages
from emlopt.models.tables.cells import Uncomputed
from emlopt.models.tables.column import NO_DATE, NO_NUMBER, OPEN_MARK, OPEN_ORDER, Column, Fault, Kind, Part, Reading
from emlopt.models.tables.dialect import Dialect, as_typed, label_key, plain
from emlopt.models.tables.filters import Condition, date_in
from emlopt.models.tables.totals.finding import Totals, find_totals
from emlopt.models.tables.totals.words import mentions_total
from emlopt.models.tables.writing import unguarded
from emlopt.solvers.arrays import Bools, Floats

A_TOTAL = "a total"


class Table:
    """Columns are named without regard to letter case and spacing. Every message names the row and the column.

    Attributes:
        name: What messages call it.
        row_numbers: Each row's number in the file.
        left_out: For each reason given to `without`, the numbers of those rows in the file.
        dialect: The one that it was read with.
    """

    def __init__(
        self, name: str, columns: list[Column], row_numbers: list[int], dialect: Dialect, uncomputed: bool = False
    ) -> None:
        self.name, self.row_numbers, self.dialect = name, row_numbers, dialect
        self.left_out: dict[str, list[int]] = {}
        self._columns, self._uncomputed = columns, uncomputed
        # Which of the file's rows these are.
        self._kept = np.ones(len(row_numbers), dtype=bool)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._columns if column.name]

    def has(self, column: str) -> bool:
        return bool(self._called(column))

    def has_title(self, title: str) -> bool:
        """Whether the file itself has a column of that name, however it is mapped."""
        return any(plain(column.title) == plain(title) for column in self._columns)

    def find(self, column: str) -> str:
        """The column's name as the table spells it, or as the dialect maps it."""
        return self._found(column).name

    def no_column(self, column: str) -> Exception:
        titles = {plain(own.title): own.title for own in self._columns if own.title}
        nearest = difflib.get_close_matches(plain(column), titles, 1)
        hint = f"Did you mean {titles[nearest[0]]!r}?" if nearest else f"Its columns are {[*titles.values()][:30]}."
        return emlopt.InputError(f"{self.name} has no column {column!r}. {hint}")

    def _called(self, name: str) -> list[Column]:
        wanted, named = plain(name), [own for own in self._columns if own.name]
        return [own for own in named if plain(own.name) == wanted] or [
            own for own in named if plain(own.title) == wanted
        ]

    def _found(self, name: str) -> Column:
        if len(found := self._called(name)) > 1:
            raise emlopt.InputError(f"{self.name} has {len(found)} columns called {name!r}. Rename all but one.")
        if not found:
            raise self.no_column(name)
        return found[0]

    def _own(self, name: str) -> Column:
        """A column whose cells are about to be used."""
        column = self._found(name)
        for row, cell in enumerate(column.cells if self._uncomputed else ()):
            if type(cell) is Uncomputed:
                raise emlopt.InputError(
                    f"{self.name}, row {self.row_numbers[row]}, column {column.title!r}: the formula in {cell} was "
                    "saved without its value. Open the workbook in a spreadsheet program, and save it again."
                )
        return column

    def error(self, row: int, column: str, cause: str, remedy: str) -> Exception:
        return self._error(row, self._found(column), cause, remedy)

    def _error(self, row: int, column: Column, cause: str, remedy: str) -> Exception:
        return emlopt.InputError(f"{self.name}, {messages.about_cell(self.row_numbers, row, column, cause)}. {remedy}")

    def text(self, column: str) -> list[str]:
        """Cells that differ only in letter case or spacing all take the first one's spelling, as it would be typed."""
        first: dict[str, str] = {}
        own = self._own(column)
        same = {cell: first.setdefault(label_key(cell), unguarded(as_typed(str(cell)))) for cell in own.distinct}
        return [same[cell] for cell in own.cells]

    def filled(self, column: str) -> list[str]:
        cells = self.text(column)
        if "" in cells:
            raise self.error(cells.index(""), column, "is a missing value", "Fill it in, or remove the row.")
        return cells

    def ids(self, column: str) -> list[str]:
        """A different name for each row, of which there is at least one."""
        if not (ids := self.filled(column)):
            raise emlopt.InputError(f"{self.name} has no {column}s. Give a row for each.")
        first: dict[str, int] = {}
        for row, name in enumerate(ids):
            if first.setdefault(name, row) != row:
                cause = f"is a duplicate of the id in row {self.row_numbers[first[name]]}"
                raise self.error(
                    row, column, cause, f"Give each {column} one row. Letter case and spaces do not count."
                )
        return ids

    def kind(self, column: str) -> Kind:
        """What most of its cells are: "number", "date" or "text"."""
        return self._own(column).kind

    def numbers(self, column: str, optional: bool = False) -> Floats:
        """If they are `optional`, a missing one is NaN."""
        self.require_cells(numbers=[column], optional=optional)
        return self._own(column).numbers.values.copy()

    def dates(self, column: str, optional: bool = False) -> NDArray[np.datetime64]:
        """A week, month or quarter is its first day. If they are `optional`, a missing one is NaT."""
        self.require_cells(dates=[column], optional=optional)
        return self._own(column).dates.values.copy()

    def date_like(self, column: str, text: str) -> np.datetime64 | None:
        """A date from elsewhere, such as an option, read as the column's own are. None if it is no date."""
        moment = date_in(self._own(column), text.strip())
        return np.datetime64(moment, "s") if moment else None

    def require_cells(self, numbers: Sequence[str] = (), dates: Sequence[str] = (), optional: bool = False) -> None:
        """One error names all cells of these columns that are no numbers, or no dates. `optional` ones may be empty."""
        readings = [(own, own.numbers, NO_NUMBER) for own in dict.fromkeys(map(self._own, numbers))]
        readings += [(own, own.dates, NO_DATE) for own in dict.fromkeys(map(self._own, dates))]
        faults = [
            (column, fault, rows)
            for column, reading, if_missing in readings
            for fault, rows in _faults(reading, None if optional else if_missing).items()
        ]
        if faults:
            raise emlopt.InputError(messages.about_cells(self.name, self.row_numbers, faults))

    def without(self, rows: ArrayLike, reason: str) -> "Table":
        """Without these rows, given as positions or as a mask. The `reason` is a noun phrase, such as "no price"."""
        dropped, given = np.zeros(len(self), dtype=bool), np.asarray(rows)
        dropped[given if given.size else []] = True
        if not dropped.any():
            return self
        table, numbers = self._only(~dropped), compress(self.row_numbers, dropped.tolist())
        table.left_out = self.left_out | {reason: sorted([*self.left_out.get(reason, ()), *numbers])}
        return table

    def left_out_lines(self) -> list[str]:
        """A line for each reason, such as "3 rows with no price: 12, 40, 77"."""
        return [messages.rows_with(reason, numbers) for reason, numbers in self.left_out.items()]

    def _only(self, rows: Bools) -> "Table":
        table = copy(self)
        table._kept = self._kept.copy()
        table._kept[self._kept] = rows
        table._columns = [Part(column.whole, table._kept) for column in self._columns]
        table.row_numbers = list(compress(self.row_numbers, rows.tolist()))
        return table

    def where(self, conditions: Sequence[str]) -> "Table":
        """The rows that meet all these conditions. The others do not count as left out, and are not checked."""
        if not conditions:
            return self
        parsed = [(condition, self._own(condition.column)) for condition in map(Condition.of, conditions)]
        # A cell that cannot be compared is an error, unless another condition rules its row out.
        possible = np.ones(len(self), dtype=bool)
        for condition, column in parsed:
            holds = condition.holds(column, self.name)
            if (kind := condition.ordered_as(column)) in ("number", "date"):
                for rows in (column.numbers if kind == "number" else column.dates).faults.values():
                    unread = {column.cells[row] for row in np.flatnonzero(rows).tolist()}
                    holds |= rows & ~column.among(list(filter(mentions_total, unread)))
            possible &= holds
        if not possible.any():
            raise emlopt.InputError(
                f"{self.name} has no row that meets {' and '.join(map(repr, conditions))}. Loosen the conditions."
            )
        table = self._only(possible)
        kinds = [(condition.column, condition.ordered_as(column)) for condition, column in parsed]
        numbers, dates = ([name for name, kind in kinds if kind == own] for own in ("number", "date"))
        table.require_cells(numbers, dates, optional=True)
        return table

    def without_totals(self, amounts: Sequence[str], labels: Sequence[str] = (), period: str | None = None) -> "Table":
        """Without the rows that are sums of others. One that may be such a row, or only says so, is an error.

        Args:
            amounts: The columns that add up.
            labels: The columns that name what a row is about.
            period: The column of dates. With it, a label that sums the others in each period is a total too.
        """

        def search(whole: bool, table: Table) -> Totals:
            def columns(names: Sequence[str]) -> list[Column]:
                return [column.whole if whole else column for column in map(table._found, names)]

            every = [column.whole if whole else column for column in table._columns]
            return find_totals(every, columns(amounts), columns(labels), columns([period])[0] if period else None)

        table = self
        if not self._kept.all() and len(self):
            # A total also sums the rows that a filter took out. Whoever keeps nothing but totals means to.
            if (sure := search(True, self).sure[self._kept]).all():
                return self
            table = self.without(sure, A_TOTAL)
        if not len(table):
            return table
        totals = search(False, table)
        table._require_explained(totals, amounts)
        return table.without(totals.sure, A_TOTAL)

    def _require_explained(self, totals: Totals, amounts: Sequence[str]) -> None:
        if rows := sorted(totals.unmatched):
            others = messages.listed([self.row_numbers[row] for row in rows[1:]])
            remedy = f"Remove that row{f' and those like it ({others})' if others else ''}, or rename it."
            cause = "marks a row of totals, but it is not the sum of other rows"
            raise self._error(rows[0], totals.unmatched[rows[0]], cause, remedy)
        if numbers := list(compress(self.row_numbers, totals.doubtful.tolist())):
            raise emlopt.InputError(
                f"{self.name} has {messages.rows_with('what may be a total', numbers)}. In {list(amounts)}, each is "
                "the sum of the rows next to it. Remove a total, or move an ordinary row to another place."
            )

    def require_none_left_out(self) -> None:
        """For a reader whose result has no place to name such rows."""
        if self.left_out:
            raise emlopt.InputError(f"{self.name} has {'; '.join(self.left_out_lines())}. Remove each such row.")


def _faults(reading: Reading, if_missing: Fault | None) -> dict[Fault, Bools]:
    faults = dict(reading.faults)
    # One option settles all the cells that are ambiguous, so the first stands for them.
    for fault in faults.keys() & {OPEN_MARK, OPEN_ORDER}:
        faults[fault] = np.arange(len(reading.values)) == faults[fault].argmax()
    if if_missing:
        missing = np.isnan(reading.values)
        for rows in reading.faults.values():
            missing &= ~rows
        if missing.any():
            faults[if_missing] = missing | faults.get(if_missing, False)
    return faults
