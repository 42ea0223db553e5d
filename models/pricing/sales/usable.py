"""Rows that are well formed but of no use are left out, and named. Too many of them are an error."""

from collections.abc import Sequence

import numpy as np

import emlopt
from emlopt.models.tables import Table
from emlopt.solvers.arrays import Bools, Floats, Ints, ranks

SOLE_PRODUCT = "all"
MOST_LEFT_OUT, ALWAYS_ALLOWED, LARGEST = 0.2, 2, 1e15
# Prices are stray if a gap of the wide factor parts them from most of their product's, or for a few, the narrow one.
WIDE_GAP, NARROW_GAP, FEW = 8.0, 3.0, 0.02
# Units are stray if they pass those of all other rows of their product by this factor, and are at least so many.
FREAK_FACTOR, FREAK_UNITS = 15, 100


def products_of(table: Table, by: Sequence[str]) -> tuple[list[tuple[str, ...]], Ints]:
    """The products in the order of their first rows, and the product of each row."""
    keys = [table.text(column) for column in by]
    for column, cells in zip(by, keys, strict=True):
        if "" in cells:
            raise table.error(cells.index(""), column, "names no product", "Fill it in, or remove the row.")
    numbers: dict[tuple[str, ...], int] = {}
    lines = zip(*keys, strict=True) if by else [(SOLE_PRODUCT,)] * len(table)
    product = np.array([numbers.setdefault(line, len(numbers)) for line in lines], dtype=np.int64)
    return list(numbers), product


def usable_rows(table: Table, price: str, units: str, by: Sequence[str], date: str | None) -> Table:
    prices, sold = table.numbers(price, optional=True), table.numbers(units, optional=True)
    for column, values in ((price, prices), (units, sold)):
        for row in np.flatnonzero(np.abs(values) > LARGEST).tolist():
            raise table.error(row, column, "is too large", "Correct it, or remove the row.")
    causes = {
        "no date": np.isnat(table.dates(date, optional=True)) if date else np.zeros(len(table), dtype=bool),
        "a return": (sold < 0) | (prices < 0),
        "no price": ~(prices > 0),
        "no units": np.isnan(sold),
    }
    useless = np.any(list(causes.values()), axis=0)
    product = products_of(table.without(useless, ""), by)[1]
    for cause, find, values in (("a stray price", strays, prices), ("stray units", _freaks, sold)):
        causes[cause] = np.zeros(len(table), dtype=bool)
        causes[cause][~useless] = find(values[~useless], product)
    left, usable = np.ones(len(table), dtype=bool), table
    for cause, rows in causes.items():
        if (rows := rows & left).any():
            usable, left = usable.without(rows[left], cause), left & ~rows
    # A period with no sales often has no price either, and that is no sign of a broken file.
    idle = (np.isnan(prices) | (prices == 0)) & ~(np.abs(sold) > 0)
    if (~left & ~idle).sum() > max(MOST_LEFT_OUT * (~idle).sum(), ALWAYS_ALLOWED):
        raise emlopt.InputError(
            f"{table.name} has {(~left).sum()} rows of no use among {len(table)}, which is too many to leave out: "
            f"{'; '.join(usable.left_out_lines())}. Correct them, or choose the rows to use with --where."
        )
    return usable


def strays(price: Floats, product: Ints) -> Bools:
    """Such as a price typed in cents."""
    order = np.lexsort((price, product))
    own, rank, count = product[order], ranks(product[order]), np.bincount(product)[product[order]]
    gap = np.divide(price[order], np.roll(price[order], 1), where=rank > 0, out=np.ones(len(own)))
    is_few = np.minimum(rank, count - rank) <= np.maximum(FEW * count, count >= 8)
    cluster = np.cumsum((rank == 0) | (gap >= WIDE_GAP) | ((gap >= NARROW_GAP) & is_few))
    stray = np.empty(len(own), dtype=bool)
    stray[order] = cluster != cluster[np.arange(len(own)) - rank + (count - 1) // 2]
    return stray


def _freaks(units: Floats, product: Ints) -> Bools:
    """Such as 99999."""
    order = np.lexsort((-units, product))
    next_most = np.roll(units[order], -1)
    is_top = (ranks(product[order]) == 0) & (np.bincount(product, units > 0)[product[order]] >= 8)
    freak = np.empty(len(units), dtype=bool)
    freak[order] = is_top & (units[order] >= np.maximum(FREAK_FACTOR * next_most, FREAK_UNITS))
    return freak
