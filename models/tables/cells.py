"""A cell as text, whatever its source held."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})


class Stored(str):
    """A number that its source held as a number, so that no decimal mark applies to it."""

    __slots__ = ()


class Uncomputed(str):
    """A formula that was saved without its value. The text is the cell's address."""

    __slots__ = ()


@dataclass(frozen=True)
class Sheet:
    """Rows, each with its number in the file.

    Attributes:
        rows: Their cells come without outer spaces if there is no `separator`.
        separator: That of a CSV file, and empty where numbers were stored as numbers.
        merged: By row number, the runs of cells that show the value of their first.
        uncomputed: Whether any cell is `Uncomputed`.
    """

    rows: Iterator[tuple[int, list[str]]]
    separator: str = ""
    merged: Mapping[int, Sequence[range]] = field(default_factory=dict)
    uncomputed: bool = False


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return str(value).strip()
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    if isinstance(value, float):
        text = repr(float(value))
        return text[:-2] if text.endswith(".0") else Stored(text)
    if isinstance(value, (np.floating, Decimal)):
        return Stored(str(value).removesuffix(".0"))
    return value.isoformat() if isinstance(value, date) else str(value).strip()
