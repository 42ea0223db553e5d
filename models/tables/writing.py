"""CSV files in which users' text stays text."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emlopt.models.files import written_whole

# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def write_csv(path: str | os.PathLike[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows that have the same keys, whole or not at all."""
    with written_whole(Path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(_cell, line) for line in ([*rows[0]], *([*row.values()] for row in rows)))


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.12g}" if isinstance(value, float) else value
