"""Rows that are not independent tell less than their number suggests. These estimates say how much less."""

import numpy as np

from emlopt.models.pricing.estimation.regression import DemandFit
from emlopt.solvers.arrays import Floats

# A product's own estimate is weighed against that of all products, as if that came from so many rows.
POOLED_ROWS = 150


def serial_inflation(fit: DemandFit, free_price: Floats) -> Floats:
    """For each product, the variance of its slope by Newey and West (1987), as a multiple of the plain one."""
    rows, (scores, information) = fit.rows, _scores(fit, free_price)
    counts = np.bincount(rows.product, minlength=rows.products)
    variance = rows.sums(scores**2)
    for lag, share in _kernel(float(np.median(counts[counts > 0])) if rows.timeline else 0):
        same = rows.product[lag:] == rows.product[:-lag]
        variance += 2 * share * np.bincount(rows.product[lag:], same * scores[lag:] * scores[:-lag], rows.products)
    plain = rows.sums(information)
    own, pooled = variance / np.maximum(plain, 1e-300), variance.sum() / max(plain.sum(), 1e-300)
    return np.asarray(np.maximum((counts * own + POOLED_ROWS * pooled) / (counts + POOLED_ROWS), 1.0))


def common_error(fit: DemandFit, free_price: Floats) -> float:
    """The standard error that all slopes share beyond their own, by Driscoll and Kraay (1998)."""
    rows, (scores, information) = fit.rows, _scores(fit, free_price)
    by_period = np.bincount(rows.period, scores)
    if len(by_period) < 8 or len(rows) < 3 * len(by_period) or information.sum() < 1:
        return 0.0
    lagged = sum(share * by_period[lag:] @ by_period[:-lag] for lag, share in _kernel(len(by_period)))
    # Period effects alone make the scores of a period's products go together by this much.
    expected = information.sum() / (1 - len(by_period) / len(rows))
    return float(np.sqrt(max(by_period @ by_period + 2 * lagged - expected, 0)) / information.sum())


def _scores(fit: DemandFit, free_price: Floats) -> tuple[Floats, Floats]:
    """Each row's pull on the slope, and the variance that the model expects of it."""
    residual, weight = fit.working()
    left = max(1 - sum(fit.posterior.spent.values()) / len(residual), 0.1)
    return weight * free_price * residual / np.sqrt(left), weight * free_price**2


def _kernel(length: float) -> list[tuple[int, float]]:
    """Bartlett's weights."""
    lags = min(int(1.5 * length ** (1 / 3)), int(length / 4))
    return [(lag, 1 - lag / (lags + 1)) for lag in range(1, lags + 1)]
