"""A CSV or xlsx file -> the ways in which it can be read as rows of text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import emlopt

MOST_BYTES = 200 * 2**20
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """Rows, each with its number in the file. `separator` is empty where numbers were stored as numbers."""

    rows: Iterator[tuple[int, list[str]]]
    separator: str


def cell_text(value: Any) -> str:
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return value.isoformat() if isinstance(value, date) else str(value)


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
            "or give its encoding, such as --encoding cp1252."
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
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            _require_small(sum(member.file_size for member in archive.infolist()), name)
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            for worksheet in book.worksheets:
                worksheet.reset_dimensions()
                yield Sheet(iter(list(enumerate(map(_texts, worksheet.iter_rows()), 1))), "")
    except emlopt.EmloptError:
        raise
    except Exception as error:
        # openpyxl lets the errors of its zip and XML readers through.
        raise emlopt.InputError(f"{name} is not a readable xlsx workbook ({error}). Save it again.") from None


def _texts(cells: Iterable[Any]) -> list[str]:
    """An id that its format pads with zeros keeps them."""
    return [
        str(cell.value).zfill(len(cell.number_format))
        if type(cell.value) is int and re.fullmatch("00+", cell.number_format)
        else cell_text(cell.value)
        for cell in cells
    ]
