"""When each row was sold: from dates, from columns such as year and week, or from numbered periods."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from dateutil.relativedelta import relativedelta
from numpy.typing import NDArray

import emlopt
from emlopt.models.pricing.estimation.controls import YEAR
from emlopt.models.pricing.sales.names import unit_of_time
from emlopt.models.tables import Dialect, Table, read_table
from emlopt.solvers.arrays import Floats, Ints

DAYS = {"day": 1.0, "week": 7.0, "month": YEAR / 12, "quarter": YEAR / 4, "year": YEAR}
SECONDS_A_DAY = 86400
# How a date is spelled from the columns that hold its parts. The first that a table has counts.
SPELLINGS = {
    ("year", "month", "day"): "{year}-{month}-{day}",
    ("year", "week"): "{year}-W{week:0>2}",
    ("year", "month"): "{year}-{month:0>2}",
    ("year", "quarter"): "{year}-Q{quarter}",
}


@dataclass(frozen=True, eq=False)
class Calendar:
    """`moments` has an entry for each row: days since 1970 for "dates", and otherwise the period's number.

    Attributes:
        unit: The days in one of those, or None if that is unknown.
        last_parts: The cells of the latest date by their unit, if several columns spell it.
    """

    columns: tuple[str, ...]
    kind: Literal["dates", "numbers", "labels"]
    moments: Floats
    unit: float | None
    last_parts: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, moments=self.moments[rows])

    def label(self, moment: float) -> str:
        if self.kind == "dates":
            return str(_stamp(moment)).removesuffix("T00:00:00").replace("T", " ")
        return f"{moment:g}" if self.kind == "numbers" else f"number {moment + 1:g}"

    def moment_of(self, given: Mapping[str, Table]) -> float | None:
        """From a table of one cell for some of the `columns`. The other parts of a date stay the latest."""
        if not given:
            return None
        if len(self.columns) > 1:
            parts = {unit_of_time(column) or "": cell.text(column)[0] for column, cell in given.items()}
            if (days := _spelled_days([self.last_parts | parts])) is None:
                raise emlopt.InputError(f"The context to plan for, {parts}, is no date. Write it as the table does.")
            return float(days[0])
        [(column, cell)] = given.items()
        if self.kind == "labels":
            raise emlopt.InputError(f"The column {column!r} names the periods, and cannot be set. Use --horizon.")
        return float((_days(cell.dates(column)) if self.kind == "dates" else cell.numbers(column))[0])

    def following(self, count: int, first: float | None = None) -> Floats:
        """So many periods from the `first` on, which by default is the one after the last that is known."""
        past = np.unique(self.moments)
        steps = np.diff(past)[-60:]
        step = float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else 1.0
        months = round(step / DAYS["month"])
        start, skip = (past[-1], 1) if first is None else (first, 0)
        if self.kind == "dates" and months and abs(step - months * DAYS["month"]) < 3 and (steps % 28).any():
            day = 31 if all(self.label(moment + 1)[8:10] == "01" for moment in past[-3:]) else None
            later = [
                _stamp(start).item() + relativedelta(months=months * k, day=day) for k in range(skip, skip + count)
            ]
            return _days(np.array(later, dtype="datetime64[s]"))
        moments = start + step * np.arange(skip, skip + 7 * count)
        if self.kind == "dates" and step == 1 and len(past) >= 14:
            # A shop that never sold on a Sunday will not on the next one either.
            moments = moments[np.isin(moments // 1 % 7, past // 1 % 7) | (moments == first)]
        return np.asarray(moments[:count])


def date_column(table: Table, candidates: list[str]) -> str | None:
    """The first column of dates that varies about as much as any. A launch date, say, does not."""
    counts = {column: len(set(table.text(column))) for column in candidates if table.kind(column) == "date"}
    return next((column for column, count in counts.items() if 2 * count >= max(counts.values()) > 1), None)


def read_calendar(table: Table, named: str | None, candidates: list[str], product: Ints) -> Calendar | None:
    """From the `named` column, or else from those among the `candidates` that tell the time."""
    units = {unit: column for column in reversed(candidates) if (unit := unit_of_time(column))}
    if named is not None and table.kind(named) == "date":
        return Calendar((named,), "dates", _days(table.dates(named)), 1.0)
    for parts in (parts for parts in SPELLINGS if units.keys() >= set(parts) and named in (None, units[parts[-1]])):
        if (spelled := _spelled(table, {part: units[part] for part in parts})) is not None:
            return spelled
    if named is not None:
        return _numbered(table, named)
    for unit in ("day", "week", "period", "month", "quarter", "year"):
        if unit in units and "" not in table.text(units[unit]):
            calendar = _numbered(table, units[unit])
            if _is_one_a_period(calendar, product) or (unit != "year" and _runs_in_order(calendar, product)):
                return calendar
    for column in (column for column in candidates if table.kind(column) == "number" and product.max() > 0):
        calendar = Calendar((column,), "numbers", table.numbers(column, optional=True), None)
        steps = np.diff(np.unique(calendar.moments))
        is_shared = len(steps) < 0.6 * len(product) and np.all(steps == 1)
        if is_shared and _is_one_a_period(calendar, product) and _runs_in_order(calendar, product):
            return calendar
    return None


def _spelled(table: Table, columns: dict[str, str]) -> Calendar | None:
    distinct: dict[tuple[str, ...], int] = {}
    rows = [distinct.setdefault(row, len(distinct)) for row in zip(*map(table.text, columns.values()), strict=True)]
    parts = [dict(zip(columns, row, strict=True)) for row in distinct]
    if (days := _spelled_days(parts)) is None:
        return None
    return Calendar(tuple(columns.values()), "dates", days[rows], 1.0, parts[int(days.argmax())])


def _spelled_days(dates: list[dict[str, str]]) -> Floats | None:
    """From each date's parts by their unit, such as "2024" and "W5". The reader of tables knows the spellings."""
    texts = []
    for date in dates:
        parts = {unit: re.sub(r"^[A-Za-z ]+(?=\d)", "", cell) for unit, cell in date.items()}
        has_month_name = not parts.get("month", "1").isdigit()
        texts.append(" ".join(reversed(parts.values())) if has_month_name else SPELLINGS[tuple(parts)].format(**parts))
    try:
        return _days(read_table({"date": texts}, (), Dialect(day_first=True)).dates("date"))
    except emlopt.InputError:
        return None


