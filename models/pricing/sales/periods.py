"""From rows to one observation for each product and period, be the table a summary or a till's log."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emlopt.models.pricing.sales.calendar import Calendar
from emlopt.models.tables import Table
from emlopt.solvers.arrays import Bools, Floats, Ints, run_starts

# With more rows than this for each product and period, the table is no summary with a few slips.
SEVERAL = 1.1
MOST_SERIES = 500


@dataclass(frozen=True, eq=False)
class Periods:
    """Observations, sorted by product and time.

    Attributes:
        row: The row of the table that gives each its context.
        owner: For each row of the table, the observation that it is part of.
        series: The column, if any, that tells apart a product's rows of one period, such as a store.
        is_log: Whether the table has a row for each sale.
    """

    product: Ints
    calendar: Calendar | None
    price: Floats
    units: Floats
    row: Ints
    owner: Ints
    series: str | None = None
    is_log: bool = False

    def __len__(self) -> int:
        return len(self.product)

    @property
    def latest(self) -> Ints:
        """Each product's last observation."""
        return np.flatnonzero(np.diff(self.product, append=-1))

    def ordered(self, order: Ints) -> Self:
        calendar = self.calendar and self.calendar[order]
        columns = self.product[order], calendar, self.price[order], self.units[order], self.row[order]
        return type(self)(*columns, np.argsort(order)[self.owner], self.series, self.is_log)


def repeated_rows(table: Table, product: Ints, calendar: Calendar | None, units: Floats) -> Bools:
    """In a summary, the rows that are copies of an earlier one. In a log, such rows are further sales."""
    repeats = np.zeros(len(table), dtype=bool)
    if calendar is None:
        return repeats
    key = _keys(product, calendar.moments)
    # Sales in a log are mostly of one or two units. Where the units vary a lot, no two rows are equal by chance.
    alike = np.unique(product + 1j * units, return_counts=True)[1]
    units_vary = (alike**2.0).sum() < 0.2 * (np.bincount(product) ** 2.0).sum()
    if (len(np.unique(key + 1j * units)) if units_vary else len(table)) <= SEVERAL * (key.max() + 1):
        twice = np.flatnonzero(np.bincount(key)[key] > 1).tolist()
        columns, first = [table.text(column) for column in table.columns] if twice else [], dict[object, int]()
        repeats[[row for row in twice if first.setdefault(tuple(own[row] for own in columns), row) != row]] = True
    return repeats


def periods_of(
    table: Table, product: Ints, calendar: Calendar | None, price: Floats, units: Floats, others: list[str]
) -> Periods:
    rows = np.arange(len(table))
    if calendar is None:
        return Periods(product, None, price, units, rows, rows).ordered(np.argsort(product, kind="stable"))
    if calendar.kind == "dates" and not _is_on_a_schedule(product, calendar.moments):
        calendar = replace(calendar, moments=np.floor(calendar.moments))
    key = _keys(product, calendar.moments)
    counts, is_several = np.bincount(key), len(table) > SEVERAL * (key.max() + 1)
    series = next((column for column in others if _tells_apart(table, column, key)), None) if is_several else None
    # A till does not ring up the same number of sales every day.
    if series or (is_several and np.bincount(counts).max() >= 0.9 * len(counts)):
        return Periods(product, calendar, price, units, rows, rows, series).ordered(np.argsort(key, kind="stable"))
    # The middle price is that on the shelf. A mean would let a discount for a large order pass for the order's cause.
    middle = np.lexsort((price, key))[np.cumsum(counts) - 1 - (counts - 1) // 2]
    totals = np.bincount(key, units).astype(float)
    summed = Periods(product[middle], calendar[middle], price[middle], totals, middle, key)
    return _with_idle_periods(replace(summed, is_log=True)) if is_several else summed


def _keys(product: Ints, moments: Floats) -> Ints:
    period = np.unique(moments, return_inverse=True)[1]
    return np.unique(product * (period.max() + 1) + period, return_inverse=True)[1]


def _is_on_a_schedule(product: Ints, days: Floats) -> bool:
    """Whether the times of day mark periods, such as hours, and not the moments of single sales."""
    order = np.lexsort((days, product))
    minutes = np.round(np.diff(days[order])[np.diff(product[order]) == 0] * 24 * 60)
    steps, counts = np.unique(minutes, return_counts=True)
    return bool(len(steps) and counts.max() > len(minutes) / 2 and 15 <= steps[counts.argmax()] < 20 * 60)


def _tells_apart(table: Table, column: str, key: Ints) -> bool:
    """Whether each of the column's labels has one row in most periods, as a store has, and a receipt has not."""
    labels: dict[str, int] = {}
    label = np.array([labels.setdefault(cell, len(labels)) for cell in table.text(column)])
    if not 1 < len(labels) <= min(MOST_SERIES, 2 * np.bincount(key).max()):
        return False
    is_unique = len(np.unique(key * len(labels) + label)) >= 0.98 * len(key)
    return bool(is_unique and np.median(np.bincount(key)) >= 0.6 * np.bincount(key).max())


def _with_idle_periods(sold: Periods) -> Periods:
    """A log has no row for a product that did not sell. While the shop was open that is a zero, at the last price."""
    assert sold.calendar is not None
    moments, period = np.unique(sold.calendar.moments, return_inverse=True)
    is_last = np.roll(run_starts(sold.product), -1)
    lengths = np.where(is_last, 1, np.diff(period, append=0))
    # A long silence more likely means that the product was not on offer.
    usual = np.bincount(sold.product, lengths) / np.bincount(sold.product)
    lengths[lengths > 7 * usual[sold.product]] = 1
    source, starts = np.repeat(np.arange(len(sold)), lengths), np.cumsum(lengths) - lengths
    later = np.arange(len(source)) - starts[source]
    calendar = replace(sold.calendar, moments=moments[period[source] + later])
    units = np.where(later == 0, sold.units[source], 0.0)
    return Periods(
        sold.product[source], calendar, sold.price[source], units, sold.row[source], starts[sold.owner], None, True
    )
