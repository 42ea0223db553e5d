"""What the estimators learn from, in units that all products share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Timeline:
    """The periods in order: the `days` since 1970 of each, if they are `dated`, and otherwise a mere count."""

    days: Floats
    dated: bool


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows sorted by product, and then by period.

    Attributes:
        period: A position in the `timeline`. With no timeline it is 0.
        price: The change from the product's typical price, as a share of it.
        rivals: The same for each of the product's rivals, padded with zeros.
        context: Standardised features.
        units: A multiple of the product's mean units.
        censored: Whether the stock ran out, so that demand was at least `units`.
        volume: The product's mean units, on which the noise of counting depends.
    """

    product: Ints
    period: Ints
    price: Floats
    rivals: Floats
    context: Floats
    units: Floats
    censored: Bools
    volume: Floats
    products: int
    timeline: Timeline | None

    def __len__(self) -> int:
        return len(self.product)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        columns: dict[str, Any] = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **columns)

    def sums(self, values: Floats | Bools) -> Floats:
        """For each product."""
        return np.asarray(np.bincount(self.product, values, self.products), dtype=float)

    def means(self, values: Floats | Bools) -> Floats:
        """For each product, and 0 for one with no rows."""
        return self.sums(values) / np.maximum(np.bincount(self.product, minlength=self.products), 1)


def rows_of_some(product: Ints, most: int, random: np.random.Generator) -> Bools:
    """All rows of at most so many products, drawn at random."""
    return np.isin(product, random.permutation(np.unique(product))[:most])
