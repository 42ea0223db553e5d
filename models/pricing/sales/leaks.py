"""Columns of numbers that must not count as context, because they would explain the sales away."""

from functools import cached_property

import numpy as np

from emlopt.models.pricing.sales.names import SALES, words
from emlopt.models.pricing.sales.periods import Periods
from emlopt.solvers.arrays import Bools, Floats, Ints

FROM_SALES, FROM_PRICE, ROW_NUMBERS = "it follows from the sales", "it follows from the price", "it numbers the rows"
# The correlation with sales, at equal prices, from which a column is suspect: by its values, or with a telling name.
SUSPECT, SUSPECT_BY_NAME = 0.5, 0.15


class Leaks:
    def __init__(self, periods: Periods) -> None:
        self._periods = periods

    def certain(self, values: Floats) -> str | None:
        """Why the column is no context even if the user names it."""
        periods, known = self._periods, ~np.isnan(values)
        if _numbers_rows(values, periods):
            return ROW_NUMBERS
        sales = np.column_stack([periods.units, periods.price * periods.units])
        return FROM_SALES if _is_exact(values[known], sales[known], periods.product[known]) else None

    def likely(self, column: str, values: Floats) -> str | None:
        periods, known = self._periods, ~np.isnan(values)
        if len(np.unique(values[known])) <= 2:
            # A promotion may always have had one price. It is still a cause of its own.
            return None
        prices = np.column_stack([np.ones(len(values)), periods.price])
        if _is_exact(values[known], prices[known], periods.product[known]):
            return FROM_PRICE
        if self._echoes_sales(values, bool(SALES.search(" ".join(words(column))))):
            return FROM_SALES
        return "it follows from earlier sales" if self._echoes_earlier_sales(values) else None

    def _echoes_sales(self, values: Floats, is_named_so: bool) -> bool:
        """An effect of the sales, such as the number of orders, knows nothing more of the price once they are given.

        A cause, such as the footfall, does: equal sales at a higher price mean that more people came.
        """
        periods = self._periods
        rows = (values > 0) & (periods.units > 0)
        if rows.sum() < max(8, 0.5 * (periods.units > 0).sum()):
            return False
        column, units, price = (
            self._apart_from_time(np.log(own[rows]), rows) for own in (values, periods.units, periods.price)
        )
        freedom = max(rows.sum() - len(np.unique(periods.product[rows])) - 4, 1)
        column_left, units_left = _residual(column, price), _residual(units, price)
        correlation = _correlation(column_left, units_left)
        if correlation < max(SUSPECT_BY_NAME if is_named_so else SUSPECT, np.tanh(3 / np.sqrt(freedom))):
            return False
        # Takings that were rounded, or lessened by coupons, look like a cause but for how closely they follow.
        if is_named_so or np.var(column - units - price) < 0.02 * np.var(units_left):
            return True
        with_price = _correlation(_residual(column, units), _residual(price, units))
        # A mere cause would be as good as unrelated to the price itself.
        expected = (
            -_correlation(units, price)
            * correlation
            / np.sqrt(max(1 - (correlation * _correlation(units, price)) ** 2, 1e-12))
        )
        return bool(with_price < max(expected / 2, 2 / np.sqrt(freedom)))

    def _echoes_earlier_sales(self, values: Floats) -> bool:
        """Such as the running total."""
        periods = self._periods
        follows = (np.diff(periods.product) == 0) & ~np.isnan(np.diff(values))
        sales = np.column_stack([periods.units, periods.price * periods.units])[1:]
        return _is_exact(np.diff(values)[follows], sales[follows], periods.product[1:][follows])

    def _apart_from_time(self, values: Floats, rows: Bools) -> Floats:
        """Less each product's mean and trend."""
        product = self._periods.product[rows]
        return _residuals(values, np.column_stack([np.ones(len(values)), self._time[rows]]), product)

    @cached_property
    def _time(self) -> Floats:
        calendar = self._periods.calendar
        return np.zeros(len(self._periods)) if calendar is None else calendar.moments - calendar.moments.mean()


def _numbers_rows(values: Floats, periods: Periods) -> bool:
    """Whole numbers that only rise or only fall down the file: all the way, or within each product."""
    if np.isnan(values).any() or (values % 1).any():
        return False
    order = np.lexsort((periods.row, periods.product))
    steps = np.diff(values[order])[np.diff(periods.product[order]) == 0]
    # A table that was sorted after its rows were numbered has each number once.
    is_shuffled = len(np.unique(values)) == len(values) > 0.8 * (np.ptp(values) + 1)
    return bool(is_shuffled or (len(steps) and ((steps > 0).all() or (steps < 0).all())))


def _is_exact(values: Floats, terms: Floats, product: Ints) -> bool:
    """Whether each product's values are a sum of multiples of the terms, but for rounding."""
    if len(values) <= 3 * len(np.unique(product)):
        return False
    spread = float((_residuals(values, np.ones((len(values), 1)), product) ** 2).sum())
    return bool((_residuals(values, terms, product) ** 2).sum() < 1e-3 * spread)


def _residuals(values: Floats, terms: Floats, product: Ints) -> Floats:
    """Those of a least-squares fit for each product."""
    terms = terms / np.maximum(np.abs(terms).max(axis=0), 1e-300)
    squares = np.array([[np.bincount(product, a * b) for a in terms.T] for b in terms.T]).T
    moments = np.array([np.bincount(product, term * values) for term in terms.T]).T
    weights = (np.linalg.pinv(squares, 1e-12) @ moments[..., None])[product, :, 0]
    return np.asarray(values - (terms * weights).sum(axis=1))


def _residual(values: Floats, given: Floats) -> Floats:
    return np.asarray(values - given * (values @ given) / max(float(given @ given), 1e-300))


def _correlation(first: Floats, second: Floats) -> float:
    return float(first @ second / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-300))