def _numbered(table: Table, column: str) -> Calendar:
    unit = DAYS.get(unit_of_time(column) or "")
    if table.kind(column) == "number":
        return Calendar((column,), "numbers", table.numbers(column), unit)
    cells = table.filled(column)
    numbers = {cell: re.fullmatch(r"\D*(\d+)\D*", cell) for cell in cells}
    if len(found := {cell: float(match[1]) for cell, match in numbers.items() if match}) == len(numbers):
        return Calendar((column,), "numbers", np.array([found[cell] for cell in cells]), unit)
    order = {cell: float(position) for position, cell in enumerate(numbers)}
    return Calendar((column,), "labels", np.array([order[cell] for cell in cells]), None)


def _is_one_a_period(calendar: Calendar, product: Ints) -> bool:
    return len(np.unique(product + 1j * calendar.moments)) >= 0.9 * len(product)


def _runs_in_order(calendar: Calendar, product: Ints) -> bool:
    """Whether each product's rows only go forward, or only back. Weeks that start again each year do not."""
    order = np.argsort(product, kind="stable")
    steps = np.diff(calendar.moments[order])[np.diff(product[order]) == 0]
    return bool(len(np.unique(calendar.moments)) >= 8 and ((steps >= 0).all() or (steps <= 0).all()))


def _days(dates: NDArray[np.datetime64]) -> Floats:
    return np.asarray(dates.astype("datetime64[s]").astype(np.int64) / SECONDS_A_DAY)


def _stamp(days: float) -> np.datetime64:
    return np.datetime64(round(days * SECONDS_A_DAY), "s")
