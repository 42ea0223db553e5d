"""A generated market for oranges. Its true demand is known, so a chosen price can be judged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

import emlopt
from emlopt.models.pricing import report
from emlopt.models.pricing.demand import Demand, Sales, learn_demand
from emlopt.models.pricing.revenue import revenue_model
from emlopt.models.report import Report
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_seed

if TYPE_CHECKING:
    from emlopt.plots import Picture

DAYS = 300
PRICE_RANGE = (0.5, 4.0)


def true_units(price: ArrayLike) -> Floats:
    """The mean daily sales: 1,000 customers, half of whom would pay 2.10."""
    return np.asarray(1000 / (1 + np.exp(2.2 * np.subtract(price, 2.1))))


@dataclass(frozen=True)
class PricePoint:
    """A price, and the daily units that are predicted, were observed or truly sell at it."""

    price: float
    units: float

    @property
    def revenue(self) -> float:
        return self.price * self.units

    @property
    def true_revenue(self) -> float:
        """What this price earns a day, on average, in the generated market."""
        return self.price * float(true_units(self.price))


@dataclass(frozen=True, eq=False)
class OrangeStudy(Report):
    """What `price_oranges` returns.

    Attributes:
        demand: The trained network, its data, and its error on held-out days.
        result: How the solve ended.
        best: The price that emlopt chose, with the network's prediction of the units.
        best_tried: The day with the highest revenue in the data.
        true_optimum: The best price under the true demand, which the network never sees.
    """

    demand: Demand
    result: emlopt.Result
    best: PricePoint
    best_tried: PricePoint
    true_optimum: PricePoint
    seed: int

    def __str__(self) -> str:
        return report.oranges_text(self)

    def to_dict(self) -> dict[str, Any]:
        return report.oranges_data(self)

    def plot(self) -> "Picture":
        """Demand and revenue against price, with the three prices."""
        from emlopt.models.pricing.plot import plot_oranges

        return plot_oranges(self)

    def share_of_optimum(self, point: PricePoint) -> float:
        return point.true_revenue / self.true_optimum.true_revenue


def price_oranges(seed: int = 0, solver: str = "highs", time_limit: float | None = None) -> OrangeStudy:
    """Generate 300 days of noisy sales, learn the demand, and find the price that maximises the revenue.

    Args:
        seed: Fixes the data, the days that are held out, and the network's first weights.
        solver: The back-end of `emlopt.solve`.
        time_limit: Seconds for the solve. Training is not counted.
    """
    require_seed(seed)
    random = np.random.default_rng(seed)
    sales = _generate_sales(random)
    demand = learn_demand(sales, random)
    model = revenue_model(demand)
    result = emlopt.solve(model, solver=solver, time_limit=time_limit)
    if result.objective is None:
        raise emlopt.SolverError("The solve was stopped before it found a price. Give it more time.")
    best_day = sales.revenue.argmax()
    return OrangeStudy(
        demand=demand,
        result=result,
        best=PricePoint(model.price.value, model.units.value),
        best_tried=PricePoint(float(sales.price[best_day]), float(sales.units[best_day])),
        true_optimum=_true_optimum(),
        seed=seed,
    )


def _generate_sales(random: np.random.Generator) -> Sales:
    price = random.uniform(*PRICE_RANGE, DAYS).round(2)
    mean = true_units(price)
    return Sales(price, random.normal(mean, 10 + 0.08 * mean).clip(min=0).round())


def _true_optimum() -> PricePoint:
    # The revenue is log-concave, so its only peak is the global one.
    peak = minimize_scalar(lambda price: -price * float(true_units(price)), bounds=PRICE_RANGE).x
    return PricePoint(float(peak), float(true_units(peak)))
