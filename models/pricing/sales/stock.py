"""The periods in which a product sold out, so that its sales show only the least that demand was."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import poisson

from emlopt.models.pricing.sales.names import STOCK, STOCKOUT, words
from emlopt.models.pricing.sales.periods import Periods
from emlopt.models.tables import Table
from emlopt.solvers.arrays import Bools, Floats, run_starts

TRUTH = {"yes": 1.0, "y": 1.0, "true": 1.0, "t": 1.0, "x": 1.0, "ja": 1.0, "no": 0.0, "n": 0.0, "false": 0.0, "f": 0.0}
TRUTH |= {"nein": 0.0, "": np.nan}
# A pile of rows at the highest sales, or a run of zeros, counts if chance would bring it about less often than this.
CHANCE, SHORTEST_RUN = 1e-4, 4


@dataclass(frozen=True, eq=False)
class Stockouts:
    """`evidence` says how the `censored` observations were told."""

    censored: Bools
    column: str | None
    evidence: str


def read_stockouts(
    table: Table, periods: Periods, stock: str | None, stockout: str | None, candidates: list[str]
) -> Stockouts:
    """From the named column, or else from one whose name and values say so, or else from a ceiling on the sales."""
    if stock is None and stockout is None:
        readable = [column for column in candidates if _is_readable(table, column)]
        stockout = next((column for column in readable if STOCKOUT.search(" ".join(words(column)))), None)
        stock = next((column for column in readable if STOCK.search(" ".join(words(column)))), None)
        if (column := stockout or stock) and _sold_out(table, periods, column, bool(stockout)).mean() > 0.9:
            stock = stockout = None
    if (column := stockout or stock) is None:
        signs = {"since sales pile up at their highest value": _at_ceiling(periods)}
    else:
        column = table.find(column)
        signs = {f"by the column {column!r}": _sold_out(table, periods, column, bool(stockout))}
    signs["since a product sold nothing for a long time"] = _off_the_shelf(periods)
    evidence = ", or ".join(sign for sign, rows in signs.items() if rows.any())
    return Stockouts(np.any(list(signs.values()), axis=0), column, evidence)


def _is_readable(table: Table, column: str) -> bool:
    if table.kind(column) == "number":
        return not {"code", "id", "no", "number", "price", "cost", "value"}.intersection(words(column))
    return {cell.casefold() for cell in set(table.text(column))} <= TRUTH.keys()


def _values(table: Table, column: str) -> Floats:
    if table.kind(column) == "number":
        return table.numbers(column, optional=True)
    cells = [cell.casefold() for cell in table.text(column)]
    for row in (row for row, cell in enumerate(cells) if cell not in TRUTH):
        raise table.error(row, column, "is neither a number nor yes or no", "Write it as one of those.")
    return np.array([TRUTH[cell] for cell in cells])


def _sold_out(table: Table, periods: Periods, column: str, is_flag: bool) -> Bools:
    values = _values(table, column)
    sold, known = periods.units[periods.owner], ~np.isnan(values)
    # Nobody sells more than they have. So a stock that is often below the sales is what was left at the end.
    is_opening = (sold > values * (1 + 1e-9) + 1e-9)[known].sum() <= 0.02 * known.sum()
    rows = values > 0 if is_flag else sold >= values * (1 - 1e-9) if is_opening else values <= 0
    return np.bincount(periods.owner, rows, len(periods)) > 0


def _at_ceiling(periods: Periods) -> Bools:
    """Without a limit, the highest value of sales is rarer than those just below it."""
    product, units = periods.product, periods.units
    highest = np.maximum.reduceat(units, np.flatnonzero(np.diff(product, prepend=-1)))
    at_top = units == highest[product]
    pile = np.bincount(product, at_top)
    below = ~at_top & (units > 0)
    pairs, repeats = np.unique(product[below] + 1j * units[below], return_counts=True)
    # The usual number of rows for a value, among the five next below. Small counts, or whole cases, repeat a lot.
    own = pairs.real.astype(np.int64)
    near = np.searchsorted(own, own, "right") - np.arange(len(own)) <= 5
    values = np.bincount(own[near], minlength=len(pile))
    usual = np.bincount(own[near], repeats[near], len(pile)) / np.maximum(values, 1)
    has_ceiling = (values >= 3) & (poisson.sf(pile - 2, np.maximum(usual - 1, 0) + 0.3) < CHANCE)
    # Noise-free sales also pile up, at the lowest price. A ceiling is reached at several.
    prices = np.unique(product[at_top] + 1j * periods.price[at_top]).real.astype(np.int64)
    is_noisy = np.bincount(own, minlength=len(pile)) > np.bincount(
        np.unique(product + 1j * periods.price).real.astype(np.int64)
    )
    return np.asarray(at_top & (has_ceiling & ((np.bincount(prices) > 1) | is_noisy))[product])


def _off_the_shelf(periods: Periods) -> Bools:
    """Long runs of zeros, as before a launch, at prices at which the product otherwise sells."""
    product, is_zero = periods.product, periods.units == 0
    if periods.calendar is None:
        return np.zeros(len(product), dtype=bool)
    starts = run_starts(product) | run_starts(is_zero.astype(np.int64))
    run = np.cumsum(starts) - 1
    length, counts = np.bincount(run)[run], np.bincount(product)[product]
    is_long = is_zero & (length >= SHORTEST_RUN)
    usual = ((np.bincount(product, is_zero & ~is_long) + 1) / (np.bincount(product, ~is_long) + 1))[product]
    dearest = np.maximum.reduceat(np.where(is_zero, 0, periods.price), np.flatnonzero(run_starts(product)))
    is_affordable = np.minimum.reduceat(periods.price, np.flatnonzero(starts))[run] <= dearest[product]
    return np.asarray(is_long & is_affordable & (counts * usual**length < CHANCE))
