"""Controls for a manager who sets prices by recent sales: the lagged sales and prices themselves."""

import numpy as np

from emlopt.models.pricing.estimation.observations import Observations
from emlopt.solvers.arrays import Floats, run_starts

# Each control is a mean over these many periods back.
LAGS = ((1,), (2,), (3, 4, 5, 6))
# Prices followed the sales if they go with an earlier surprise in them by so many standard errors.
SIGNIFICANCE = 2.5
BLOCK = 6


def lagged_controls(rows: Observations, price: Floats, sales: Floats) -> Floats:
    """No columns, unless the `price` that other controls leave goes with the earlier `sales` that they leave."""
    if rows.timeline is None:
        return np.empty((len(rows), 0))
    # Neighbouring periods go together, so the unit of evidence is a block of them.
    blocks = np.flatnonzero(run_starts(rows.product) | run_starts(rows.period // BLOCK))
    scores = np.add.reduceat(_lagged(rows, sales) * price[:, None], blocks)
    if (np.abs(scores.sum(axis=0)) <= SIGNIFICANCE * np.linalg.norm(scores, axis=0)).all():
        return np.empty((len(rows), 0))
    log_units = np.log(rows.units + np.minimum(0.5 / rows.volume, 0.5))
    series = (log_units, np.log1p(rows.price))
    return np.hstack([_lagged(rows, values - rows.means(values)[rows.product]) for values in series])


def _lagged(rows: Observations, values: Floats) -> Floats:
    """A column for each of the `LAGS`, which is 0 before a product's first period. Rows of one period are averaged."""
    is_first = run_starts(rows.product) | run_starts(rows.period)
    cell, product = np.cumsum(is_first) - 1, rows.product[is_first]
    means = np.bincount(cell, values) / np.bincount(cell)

    def back(lag: int) -> Floats:
        earlier = np.maximum(cell - lag, 0)
        return np.where((cell >= lag) & (product[earlier] == rows.product), means[earlier], 0.0)

    return np.column_stack([np.mean([back(lag) for lag in lags], axis=0) for lags in LAGS])
