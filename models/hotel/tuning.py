"""Tuning the policies on training seasons."""

from collections.abc import Callable

import numpy as np

import emlopt
from emlopt.models.hotel.policies import Family, Hotel, Policy
from emlopt.models.hotel.seasons import Seasons, draw_seasons
from emlopt.solvers.arrays import Floats
from emlopt.solvers.blackbox import OPTIMISERS, minimise

TUNERS = (*OPTIMISERS, "refine")
TRAINING_REQUESTS, GRID_PRICES = 200_000, 80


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
    """Enough seasons for about 200,000 requests, from another stream than the fresh ones of a comparison."""
    count = int(np.clip(TRAINING_REQUESTS / hotel.market.requests.sum(), 4, 1000))
    return draw_seasons(hotel.market, count, np.random.default_rng([seed, 0]))
