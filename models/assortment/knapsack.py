"""The choice of items when their revenue and satisfaction are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from scipy.sparse import csr_array, vstack

import emlopt
from emlopt.models.assortment.shelf import Shelf, shelf_of
from emlopt.models.clock import countdown
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.combinatorial.knapsack import relax_knapsacks

FIRST_CORE = 150
# Past this many constraints, a sparse LP is quicker than a dense one.
MOST_DENSE_ROWS = 30


@dataclass(frozen=True, eq=False)
class Offer:
    """`chosen` marks the items. No offer earns more than `bound`. An empty one has the `satisfaction` None.

    `threshold` is the one that it was solved for.
    """

    chosen: Bools
    revenue: float
    satisfaction: float | None
    bound: float
    status: str
    threshold: float


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The LP optimum. At most one item is fractional for each constraint, and `prices[0]` is that of satisfaction."""

    shares: Floats
    bound: float
    prices: Floats


class Knapsack:
    """Maximise the revenue of the offered items, with `sum(min_satisfaction - satisfaction) <= 0` over them."""

    def __init__(
        self, revenue: ArrayLike, satisfaction: ArrayLike, min_satisfaction: float, shelf: Shelf | None = None
    ) -> None:
        try:
            self.revenue, self.satisfaction = np.asarray_chkfinite([revenue, satisfaction], dtype=float)
            self.shelf = shelf or shelf_of(len(self.revenue))
            self.weights = csr_array(vstack([csr_array(min_satisfaction - self.satisfaction[None]), self.shelf.use]))
            if not (len(self.revenue) and np.isfinite(min_satisfaction)):
                raise ValueError("there is no item, or no threshold")
        except (TypeError, ValueError) as error:
            raise emlopt.InputError(
                f"The knapsack is unusable: {error}. Give a finite revenue and satisfaction for each item."
            ) from None
        self.min_satisfaction: float = min_satisfaction
        self.limits: Floats = np.append(0.0, self.shelf.limits)

    def model(self, relaxed: bool = False) -> pyo.ConcreteModel:
        """With the Var `offer` by position, the constraints `limit` by name, and the objective `revenue`."""
        return self._model(np.arange(len(self.revenue)), np.zeros(len(self.revenue), dtype=bool), relaxed)

    def _model(self, free: Ints, taken: Bools, relaxed: bool = False) -> pyo.ConcreteModel:
        m, names = pyo.ConcreteModel(), ["satisfaction", *self.shelf.names]
        m.offer = pyo.Var(free.tolist(), domain=pyo.UnitInterval if relaxed else pyo.Binary)
        offer, weights, room = list(m.offer.values()), self.weights[:, free], self.limits - self.weights @ taken

        def total(amounts: Floats, items: Any) -> Any:
            return pyo.quicksum(amount * offer[item] for amount, item in zip(amounts.tolist(), items, strict=True))

        lines = zip(
            names,
            *(np.split(part, weights.indptr[1:-1]) for part in (weights.data, weights.indices)),
            room,
            strict=True,
        )
        m.limit = pyo.Constraint(names)
        for name, amounts, items, most in lines:
            if len(items):
                m.limit[name] = total(amounts, items.tolist()) <= float(most)
        earned = total(self.revenue[free], range(len(free))) + float(self.revenue @ taken)
        m.revenue = pyo.Objective(expr=earned, sense=pyo.maximize)
        return m

    def relax(self) -> Relaxation:
        """The LP's solution, its bound and its dual values."""
        if len(self.limits) <= MOST_DENSE_ROWS:
            shares, prices, _ = (
                part[0] for part in relax_knapsacks(self.revenue[None], self.weights.toarray()[None], self.limits[None])
            )
        else:
            solved = linprog(-self.revenue, self.weights, self.limits, bounds=(0, 1), method="highs-ipm")
            if not solved.success:
                raise emlopt.SolverError(f"The relaxation of the knapsack failed: {solved.message} Rescale the items.")
            shares, prices = solved.x, np.maximum(-solved.ineqlin.marginals, 0.0)
        bound = np.maximum(self.revenue - prices @ self.weights, 0).sum() + prices @ self.limits
        return Relaxation(shares, float(bound), prices)

    def rounded(self) -> Offer:
        """The relaxation, rounded. With no shelf limits it misses the bound by less than one item's revenue."""
        return self._rounded(self.relax())

    def _rounded(self, relaxation: Relaxation) -> Offer:
        helps = (self.satisfaction > self.min_satisfaction) & (not self.shelf.names)
        chosen = relaxation.shares > np.where(helps, 1e-9, 1 - 1e-9)
        return self._offer(cut_back(chosen, self.satisfaction, self.min_satisfaction), relaxation.bound, 1e-4)

    def solve(self, solver: str = "highs", time_limit: float | None = None, gap: float = 1e-4) -> Offer:
        """The best offer. The back-end gets only the items that the LP's prices leave in doubt."""
        left, relaxation = countdown(time_limit), self.relax()
        # Going against the LP on an item costs at least this much of its bound.
        penalty = np.abs(self.revenue - relaxation.prices @ self.weights)
        order = np.lexsort((penalty, np.abs(relaxation.shares - 0.5) > 0.5 - 1e-9))
        best, bound, size = self._rounded(relaxation).chosen, relaxation.bound, FIRST_CORE
        while True:
            free, taken = order[:size], relaxation.shares > 0.5
            taken[free] = False
            result = emlopt.solve(m := self._model(free, taken), solver, left(), gap / 2)
            if result.objective is not None and result.objective > self.revenue @ best:
                best = taken
                best[free] = [bool(variable.value) for variable in m.offer.values()]
            bound = min(bound, max(result.bound, relaxation.bound - penalty[order[size:]].min(initial=np.inf)))
            offer = self._offer(best, bound, gap)
            if offer.status == "optimal" or result.status not in ("optimal", "infeasible") or size >= len(order):
                return offer
            size = max(min(4 * size, int((penalty <= relaxation.bound - offer.revenue).sum())), size + 1)

    def _offer(self, chosen: Bools, bound: float, gap: float) -> Offer:
        revenue, mean = float(self.revenue @ chosen), float(self.satisfaction[chosen].mean()) if chosen.any() else None
        proven = bound - revenue <= gap * abs(revenue) + 1e-9 * np.abs(self.revenue).max()
        return Offer(
            chosen, revenue, mean, max(bound, revenue), "optimal" if proven else "feasible", self.min_satisfaction
        )


def cut_back(chosen: Bools, satisfaction: Floats, min_satisfaction: float) -> Bools:
    """Drop the least satisfying items until the mean meets the threshold."""
    order = np.flatnonzero(chosen)[np.argsort(-satisfaction[chosen])]
    kept = order[np.cumsum(satisfaction[order] - min_satisfaction) >= -1e-9]
    return np.isin(np.arange(len(chosen)), kept)
