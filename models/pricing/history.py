"""A sales table -> products, prices, units and the context that they were sold in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import emlopt
from emlopt.models.pricing.context import Context, read_context
from emlopt.models.tables import Table
from emlopt.solvers.arrays import Floats, Ints

FEWEST_ROWS = 8
SOLE_PRODUCT = "all"


@dataclass(frozen=True, eq=False)
class History:
    """`product`, `price` and `units` have an entry for each row, and `products` one for each product."""

    table: Table
    by: tuple[str, ...]
    products: list[tuple[str, ...]]
    product: Ints
    price: Floats
    units: Floats
    context: Context

    @property
    def names(self) -> list[str]:
        return ["/".join(product) for product in self.products]

    def mean(self, values: Floats) -> Floats:
        """For each product."""
        return np.bincount(self.product, values) / np.bincount(self.product)

    @property
    def seen(self) -> tuple[Floats, Floats]:
        lowest, highest = np.full(len(self.products), np.inf), np.zeros(len(self.products))
        np.minimum.at(lowest, self.product, self.price)
        np.maximum.at(highest, self.product, self.price)
        return lowest, highest

    @property
    def current_price(self) -> Floats:
        return self.price[self.context.latest]

    def reasons_to_keep(self) -> dict[int, str]:
        """The products whose response to price cannot be learned, and why."""
        (lowest, highest), counts = self.seen, np.bincount(self.product)
        causes = {
            "it never sold": self.mean(self.units) == 0,
            f"it has fewer than {FEWEST_ROWS} rows": counts < FEWEST_ROWS,
            "its price never varied": highest - lowest <= 1e-9 * highest,
        }
        return {product: reason for reason, own in causes.items() for product in np.flatnonzero(own).tolist()}


def read_history(
    table: Table,
    price: str,
    units: str,
    by: Sequence[str],
    context: Sequence[str] | None,
    at: Mapping[str, Any],
    other: Sequence[str],
) -> History:
    """The `other` columns have a use of their own, and so are no context."""
    roles = [table.find(column) for column in (price, units, *by)]
    if len(set(roles)) < len(roles):
        raise emlopt.InputError(f"The columns of price, units and product are {roles}. Name a different one for each.")
    table.require_no_totals()
    prices, sold = table.numbers(price), table.numbers(units)
    for column, values in ((price, prices), (units, sold)):
        for row in np.flatnonzero((values < 0) | (values > 1e15)).tolist():
            cause = "is negative" if values[row] < 0 else "is too large"
            raise table.error(row, column, cause, "Correct it, or remove the row.")
    keys = [table.text(column) for column in by]
    for column, cells in zip(by, keys, strict=True):
        if "" in cells:
            raise table.error(cells.index(""), column, "names no product", "Fill it in, or remove the row.")
    numbers: dict[tuple[str, ...], int] = {}
    lines = zip(*keys, strict=True) if by else [(SOLE_PRODUCT,)] * len(table)
    product = np.array([numbers.setdefault(line, len(numbers)) for line in lines], dtype=np.int64)
    if (most := np.bincount(product, minlength=1).max()) < FEWEST_ROWS:
        raise emlopt.InputError(
            f"{table.name} has too few rows: at most {most} for a product in the column {table.find(price)!r}. "
            f"Give at least {FEWEST_ROWS}, at different prices."
        )
    known = read_context(table, context, at, {*roles, *map(table.find, other)}, product, prices, sold)
    return History(table, tuple(roles[2:]), list(numbers), product, prices, sold, known)
