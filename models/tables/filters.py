"""Conditions on rows, such as `type=organic` or `date>=2023-01-01`."""

import operator
import re
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emlopt
from emlopt.models.tables import calendars, dates
from emlopt.models.tables.column import Column, Kind
from emlopt.models.tables.dialect import plain
from emlopt.models.tables.numerals import is_number, number
from emlopt.models.tables.writing import unguarded
from emlopt.solvers.arrays import Bools

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*(.+?)\s*(!=|<>|<=|>=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    relation: str
    value: str

    @classmethod
    def of(cls, text: str) -> "Condition":
        parts = _CONDITION.fullmatch(text)
        if not parts or (parts[2] in _ORDERS and not parts[3]):
            raise emlopt.InputError(
                f"The condition {text!r} is not understood. Write a column, one of = != < <= > >=, and a value, "
                "and in a shell put it in quotation marks, as in 'price<100'."
            )
        return cls(text, parts[1], {"==": "=", "<>": "!="}.get(parts[2], parts[2]), parts[3])

    def ordered_as(self, column: Column) -> Kind | None:
        """What the cells must be for < and > to apply. None for = and !=, which any cell can answer."""
        if self.relation not in _ORDERS:
            return None
        if column.kind != "date" and is_number(self.value):
            return "number"
        return "date" if column.kind == "date" or date_in(column, self.value) else column.kind

    def holds(self, column: Column, table_name: str) -> Bools:
        """For each row. An empty cell is neither below nor above anything."""
        if (kind := self.ordered_as(column)) == "text":
            order = _ORDERS[self.relation]
            return column.among([cell for cell in column.present if order(plain(cell), plain(self.value))])
        if kind:
            if not (pair := _comparable(column, self.value, kind)):
                example = "2024-01-31" if kind == "date" else "12.5"
                raise emlopt.InputError(
                    f"The condition {self.text!r} compares {kind}s with {self.value!r}. Give one such as {example}."
                )
            return np.asarray(_ORDERS[self.relation](*pair))
        labels: dict[str, list[str]] = {}
        for cell in column.distinct:
            labels.setdefault(plain(unguarded(cell)), []).append(cell)
        # A label may itself hold a comma.
        values = [self.value] if plain(self.value) in labels else [part.strip() for part in self.value.split(",")]
        equal = np.logical_or.reduce([self._equal(column, labels, value, table_name) for value in values])
        return np.asarray(equal if self.relation == "=" else ~equal)

    def _equal(self, column: Column, labels: dict[str, list[str]], value: str, table_name: str) -> Bools:
        equal = column.among(labels.get(plain(value), []))
        pair = _comparable(column, value, column.kind)
        if pair:
            equal |= pair[0] == pair[1]
        # To rule out empty cells or a number is a fair precaution, but a label that rules out nothing is a typo.
        if not equal.any() and (self.relation == "=" or (value and not pair)):
            nearest = get_close_matches(plain(value), list(labels)[:10_000], 1)
            hint = f"Did you mean {labels[nearest[0]][0]!r}?" if nearest else f"It has {column.present[:10]}."
            raise emlopt.InputError(
                f"{table_name} has no {value!r} in the column {column.title!r}, as {self.text!r} asks. {hint}"
            )
        return equal


def date_in(column: Column, text: str) -> datetime | None:
    """A date that is spelled as in the column, or in a way that needs no column."""
    whole, shown = column.whole, calendars.order_shown([text])
    if dates.has_open_order(text) and not (
        whole.habits.dialect.day_first is not None
        or (whole.day_first is not None and any(map(dates.has_open_order, whole.present)))
    ):
        return dates.day(text, True) if re.match(r"\d\d?\.", text) else None
    return whole.date_spelling(text) or calendars.spelling_of([text], shown is not False)(text)


def _comparable(column: Column, value: str, kind: Kind) -> tuple[NDArray[Any], Any] | None:
    """The column's values and the condition's, if that is of their kind."""
    if kind == "number":
        marks = ",." if column.habits.dialect.decimal == "," and "," in value else ".,"
        found = next((found for mark in marks if (found := number(value, mark)) is not None), None)
        return None if found is None else (column.numbers.values, found)
    if kind == "text" or not (moment := date_in(column, value)):
        return None
    # A day takes in all its hours, and a month or a year all its days.
    is_month = dates.month(value) == moment and not dates.day(value, True)
    unit = "datetime64[" + ("Y" if dates.year(value) else "M" if is_month else "s" if ":" in value else "D") + "]"
    return column.dates.values.astype(unit), np.array(moment, dtype=unit)
