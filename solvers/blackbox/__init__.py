"""Minimising a function that can only be called, within bounds and a budget of calls."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from emlopt.solvers.arrays import Floats
from emlopt.solvers.blackbox.corso import corso
from emlopt.solvers.blackbox.sampling import cma_es, random_search
from emlopt.solvers.blackbox.shakers import Cost, affine_shaker, inertial_shaker
from emlopt.solvers.errors import InputError
from emlopt.solvers.options import require_choice, require_count, require_seed

__all__ = ["OPTIMISERS", "Minimum", "minimise"]

# Each searches the unit cube from a start, and returns if it has converged.
OPTIMISERS: dict[str, Callable[[Cost, Floats, np.random.Generator], object]] = {
    "cma-es": cma_es,
    "affine-shaker": affine_shaker,
    "inertial-shaker": inertial_shaker,
    "corso": corso,
    "random": random_search,
}


@dataclass(frozen=True, eq=False)
class Minimum:
    """The best point, its value, and the value of every call in order."""

    x: Floats
    value: float
    history: Floats


class _BudgetSpentError(Exception):
    """Ends an optimiser wherever it is."""


def minimise(
    function: Callable[[Floats], float],
    lower: ArrayLike,
    upper: ArrayLike,
    budget: int,
    method: str = "cma-es",
    seed: int = 0,
    start: ArrayLike | None = None,
) -> Minimum:
    """Call `function` exactly `budget` times, always within the bounds. An optimiser that converges starts again.

    Args:
        function: From a point to a number. NaN counts as the worst value.
        lower: The least of each coordinate.
        upper: The most of each.
        budget: The number of calls. Ctrl-C ends them early, and keeps the best.
        method: One of `OPTIMISERS`.
        seed: Fixes the search.
        start: The first point; by default a random one.
    """
    require_choice("optimiser", method, OPTIMISERS)
    require_count("budget", budget)
    require_seed(seed)
    try:
        low, high, first = np.asarray_chkfinite([lower, upper, lower if start is None else start], dtype=float)
        if low.ndim != 1 or not len(low) or not ((low <= first) & (first <= high)).all():
            raise ValueError("they are no lists with lower <= start <= upper")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The bounds and the start are unusable: {error}. Give finite numbers, one a coordinate."
        ) from None
    random, width, history = np.random.default_rng(seed), high - low, list[float]()
    best: list[Any] = [first, math.inf]

    def cost(shares: Floats) -> float:
        if len(history) == budget:
            raise _BudgetSpentError
        point = (low + width * shares).clip(low, high)
        value = float(function(point.copy()))
        history.append(value := math.inf if math.isnan(value) else value)
        if value < best[1]:
            best[:] = point, value
        return value

    shares = random.random(len(low)) if start is None else (first - low) / np.where(width > 0, width, 1.0)
    with suppress(_BudgetSpentError, KeyboardInterrupt):
        while True:
            OPTIMISERS[method](cost, shares, random)
            shares = random.random(len(low))
    return Minimum(np.asarray(best[0]), float(best[1]), np.array(history))
