"""The rules of a price plan."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

import emlopt
from emlopt.models.pricing.sales.history import History
from emlopt.models.tables import Table
from emlopt.models.tables.dialect import label_key
from emlopt.solvers.arrays import Floats

# One number for all products, or a number for some by name.
PerProduct: TypeAlias = float | Mapping[str, float] | None

# The columns of a table of rules, and the fields that they set.
COLUMNS = {
    "min_price": "min_price",
    "max_price": "max_price",
    "max_change": "max_change",
    "supply": "product_supply",
    "cost": "cost",
}


@dataclass(frozen=True)
class Rules:
    """A product that several columns identify is named by their values, joined by "/".

    Attributes:
        cost: Of a unit. With costs the plan maximises the margin, and without them the revenue.
        supply: The most units of all products together, over the whole horizon.
        product_supply: The most units of one product, over the whole horizon.
        min_price: The lowest price.
        max_price: The highest price.
        max_change: The largest change from the current price, as a share of it.
        ladder: The only prices allowed.
        endings: The only fractions that a price may end in, such as 0.99.
        order: Lists of products, each from the cheapest to the dearest. Equal prices are allowed.
        cross: Groups of products whose prices affect each other's demand.
        extrapolate: Let `min_price` and `max_price` reach past the range of prices seen for a product.
    """

    cost: PerProduct = None
    supply: float | None = None
    product_supply: PerProduct = None
    min_price: PerProduct = None
    max_price: PerProduct = None
    max_change: PerProduct = None
    ladder: Sequence[float] = ()
    endings: Sequence[float] = ()
    order: Sequence[Sequence[str]] = ()
    cross: Sequence[Sequence[str]] = ()
    extrapolate: bool = False


class Names:
    def __init__(self, history: History) -> None:
        self.all = history.names
        self._numbers = {label_key(name): number for number, name in enumerate(self.all)}
        if len(self._numbers) < len(self.all):
            raise emlopt.InputError("Two products have the same name once their columns are joined by '/'. Rename one.")

    def number(self, name: object, rule: str) -> int:
        if (key := label_key(str(name))) not in self._numbers:
            nearest = [self.all[self._numbers[near]] for near in difflib.get_close_matches(key, self._numbers, 1)]
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The products are {self.all[:10]}."
            raise emlopt.InputError(f"The rule {rule} names the product {name!r}, which has no sales. {hint}")
        return self._numbers[key]

    def each(self, given: PerProduct, rule: str, default: float = math.nan) -> Floats:
        values = np.full(len(self.all), default)
        if isinstance(given, Mapping):
            for name, value in given.items():
                values[self.number(name, rule)] = amount(value, f"{rule} of {name!r}")
        elif given is not None:
            values[:] = amount(given, rule)
        return values

    def groups(self, groups: Sequence[Sequence[str]], rule: str) -> list[list[int]]:
        if any(isinstance(group, str) or len(group) < 2 for group in groups):
            raise emlopt.InputError(f"The rule {rule} is {groups!r}. Give lists of at least two products each.")
        return [[self.number(name, rule) for name in group] for group in groups]


def amount(value: object, rule: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < 1e15):
        raise emlopt.InputError(f"The rule {rule} is {value!r}. Give a number of at least 0.")
    return float(value)


def with_table(rules: Rules, table: Table, history: History) -> Rules:
    """The rules, overridden for some products by a table with the products' columns and any of `COLUMNS`."""
    if not len(table):
        raise emlopt.InputError(f"{table.name} has no rows of rules. Add one for each product that has any.")
    names = Names(history)
    known = {table.find(column) for column in (*history.by, *COLUMNS) if table.has(column)}
    for column in (column for column in table.columns if column not in known):
        raise emlopt.InputError(f"{table.name} has the column {column!r}, which is no rule. Use {', '.join(COLUMNS)}.")
    products = ["/".join(key) for key in zip(*map(table.text, history.by), strict=True)] or names.all * len(table)
    numbers: dict[int, int] = {}
    for row, product in enumerate(products):
        if numbers.setdefault(names.number(product, f"in row {table.row_numbers[row]} of the table"), row) != row:
            raise table.error(row, table.columns[0], "repeats a product", "Keep one row for each.")
    for column in filter(table.has, COLUMNS):
        values, given = names.each(getattr(rules, COLUMNS[column]), column), table.numbers(column, optional=True)
        for row in np.flatnonzero(given < 0).tolist():
            raise table.error(row, column, "is negative", "Give a number of at least 0, or leave it empty.")
        values[list(numbers)] = np.where(np.isnan(given), values[list(numbers)], given)
        changed: dict[str, Any] = {
            COLUMNS[column]: {n: v for n, v in zip(names.all, values, strict=True) if v == v} or None
        }
        rules = replace(rules, **changed)
    return rules
