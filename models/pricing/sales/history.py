"""A sales table -> products, prices, units and the context that they were sold in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import emlopt
from emlopt.models.pricing.sales.calendar import Calendar, date_column, read_calendar
from emlopt.models.pricing.sales.context import Context, read_context
from emlopt.models.pricing.sales.periods import Periods, periods_of, repeated_rows
from emlopt.models.pricing.sales.stock import Stockouts, read_stockouts
from emlopt.models.pricing.sales.usable import products_of, strays, usable_rows
from emlopt.models.tables import Dialect, Table, read_table
from emlopt.solvers.arrays import Bools, Floats, Ints, run_starts

FEWEST_ROWS = 8
# A product with no row in this latest share of the periods is no longer sold.
DELISTED_SHARE = 0.25


@dataclass(frozen=True)
class Columns:
    """What the user says that the columns are. With no `context`, it is all those that have no other use."""

    price: str
    units: str
    by: Sequence[str] = ()
    context: Sequence[str] | None = None
    period: str | None = None
    cost: str | None = None
    stock: str | None = None
    stockout: str | None = None


@dataclass(frozen=True, eq=False)
class History:
    """`product`, `price` and `units` have an entry for each observation, and `products` one for each product.

    Attributes:
        table: The rows that were of use. Its `left_out` has the others.
        start: The moment that the plan starts at, if the user set it.
    """

    table: Table
    by: tuple[str, ...]
    products: list[tuple[str, ...]]
    periods: Periods
    context: Context
    stockouts: Stockouts
    start: float | None

    @property
    def product(self) -> Ints:
        return self.periods.product

    @property
    def price(self) -> Floats:
        return self.periods.price

    @property
    def units(self) -> Floats:
        return self.periods.units

    @property
    def calendar(self) -> Calendar | None:
        return self.periods.calendar

    @cached_property
    def names(self) -> list[str]:
        return ["/".join(product) for product in self.products]

    @cached_property
    def starts(self) -> Ints:
        """Each product's first observation."""
        return np.flatnonzero(run_starts(self.product))

    def mean(self, values: Floats) -> Floats:
        """For each product."""
        return np.bincount(self.product, values) / np.bincount(self.product)

    @cached_property
    def seen(self) -> tuple[Floats, Floats]:
        return np.minimum.reduceat(self.price, self.starts), np.maximum.reduceat(self.price, self.starts)

    @property
    def current_price(self) -> Floats:
        return self.price[self.context.current]

    def is_silent(self, share: float) -> Bools:
        """For each product, whether it has no row in this latest share of the periods, nor in the last few."""
        if self.calendar is None:
            return np.zeros(len(self.products), dtype=bool)
        moments = np.unique(self.calendar.moments)
        age = len(moments) - 1 - np.searchsorted(moments, self.calendar.moments[self.periods.latest])
        return np.asarray(age > max(FEWEST_ROWS, share * len(moments)))

    @cached_property
    def is_delisted(self) -> Bools:
        return self.is_silent(DELISTED_SHARE)

    def latest(self, column: str) -> Floats:
        """Each product's last number in a column."""
        values = self.table.numbers(column, optional=True)[self.periods.row]
        last = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), self.starts)
        for product in np.flatnonzero(last < 0).tolist():
            row = int(self.periods.row[self.starts[product]])
            raise self.table.error(row, column, "is not a number", "Give each product one, in any of its rows.")
        last = np.where(np.isnan(values[self.context.current]), last, self.context.current)
        is_stray = np.zeros(len(values), dtype=bool)
        is_stray[values > 0] = strays(values[values > 0], self.product[values > 0])
        for row in self.periods.row[last[is_stray[last]]].tolist():
            raise self.table.error(row, column, "is far from the product's other values", "Correct it, or empty it.")
        return np.asarray(values[last])

    def reasons_to_keep(self) -> dict[int, str]:
        """The products whose response to price cannot be learned, and why."""
        (lowest, highest), counts = self.seen, np.bincount(self.product)
        causes = {
            "it always sold out": self.mean(self.stockouts.censored.astype(float)) == 1,
            "it never sold": self.mean(self.units) == 0,
            f"it has fewer than {FEWEST_ROWS} rows": counts < FEWEST_ROWS,
            "its price never varied": highest - lowest <= 1e-9 * highest,
            "it is no longer sold": self.is_delisted,
        }
        return {product: reason for reason, own in causes.items() for product in np.flatnonzero(own).tolist()}


def read_history(table: Table, columns: Columns, at: Mapping[str, Any]) -> History:
    price, units, *by = roles = [table.find(column) for column in (columns.price, columns.units, *columns.by)]
    if len(set(roles)) < len(roles):
        raise emlopt.InputError(f"The columns of price, units and product are {roles}. Name a different one for each.")
    if columns.stock and columns.stockout:
        raise emlopt.InputError("Both a column of stock and one of stock-outs are named. Give one of them.")
    taken = {*roles, *(table.find(column) for column in (columns.cost, columns.stock, columns.stockout) if column)}
    others = [column for column in table.columns if column not in taken]
    period = table.find(columns.period) if columns.period else date_column(table, others)
    date = period if period and table.kind(period) == "date" else None

    table = table.without_totals([units], by, period)
    read = [*(others if columns.context is None else columns.context), *filter(None, [columns.cost])]
    numbers = [price, units, *(column for column in read if table.kind(column) == "number")]
    table.require_cells(numbers, [date] if date else [], optional=True)
    table = usable_rows(table, price, units, by, date)
    products, product = products_of(table, by)
    _require_rows(table, product, price, "")
    calendar = read_calendar(table, period, others, product)
    if (repeats := repeated_rows(table, product, calendar, table.numbers(units))).any() and calendar:
        table, product, calendar = table.without(repeats, "a repeat of another"), product[~repeats], calendar[~repeats]
    others = [column for column in others if not calendar or column not in calendar.columns]
    periods = periods_of(table, product, calendar, table.numbers(price), table.numbers(units), others)
    _require_rows(table, periods.product, price, ", once the sales of a period are added up" * periods.is_log)

    given = {table.find(column): _one_cell(table, column, value) for column, value in at.items()}
    spoken_for = {*given, *map(table.find, columns.context or ())}
    candidates = [column for column in others if column not in spoken_for]
    stockouts = read_stockouts(table, periods, columns.stock, columns.stockout, candidates)
    context = read_context(table, periods, [own for own in others if own != stockouts.column], columns.context, given)
    start = calendar.moment_of({own: given[own] for own in calendar.columns if own in given}) if calendar else None
    return History(table, tuple(by), products, periods, context, stockouts, start)


def _require_rows(table: Table, product: Ints, price: str, when: str) -> None:
    if (most := np.bincount(product, minlength=1).max()) < FEWEST_ROWS:
        raise emlopt.InputError(
            f"{table.name} has too few rows{when}: at most {most} for a product in the column {price!r}. "
            f"Give at least {FEWEST_ROWS}, at different prices."
        )


def _one_cell(table: Table, column: str, value: Any) -> Table:
    given = read_table({column: [value]}, (), Dialect(day_first=table.dialect.day_first))
    given.name = "The context to plan for"
    if not len(given) and table.kind(column) != "text":
        raise emlopt.InputError(f"{given.name} has no value for the column {column!r}. Give one.")
    return given
