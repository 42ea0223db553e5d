"""A CSV or xlsx file, or a table in memory -> the ways in which it can be read as rows of text."""

import csv
import io
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import emlopt
from emlopt.models.tables.cells import Sheet, cell_text
from emlopt.models.tables.workbooks import worksheets

MOST_BYTES = 200 * 2**20
SEPARATORS = ",;\t|"


def sheets_of(path: Path, name: str, encoding: str) -> Iterator[Sheet]:
    """Each worksheet of a workbook, or a text file under each separator."""
    try:
        if not path.is_file():
            raise emlopt.InputError(f"{name} does not exist, or is not a file. Correct the path.")
        _require_small(path.stat().st_size, name)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            yield from _worksheets(path, name)
            return
        text = path.read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise emlopt.InputError(f"{name} cannot be read: {error.strerror}. Check its permissions.") from None
    except (UnicodeError, LookupError):
        raise emlopt.InputError(
            f"{name} is not text in the encoding {encoding.removesuffix('-sig')!r}. Save it as UTF-8 CSV or as xlsx, "
            "or give its encoding: --encoding cp1252 for Excel's CSV, or --encoding utf-16 for its UTF-16 Unicode Text."
        ) from None
    for separator in SEPARATORS:
        yield Sheet(_csv_rows(text, separator, name), separator)


def _require_small(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise emlopt.InputError(
            f"{name} holds more than the limit of {MOST_BYTES // 2**20} MiB. Split it, or drop columns."
        )


def _csv_rows(text: str, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            if reader.line_num > line and any(
                "\n" in cell and cell.count(separator) >= max(len(row), 2) for cell in row
            ):
                raise csv.Error("a quotation mark opens a cell that takes in the rows below")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise emlopt.InputError(f"{name}, row {line}, is not CSV: {error}. Check its quotation marks.") from None


def _worksheets(path: Path, name: str) -> Iterator[Sheet]:
    try:
        with ZipFile(path) as archive, path.open("rb") as file:
            _require_small(sum(member.file_size for member in archive.infolist()), name)
            yield from worksheets(file, archive)
    except emlopt.EmloptError:
        raise
    except Exception as error:
        # openpyxl lets the errors of its zip and XML readers through.
        raise emlopt.InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again.") from None


def sheet_in_memory(source: Any) -> Sheet:
    if not (isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items"))):
        raise emlopt.InputError(
            f"The table is a {type(source).__name__}. Give a path, a DataFrame or a dict of columns."
        )
    names, columns = zip(*source.items(), strict=True) if len(source.keys()) else ((), ())
    if len({len(column) for column in columns}) > 1:
        raise emlopt.InputError("The table's columns differ in length. Give each one cell for every row.")
    lines: Iterator[Any] = chain([names], zip(*columns, strict=True))
    return Sheet(((number, list(map(cell_text, line))) for number, line in enumerate(lines)))
