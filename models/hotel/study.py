"""Tuning the policies on training seasons, and comparing them on fresh ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

import emlopt
from emlopt.models.hotel.policies import Family, Hotel, Policy
from emlopt.models.hotel.seasons import Seasons, draw_seasons
from emlopt.models.intervals import interval
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.blackbox import OPTIMISERS, minimise

TUNERS = (*OPTIMISERS, "refine")
TRAINING_REQUESTS, REQUESTS_AT_ONCE, GRID_PRICES = 200_000, 600_000, 80


def tune(family: Family, seasons: Seasons, optimiser: str = "cma-es", budget: int = 400, seed: int = 0) -> Policy:
    """The policy of the family that earns most on these seasons, as far as `budget` simulations of them find it."""
    lower, start, upper = np.transpose(list(family.ranges.values()))

    def loss(values: Floats) -> float:
        return -float(family.policy(values).revenue(seasons).mean())

    if optimiser == "refine":
        return family.policy(_refined(loss, lower, start, upper, budget, seed))
    return family.policy(minimise(loss, lower, upper, budget, optimiser, seed, start).x)


def _refined(
    loss: Callable[[Floats], float], lower: Floats, start: Floats, upper: Floats, budget: int, seed: int
) -> Floats:
    import pyomo.environ as pyo

    m, first = pyo.ConcreteModel(), loss(start)
    m.x, m.loss = pyo.Var(range(len(lower)), bounds=lambda _, i: (float(lower[i]), float(upper[i]))), pyo.Var()
    m.goal = pyo.Objective(expr=m.loss)
    best = emlopt.refine(
        lambda x: loss(x) - first, m, m.x, m.loss, max(budget - 1, 1), data=([start], [0.0]), seed=seed
    ).best
    return best.inputs if best else start


def best_constant(hotel: Hotel, seasons: Seasons) -> Policy:
    """On a grid from a little below the equilibrium price, since scarce rooms only raise the best one."""
    market = hotel.market
    prices = np.linspace(0.97 * market.best_price(), market.mu + 6 * market.eta, GRID_PRICES)
    return max(map(hotel.posted, prices), key=lambda policy: policy.revenue(seasons).mean())


def training_seasons(hotel: Hotel, seed: int = 0) -> Seasons:
    count = int(np.clip(TRAINING_REQUESTS / hotel.market.requests.sum(), 4, 1000))
    return draw_seasons(hotel.market, count, np.random.default_rng([seed, 0]))


@dataclass(frozen=True, eq=False)
class Comparison:
    """By name: each policy, and its revenue in each of the same fresh seasons. `bound` is on the expected revenue."""

    policies: dict[str, Policy]
    revenue: dict[str, Floats]
    bound: float

    def gain(self, name: str, over: str) -> tuple[float, float]:
        """The 95 % interval of the paired difference in revenue."""
        return interval(self.revenue[name] - self.revenue[over])


def compare_policies(
    hotel: Hotel, seasons: int = 200, optimiser: str = "cma-es", budget: int = 400, seed: int = 0
) -> Comparison:
    """Tune `grid`, `factored` and `learned`, and play all six policies on so many fresh seasons."""
    if optimiser not in TUNERS or seasons < 2:
        raise emlopt.InputError(
            f"There are {seasons} seasons, and the optimiser is {optimiser!r}. Give at least 2, "
            f"and one of {', '.join(TUNERS)}."
        )
    training, random = training_seasons(hotel, seed), np.random.default_rng([seed, 1])
    policies = {"median": hotel.median(), "equilibrium": hotel.equilibrium(), "dynamic": hotel.dynamic()}
    policies["grid"] = best_constant(hotel, training)
    families = hotel.factored(policies["grid"].parameters["price"]), hotel.learned()
    # Pyomo cannot be used from two threads.
    threads = Parallel(1 if optimiser == "refine" else 2, prefer="threads")
    policies["factored"], policies["learned"] = threads(
        delayed(tune)(own, training, optimiser, budget, seed) for own in families
    )
    revenue = []
    for part in chunks(seasons, int(REQUESTS_AT_ONCE / hotel.market.requests.sum())):
        fresh = draw_seasons(hotel.market, len(range(seasons)[part]), random)
        revenue.append([policy.revenue(fresh) for policy in policies.values()])
    return Comparison(policies, dict(zip(policies, np.hstack(revenue), strict=True)), hotel.bound)
