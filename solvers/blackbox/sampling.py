"""Optimisers that draw their points from a distribution."""

import numpy as np

from emlopt.solvers.arrays import Floats
from emlopt.solvers.blackbox.shakers import Cost


def random_search(cost: Cost, start: Floats, random: np.random.Generator) -> None:
    """One call, since every new start is a random point."""
    cost(start)


def cma_es(cost: Cost, start: Floats, random: np.random.Generator) -> None:
    import cma

    cost(start)
    # It needs two coordinates, and would otherwise seed and use NumPy's global generator.
    options = {
        "bounds": [0, 1],
        "verbose": -9,
        "seed": np.nan,
        "randn": lambda *shape: random.normal(size=shape),
        "tolx": 1e-7,
    }
    strategy = cma.CMAEvolutionStrategy(np.resize(start, max(len(start), 2)), 0.2, {**options, "tolfun": 0})
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, [min(cost(point[: len(start)]), 1e300) for point in points])
