"""`read_table`: from a file or a table in memory, through its header, to a `Table`."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import emlopt
from emlopt.models.tables.cells import Sheet
from emlopt.models.tables.column import Column, Habits
from emlopt.models.tables.dialect import Dialect, plain
from emlopt.models.tables.sheets import sheet_in_memory, sheets_of
from emlopt.models.tables.table import Table

ROWS_BEFORE_HEADER = 30


def read_table(source: Any, required: Sequence[str] = (), dialect: Dialect | None = None) -> Table:
    """Read a CSV or xlsx file, a DataFrame, or a dict of columns. The header is the row with the `required` columns."""
    dialect, is_file = dialect or Dialect(), isinstance(source, str | os.PathLike)
    name = f"The file {os.fsdecode(source)!r}" if is_file else "The table"
    sheets = sheets_of(Path(source), name, dialect.encoding) if is_file else [sheet_in_memory(source)]
    if not (found := _header_and_rows(sheets, required, dialect)):
        raise emlopt.InputError(f"{name} is empty. Give a table with a row of column names.")
    # A missing column is the likelier cause of any trouble with the rows.
    empty = _table(name, found[0], Sheet(iter(())), dialect)
    own_names = {plain(expected): own for expected, own in dialect.columns.items()}
    for column in required:
        empty.find(column if empty.has(column) else own_names.get(plain(column), column))
    return _table(name, *found, dialect).where(dialect.where)


def require_mapping_used(tables: Sequence[Table], expected: Collection[str] | None = None) -> None:
    """Each mapped column is in one of a command's tables, and has one of the `expected` names if those are given."""
    for name, own in tables[0].dialect.columns.items():
        if expected is not None and plain(name) not in map(plain, expected):
            raise emlopt.InputError(
                f"The column {own!r} is mapped to {name!r}, which is not read. Map it to one of {list(expected)[:30]}."
            )
        if not any(table.has_title(own) for table in tables):
            raise tables[0].no_column(own)


def _header_and_rows(
    sheets: Iterable[Sheet], required: Sequence[str], dialect: Dialect
) -> tuple[list[str], Sheet] | None:
    wanted = set(map(plain, required))
    best, best_score = None, (-1, 0)
    for sheet in sheets:
        top = list(islice((line for line in sheet.rows if "".join(line[1]).strip()), ROWS_BEFORE_HEADER))
        for position, (_, row) in enumerate(top):
            names = set(map(plain, [*row, *_mapped(row, dialect)]))
            score = len(wanted & names), sum(bool(cell.strip()) for cell in row)
            if score > best_score:
                best, best_score = (row, replace(sheet, rows=chain(top[position + 1 :], sheet.rows))), score
        if wanted and best_score[0] == len(wanted):
            break
    return best


def _mapped(titles: Sequence[str], dialect: Dialect) -> list[str]:
    """The names that emlopt knows the columns by. One whose title is given to another makes way."""
    names = {plain(own): expected for expected, own in dialect.columns.items()}
    taken = {plain(names[title]) for title in map(plain, titles) if title in names}
    return [names.get(plain(title), f"{title} (unmapped)" if plain(title) in taken else title) for title in titles]


def _table(name: str, header: list[str], sheet: Sheet, dialect: Dialect) -> Table:
    row_numbers, rows, width = [], [], len(header)
    for number, row in sheet.rows:
        if not "".join(row).strip() or row == header:
            continue
        if len(row) > width and "".join(row[width:]).strip():
            quotes = f"Put quotation marks around any cell that holds a {sheet.separator!r}, or name"
            raise emlopt.InputError(
                f"{name}, row {number}, has {len(row)} cells under a header of {width}. "
                f"{quotes if sheet.separator else 'Name'} the other columns."
            )
        if len(row) != width:
            row = row[:width] + [""] * (width - len(row))
        if sheet.merged:
            for run in sheet.merged.get(number, ()):
                row = [row[run.start] if place in run else cell for place, cell in enumerate(row)]
        row_numbers.append(number)
        # The garbage collector soon stops visiting a tuple of text, but never a list.
        rows.append(tuple(row))
    cells = [
        [row[place].strip() for row in rows] if sheet.separator else [row[place] for row in rows]
        for place in range(width)
    ]
    titles, habits = [title.strip() for title in header], Habits(cells, sheet.separator, dialect)
    columns = [Column(*own, habits) for own in zip(_mapped(titles, dialect), titles, cells, strict=True)]
    return Table(name, columns, row_numbers, dialect, sheet.uncomputed)
