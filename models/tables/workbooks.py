"""An xlsx workbook -> its visible worksheets, with the values that a user sees."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import IO, Any
from zipfile import ZipFile

from emlopt.models.tables.cells import Sheet, Uncomputed, cell_text

# In its fast mode openpyxl tells of neither of these, so they are looked up in the worksheet's XML.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCOMPUTED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str"[^>]*>\s*<f[^<]*(?:</f>)?\s*<v)[^>]*>\s*'
    rb"<f(?:[^>]*/>|[^<]*</f>)\s*(?:<v ?/>|<v></v>)?\s*</c>"
)


def worksheets(file: IO[bytes], archive: ZipFile) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        for worksheet in [own for own in book.worksheets if own.sheet_state == "visible"]:
            worksheet.reset_dimensions()
            yield _sheet(list(map(_texts, worksheet.iter_rows())), archive.read(worksheet._worksheet_path))


def _sheet(rows: list[list[str]], xml: bytes) -> Sheet:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    def put(row: int, column: int, text: str) -> None:
        cells = rows[row - 1]
        cells.extend([""] * (column - len(cells)))
        cells[column - 1] = text

    uncomputed = [address.decode() for address in _UNCOMPUTED.findall(xml)] if b"<f" in xml else []
    for address in uncomputed:
        row, column = coordinate_to_tuple(address)
        put(row, column, Uncomputed(address))
    merged: dict[int, list[range]] = {}
    for area in _MERGED.findall(xml) if b"mergeCell" in xml else ():
        left, top, right, bottom = range_boundaries(area.decode())
        if top <= len(rows) and left <= len(rows[top - 1]):
            # A row that holds nothing of its own is only there to make the row above taller.
            for row in (row for row in range(top, min(bottom, len(rows)) + 1) if any(rows[row - 1])):
                put(row, left, rows[top - 1][left - 1])
                merged.setdefault(row, []).append(range(left - 1, right))
    return Sheet(enumerate(rows, 1), "", merged, bool(uncomputed))


def _texts(cells: Iterable[Any]) -> list[str]:
    """An id that its format pads with zeros keeps them."""
    return [
        str(cell.value).zfill(len(cell.number_format))
        if type(cell.value) is int and re.fullmatch("00+", cell.number_format)
        else cell_text(cell.value)
        for cell in cells
    ]
