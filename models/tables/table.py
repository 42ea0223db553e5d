"""A user's table, with its columns found by name and read as text, numbers or dates."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import emlopt
from emlopt.models.tables import spelling
from emlopt.models.tables.sheets import Sheet, cell_text, sheets_of
from emlopt.models.tables.writing import unguarded

ROWS_BEFORE_HEADER = 30
# A column of which this share looks like numbers, or like dates, is one of those with some bad cells.
MOSTLY = 0.8
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say of itself. None is found from the file, or asked for where that is ambiguous."""

    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None


def plain(name: str) -> str:
    """A name without its letter case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


class Table:
    """Columns are named without regard to letter case and spacing. Every message names the row and the column."""

    def __init__(self, name: str, header: list[str], sheet: Sheet, dialect: Dialect) -> None:
        self.name, self._header, self._separator, self.dialect = (
            name,
            [h.strip() for h in header],
            sheet.separator,
            dialect,
        )
        self.row_numbers, rows, width = [], [], len(header)
        for number, row in sheet.rows:
            if not "".join(row).strip() or row == header:
                continue
            if len(row) > width and "".join(row[width:]).strip():
                raise emlopt.InputError(
                    f"{name}, row {number}, has {len(row)} cells under a header of {width}. "
                    f"Put quotation marks around any cell that holds a {self._separator!r}, or name the other columns."
                )
            self.row_numbers.append(number)
            # The garbage collector soon stops visiting a tuple of text, but never a list.
            rows.append(tuple(row if len(row) == width else row[:width] + [""] * (width - len(row))))
        self._cells = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)] or [[] for _ in header]

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def columns(self) -> list[str]:
        return [name for name in self._header if name]

    def has(self, column: str) -> bool:
        return plain(column) in map(plain, self.columns)

    def find(self, column: str) -> str:
        """The column's name as the table spells it."""
        found = [name for name in self.columns if plain(name) == plain(column)]
        if len(found) > 1:
            raise emlopt.InputError(f"{self.name} has {len(found)} columns called {column!r}. Rename all but one.")
        if not found:
            nearest = difflib.get_close_matches(plain(column), {plain(name) for name in self.columns}, 1)
            hint = f"Did you mean {self.find(nearest[0])!r}?" if nearest else f"Its columns are {self.columns[:30]}."
            raise emlopt.InputError(f"{self.name} has no column {column!r}. {hint}")
        return found[0]

    def error(self, row: int, column: str, cause: str, remedy: str) -> Exception:
        cell = self._own(column)[row]
        place = f"{self.name}, row {self.row_numbers[row]}, column {self.find(column)!r}"
        return emlopt.InputError(f"{place}: {repr(cell[:60]) if cell else 'the empty cell'} {cause}. {remedy}")

    def require_no_totals(self) -> None:
        """A last row of totals would pass for one more observation."""
        for name, cells in zip(self._header, self._cells, strict=True):
            if name and len(cells) > 1 and _TOTAL.fullmatch(cells[-1]) and cells.count(cells[-1]) == 1:
                raise self.error(len(cells) - 1, name, "marks a row of totals", "Remove that row.")

    def _own(self, column: str) -> list[str]:
        return self._cells[self._header.index(self.find(column))]

    def _distinct(self, column: str) -> list[str]:
        return [cell for cell in dict.fromkeys(self._own(column)) if cell.casefold() not in spelling.MISSING]

    def text(self, column: str) -> list[str]:
        """Cells that differ only in letter case or spacing all take the first one's spelling."""
        first: dict[str, str] = {}
        cells = self._own(column)
        same = {
            cell: first.setdefault(" ".join(cell.split()).casefold(), unguarded(cell)) for cell in dict.fromkeys(cells)
        }
        return [same[cell] for cell in cells]

    def filled(self, column: str) -> list[str]:
        cells = self.text(column)
        if "" in cells:
            raise self.error(cells.index(""), column, "is a missing value", "Fill it in, or remove the row.")
        return cells

    def ids(self, column: str) -> list[str]:
        """A different name for each row, of which there is at least one."""
        self.require_no_totals()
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

    def kind(self, column: str) -> Literal["number", "date", "text"]:
        cells = self._own(column)
        sample = [cell for cell in cells[:: len(cells) // 200 + 1] if cell.casefold() not in spelling.MISSING]
        numbers = sum(
            spelling.number(cell, ".") is not None or spelling.number(cell, ",") is not None for cell in sample
        )
        if numbers > MOSTLY * len(sample) and not any(re.fullmatch(r"0\d\d+", cell) for cell in sample):
            return "number"
        dates = sum(bool(spelling.moment(cell, True) or spelling.moment(cell, False)) for cell in sample)
        return "date" if dates > MOSTLY * len(sample) else "text"

    def numbers(self, column: str, optional: bool = False) -> NDArray[np.float64]:
        """If they are `optional`, a missing one is NaN."""
        if (quick := self._plain_numbers(cells := self._own(column))) is not None:
            return quick
        distinct = self._distinct(column)
        marks = [self.dialect.decimal] if self.dialect.decimal else [".", ","]
        readings = {mark: {cell: spelling.number(cell, mark) for cell in distinct} for mark in marks}
        failures = {mark: sum(value is None for value in reading.values()) for mark, reading in readings.items()}
        mark = min(marks, key=failures.__getitem__)
        differing = next((cell for cell in distinct if readings[marks[0]][cell] != readings[marks[-1]][cell]), None)
        if differing and not any(failures.values()):
            stored_as_number = self._separator in ("", ",") and "," not in differing
            if not (mark := self._usual_mark or ("." if stored_as_number else "")):
                remedy = "Say which is the decimal mark, with --decimal point or --decimal comma."
                raise self.error(cells.index(differing), column, "may have decimals or thousands", remedy)
        values = np.array([readings[mark].get(cell) for cell in cells], dtype=float)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if cells[row] in readings[mark] or not optional:
                raise self.error(
                    row, column, "is not a number", "Write a number as in the other rows, or remove the row."
                )
        return values

    def _plain_numbers(self, cells: list[str]) -> NDArray[np.float64] | None:
        """The usual case, at once: bare digits, with points that cannot be marks of thousands."""
        if self.dialect.decimal == "," or re.search(r"[^0-9.eE+-]", joined := "".join(cells)):
            return None
        with suppress(ValueError):
            if "." not in joined or any(spelling.number(cell, ",") is None for cell in cells):
                return np.asarray_chkfinite(cells, dtype=float)
        return None

    @cached_property
    def _usual_mark(self) -> str:
        """The decimal mark that the table's unambiguous numbers agree on, if any."""
        cells = {cell for column in self._cells for cell in column[:2000]}
        valid = {tuple(mark for mark in ".," if spelling.number(cell, mark) is not None) for cell in cells}
        marks = [marks[0] for marks in valid if len(marks) == 1]
        return marks[0] if len(marks) == 1 else ""

    def dates(self, column: str) -> NDArray[np.datetime64]:
        cells, distinct, day_first = self._own(column), self._distinct(column), self.dialect.day_first
        if day_first is None:
            day_first = self._day_first(column, distinct)
        moments = {cell: spelling.moment(cell, day_first) for cell in distinct}
        for row, cell in enumerate(cells):
            if moments.get(cell) is None:
                raise self.error(
                    row, column, "is not a date like the others", "Write it as 2024-01-31, or remove the row."
                )
        stamps = {cell: np.datetime64(moment, "s") for cell, moment in moments.items()}
        return np.array([stamps[cell] for cell in cells])

    def _day_first(self, column: str, distinct: list[str]) -> bool:
        # Another column of dates may settle it.
        for cell in chain(distinct, *map(dict.fromkeys, self._cells)):
            if len(readings := spelling.day_first_readings(cell)) == 1:
                return readings.pop()
        for cell in distinct:
            # Nobody writes the month first with dots.
            if not re.match(r"\d\d?\.", cell) and spelling.moment(cell, True) != spelling.moment(cell, False):
                remedy = "Say which comes first, with --dates day-first or --dates month-first."
                raise self.error(self._own(column).index(cell), column, "may be day/month or month/day", remedy)
        return True


def read_table(source: Any, required: Sequence[str] = (), dialect: Dialect | None = None) -> Table:
    """Read a CSV or xlsx file, a DataFrame, or a dict of columns. The header is the row with the `required` columns."""
    dialect, wanted = dialect or Dialect(), set(map(plain, required))
    is_file = isinstance(source, str | os.PathLike)
    name = f"The file {os.fsdecode(source)!r}" if is_file else "The table"
    best: tuple[tuple[int, int], list[str], Sheet] | None = None
    for sheet in sheets_of(Path(source), name, dialect.encoding) if is_file else [_in_memory(source)]:
        top = list(islice((line for line in sheet.rows if "".join(line[1]).strip()), ROWS_BEFORE_HEADER))
        for position, (_, row) in enumerate(top):
            score = len(wanted & set(map(plain, row))), sum(bool(cell.strip()) for cell in row)
            if best is None or score > best[0]:
                best = score, row, Sheet(chain(top[position + 1 :], sheet.rows), sheet.separator)
        if best and wanted and best[0][0] == len(wanted):
            break
    if best is None:
        raise emlopt.InputError(f"{name} is empty. Give a table with a row of column names.")
    # A missing column is the likelier cause of any trouble with the rows.
    for column in required:
        Table(name, best[1], Sheet(iter(()), ""), dialect).find(column)
    return Table(name, best[1], best[2], dialect)


def _in_memory(source: Any) -> Sheet:
    if not (isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items"))):
        raise emlopt.InputError(
            f"The table is a {type(source).__name__}. Give a path, a DataFrame or a dict of columns."
        )
    names, columns = zip(*source.items(), strict=True) if len(source.keys()) else ((), ())
    if len({len(column) for column in columns}) > 1:
        raise emlopt.InputError("The table's columns differ in length. Give each one cell for every row.")
    lines: Iterator[Any] = chain([names], zip(*columns, strict=True))
    return Sheet(((number, list(map(cell_text, line))) for number, line in enumerate(lines)), "")
