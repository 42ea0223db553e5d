"""One column of a table, read as numbers or dates without stopping at a bad cell."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain, compress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from emlopt.models.tables import calendars, dates
from emlopt.models.tables.cells import MISSING, Stored
from emlopt.models.tables.dialect import Dialect
from emlopt.models.tables.numerals import currencies, is_number, number
from emlopt.solvers.arrays import Bools, Floats, Ints

Kind = Literal["number", "date", "text"]
# A column of which this share looks like numbers, or like dates, is one of those with some bad cells.
MOSTLY = 0.8


@dataclass(frozen=True)
class Fault:
    """What is wrong with a cell, in the words of a message."""

    cause: str
    remedy: str


NO_NUMBER = Fault("is not a number", "Write a number as in the other rows, or remove the row.")
NO_DATE = Fault("is not a date like the others", "Write it as 2024-01-31, or remove the row.")
NO_YEAR = Fault("may be a day with no year", "Write it with a year of four digits, as 2024-01-31 or 2024-01.")
OTHER_CURRENCY = Fault("is in another currency than the other rows", "Convert it, or read one currency's rows.")
OPEN_MARK = Fault(
    "may have decimals or thousands", "Say which is the decimal mark, with --decimal point or --decimal comma."
)
OPEN_ORDER = Fault(
    "may be day/month or month/day", "Say which comes first, with --dates day-first or --dates month-first."
)


@dataclass(frozen=True, eq=False)
class Reading:
    """A value for each cell, which is NaN or NaT where there is none, and the cells that have each fault."""

    values: NDArray[Any]
    faults: dict[Fault, Bools] = field(default_factory=dict)

    def of(self, kept: Bools) -> "Reading":
        faults = {fault: rows[kept] for fault, rows in self.faults.items()}
        return Reading(self.values[kept], {fault: rows for fault, rows in faults.items() if rows.any()})


@dataclass(frozen=True, eq=False)
class Habits:
    """How the whole table writes things, which may settle what one column leaves open."""

    columns: Sequence[Sequence[str]]
    separator: str
    dialect: Dialect

    @cached_property
    def decimal_mark(self) -> str:
        """The one that the table's unambiguous numbers agree on, if any."""
        cells = {cell for column in self.columns for cell in column[:2000] if type(cell) is not Stored}
        valid = {tuple(mark for mark in ".," if number(cell, mark) is not None) for cell in cells}
        marks = [marks[0] for marks in valid if len(marks) == 1]
        return marks[0] if len(marks) == 1 else ""

    @cached_property
    def day_first(self) -> bool | None:
        return calendars.order_shown(chain.from_iterable(map(dict.fromkeys, self.columns)))


