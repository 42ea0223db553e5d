"""Finding the products that take sales from each other, when the user has named none."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import norm

from emlopt.models.pricing.estimation.effects import Effects
from emlopt.solvers.arrays import Floats

MOST_PRODUCTS, FEWEST_PERIODS = 300, 20
# The chance that any pair of unrelated products is taken for substitutes.
FALSE_ALARMS = 0.002
# Two prices that move together this closely may both have followed a demand that their products share.
MOST_CORRELATION = 0.3


def substitutes(effects: Effects) -> list[list[int]]:
    """Groups that are linked by pairs in which each product sells more when the other's price is high."""
    rows = effects.seen
    periods, period = np.unique(rows.period, return_inverse=True)
    if not 1 < rows.products <= MOST_PRODUCTS or len(periods) < FEWEST_PERIODS:
        return []
    price, sales = np.zeros((2, rows.products, len(periods)))
    np.add.at(price, (rows.product, period), effects.free_price)
    np.add.at(sales, (rows.product, period), effects.surprise)
    # Bartlett's formula: two series that each have a memory agree by chance more often.
    memory = np.outer(_autocorrelation(sales), _autocorrelation(price)).clip(0, 0.9)
    variance = sales**2 @ (price**2).T * (1 + memory) / (1 - memory)
    scores = sales @ price.T / np.sqrt(np.maximum(variance, 1e-300))
    directions = price / np.maximum(np.linalg.norm(price, axis=1, keepdims=True), 1e-300)
    pairs = rows.products * (rows.products - 1) / 2
    is_linked = (scores + scores.T) / np.sqrt(2) > norm.isf(FALSE_ALARMS / pairs)
    is_linked &= directions @ directions.T < MOST_CORRELATION
    count, group = connected_components(is_linked, directed=False)
    return [np.flatnonzero(group == number).tolist() for number in range(count) if (group == number).sum() > 1]


def _autocorrelation(series: Floats) -> Floats:
    return np.asarray((series[:, 1:] * series[:, :-1]).sum(axis=1) / np.maximum((series**2).sum(axis=1), 1e-300))
