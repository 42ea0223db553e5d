"""What is believed about demand before the season: pairs of parameters, each with a chance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

import emlopt
from emlopt.models.tables import Dialect, read_table
from emlopt.models.tables.reading import require_mapping_used
from emlopt.solvers.arrays import Floats

PRICES, GRID, COARSE_GRID = 8, (8, 5), (3, 3)
# Of the prior on the log-odds at the mean price, and on their fall as that price doubles.
LEVEL, FALL = (0.0, 2.0), (2.5, 2.0)


@dataclass(frozen=True, eq=False)
class Demand:
    """A customer buys from firm i with probability `exp(a + b p_i) / (1 + sum_j exp(a + b p_j))`.

    Attributes:
        prices: Those that the firm may ask, rising.
        a: For each guess at the parameters.
        b: The same.
        prior: The chance of each guess.
    """

    prices: Floats
    a: Floats
    b: Floats
    prior: Floats

    def __post_init__(self) -> None:
        for name in ("prices", "a", "b", "prior"):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=float, ndmin=1))
        finite = all(
            own.ndim == 1 and own.size and np.isfinite(own).all() for own in (self.prices, self.a, self.b, self.prior)
        )
        if not (
            finite
            and len(self.a) == len(self.b) == len(self.prior)
            and (np.diff(self.prices) > 0).all()
            and (self.prior > 0).all()
        ):
            raise emlopt.InputError(
                "The demand is unusable. Give rising prices, and an a, a b and a positive prior for each guess."
            )

    def appeal(self, prices: Floats) -> Floats:
        """By price and guess: `exp(a + b p)`."""
        return np.asarray(np.exp((self.a + self.b * prices[:, None]).clip(-30, 30)))


def uniform_demand(grid: tuple[int, int] = GRID) -> Demand:
    """A range of our own."""
    a, b = np.meshgrid(np.linspace(0.5, 4, grid[0]), np.linspace(-0.3, -0.12, grid[1]))
    return Demand(np.linspace(6, 20, PRICES), a.ravel(), b.ravel(), np.ones(a.size) / a.size)


def fit_demand(sales: Any, grid: tuple[int, int] = GRID, dialect: Dialect | None = None) -> Demand:
    """From a table of `price` and `sold`, a row for each customer, or with a column `customers` for so many of them.

    The prices span those seen. The guesses span the posterior of a logistic regression, and are weighed by it.
    """
    table = read_table(sales, ["price", "sold"], dialect)
    require_mapping_used([table], ["price", "sold", "customers"])
    counts = ["customers", "sold"] if table.has("customers") else ["sold"]
    table.without_totals(counts).require_none_left_out()
    table.require_cells(numbers=["price", *counts])
    price, sold = table.numbers("price"), table.numbers("sold")
    customers = table.numbers("customers") if table.has("customers") else np.ones(len(table))
    for row in np.flatnonzero((price <= 0) | (price > 1e12)).tolist():
        raise table.error(row, "price", "is no positive price", "Correct it.")
    for row in np.flatnonzero((sold < 0) | (sold > customers)).tolist():
        raise table.error(
            row, "sold", "is negative, or more than the row's customers", "Give 0 or 1, or add a column `customers`."
        )
    typical, (price, which) = price.mean() if len(price) else 1.0, np.unique(price, return_inverse=True)
    sold, customers = (np.bincount(which, own).astype(float) for own in (sold, customers))
    if len(price) < 2:
        raise emlopt.InputError(
            f"{table.name} has fewer than two prices, so it gives no range to choose from. Give more."
        )
    design, (centre, spread) = (
        np.column_stack([np.ones(len(price)), 1 - price / typical]),
        np.transpose([LEVEL, FALL]),
    )

    def surprise(guess: Floats) -> float:
        odds = design @ guess
        return float(
            (((guess - centre) / spread) ** 2).sum() / 2
            - sold @ log_expit(odds)
            - (customers - sold) @ log_expit(-odds)
        )

    best = minimize(surprise, centre).x
    curvature = design.T * (customers * expit(design @ best) * expit(-design @ best)) @ design + np.diag(spread**-2.0)
    steps = np.reshape(np.meshgrid(*(np.linspace(-1, 1, size) * min(size / 2, 2.5) for size in grid)), (2, -1))
    level, fall = guesses = best[:, None] + np.linalg.cholesky(np.linalg.inv(curvature)) @ steps
    prior = softmax([-surprise(guess) for guess in guesses.T]) + 1e-9
    return Demand(np.linspace(price.min(), price.max(), PRICES), level + fall, -fall / typical, prior / prior.sum())