class Column:
    """`name` is the one that emlopt knows it by, and `title` the one in the file."""

    def __init__(self, name: str, title: str, cells: list[str], habits: Habits) -> None:
        self.name, self.title, self._cells, self.habits = name, title, cells, habits

    @property
    def cells(self) -> list[str]:
        return self._cells

    @property
    def whole(self) -> "Column":
        """The column with all the rows of the file."""
        return self

    @cached_property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self.cells))

    @cached_property
    def present(self) -> list[str]:
        """The distinct cells that are not missing."""
        return [cell for cell in self.distinct if cell.casefold() not in MISSING]

    @cached_property
    def codes(self) -> Ints:
        """Each cell's position in `distinct`."""
        place = {cell: position for position, cell in enumerate(self.distinct)}
        return np.fromiter(map(place.__getitem__, self.cells), np.int64, len(self.cells))

    def among(self, cells: Sequence[str]) -> Bools:
        """Which rows hold one of these."""
        if not (wanted := set(cells)):
            return np.zeros(len(self.cells), dtype=bool)
        return np.fromiter(map(wanted.__contains__, self.cells), bool, len(self.cells))

    @cached_property
    def kind(self) -> Kind:
        cells = self.cells[:: len(self.cells) // calendars.SAMPLE + 1]
        sample = [cell for cell in cells if cell.casefold() not in MISSING]
        numbers = list(filter(is_number, sample))
        if len(numbers) > MOSTLY * len(sample):
            if all(
                re.fullmatch(r"\d{5,8}([.,]\d+)?|\d\d\.\d{4}|\d{4}\.\d\d", cell) for cell in numbers
            ) and calendars.digits_are_dates(self.title, [cell for cell in self.whole.present if cell[0].isdecimal()]):
                return "date"
            return "text" if any(re.fullmatch(r"0\d\d+", cell) for cell in sample) else "number"
        spelling = self.whole.date_spelling
        found = sum(bool(spelling(cell) or dates.day(cell, True) or dates.day(cell, False)) for cell in sample)
        return "date" if found > MOSTLY * len(sample) else "text"

    @cached_property
    def numbers(self) -> Reading:
        if (quick := self._bare_numbers()) is not None:
            return Reading(quick)
        stored = np.zeros(len(self.cells), dtype=bool)
        written = self.present
        if not self.habits.separator:
            stored = np.array([type(cell) is Stored for cell in self.cells], dtype=bool)
            texts = dict.fromkeys(compress(self.cells, (~stored).tolist()))
            written = [cell for cell in texts if cell.casefold() not in MISSING]
        read, undecided = self._under_best_mark(written)
        values = np.array(list(map(read.get, self.cells)), dtype=float)
        values[stored] = [float(cell) for cell in compress(self.cells, stored.tolist())]
        faults = {
            NO_NUMBER: (self.among([cell for cell in written if read[cell] is None]) & ~stored) | np.isinf(values),
            OTHER_CURRENCY: self.among(self._foreign([cell for cell in written if read[cell] is not None])),
            OPEN_MARK: self.among(undecided) & ~stored,
        }
        values[np.isinf(values)] = np.nan
        return Reading(values, {fault: rows for fault, rows in faults.items() if rows.any()})

    def _bare_numbers(self) -> Floats | None:
        """The usual case, at once: bare digits, with points that cannot be marks of thousands."""
        if self.habits.dialect.decimal == "," or re.search(r"[^0-9.eE+-]", joined := "".join(self.cells)):
            return None
        with suppress(ValueError):
            if "." not in joined or any(type(cell) is not Stored and number(cell, ",") is None for cell in self.cells):
                return np.asarray_chkfinite(self.cells, dtype=float)
            if not self.habits.separator and all(type(cell) is Stored or "." not in cell for cell in self.cells):
                return np.asarray_chkfinite(self.cells, dtype=float)
        return None

    def _under_best_mark(self, written: list[str]) -> tuple[dict[str, float | None], list[str]]:
        """The values under the decimal mark that reads most cells, and the cells that the other mark might change."""

        def under(mark: str) -> dict[str, float | None]:
            return {cell: number(cell, mark) for cell in written}

        if self.habits.dialect.decimal:
            return under(self.habits.dialect.decimal), []
        point = under(".")
        if not any("," in cell for cell in written) and (
            not any("." in cell for cell in written)
            or any(point[cell] is not None and number(cell, ",") is None for cell in written)
        ):
            return point, []
        comma = under(",")
        lead = sum((comma[cell] is None) - (point[cell] is None) for cell in written)
        differing = [cell for cell in written if point[cell] != comma[cell]]
        if lead or not differing or any(None in (point[cell], comma[cell]) for cell in differing):
            return comma if lead < 0 else point, []
        by_a_program = self.habits.separator in ("", ",") and "," not in differing[0]
        mark = self.habits.decimal_mark or ("." if by_a_program else "")
        return comma if mark == "," else point, [] if mark else differing

    def _foreign(self, written: list[str]) -> list[str]:
        """The cells whose currency cannot be the column's commonest."""
        if not re.search(r"[^\d.,% +-]", "".join(written)):
            return []
        named = {cell: own for cell in written if (own := currencies(cell))}
        if len(set(named.values())) < 2:
            return []
        votes = Counter(code for cell in self.cells for code in sorted(named.get(cell, ())))
        usual = votes.most_common(1)[0][0]
        return [cell for cell, own in named.items() if usual not in own]

    @cached_property
    def day_first(self) -> bool | None:
        """None if it matters and cannot be told."""
        if self.habits.dialect.day_first is not None:
            return self.habits.dialect.day_first
        return calendars.order_of(self.present, lambda: self.habits.day_first)

    @cached_property
    def date_spelling(self) -> dates.Spelling:
        return calendars.spelling_of(self.present, self.day_first is not False)

    @cached_property
    def dates(self) -> Reading:
        read: dict[str, datetime | None] = {cell: self.date_spelling(cell) for cell in self.present}
        unread = [cell for cell, moment in read.items() if moment is None]
        yearless = {cell for cell in unread if dates.short_month(cell)} if 2 * len(unread) > len(read) else set()
        faults = {
            NO_DATE: [cell for cell in unread if cell not in yearless],
            NO_YEAR: list(yearless),
            OPEN_ORDER: [cell for cell in read if dates.has_open_order(cell)] if self.day_first is None else [],
        }
        values = np.array(list(map(read.get, self.distinct)), dtype="datetime64[s]")[self.codes]
        return Reading(values, {fault: self.among(cells) for fault, cells in faults.items() if cells})


class Part(Column):
    """Some rows of a column. The other rows still help to tell its spelling, but their faults do not count."""

    def __init__(self, whole: Column, kept: Bools) -> None:
        super().__init__(whole.name, whole.title, [], whole.habits)
        self._whole, self._kept = whole, kept

    @cached_property
    def cells(self) -> list[str]:
        return list(compress(self._whole.cells, self._kept.tolist()))

    @property
    def whole(self) -> Column:
        return self._whole

    @cached_property
    def numbers(self) -> Reading:
        reading = self._whole.numbers.of(self._kept)
        return super().numbers if reading.faults else reading

    @cached_property
    def dates(self) -> Reading:
        reading = self._whole.dates.of(self._kept)
        return super().dates if NO_DATE in reading.faults or NO_YEAR in reading.faults else reading
