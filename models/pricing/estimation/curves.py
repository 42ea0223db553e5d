"""The family of demand curves. `price` is the change from the product's typical price, as a share of it."""

import numpy as np

from emlopt.models.pricing.estimation.observations import Observations
from emlopt.solvers.arrays import Floats

# A straight demand counts down to this share of its level, since its logarithm ends where it reaches zero.
LEAST_STRAIGHT = 0.25


def curve_basis(price: Floats) -> Floats:
    """For the logarithm of demand, on a new last axis: a slope, a bend, and two terms for the finer shape.

    The first two span both exponential demand and a constant elasticity.
    """
    log = np.log1p(np.maximum(price, -0.999))
    return np.stack([price, price - log, log**3 / 2, log**4 / 2], axis=-1)


def price_grid(rows: Observations, points: int) -> Floats:
    """(products, points): prices at equal ratios, over the range of each product's own."""
    lowest, highest = np.full(rows.products, -0.01), np.full(rows.products, 0.01)
    np.minimum.at(lowest, rows.product, rows.price)
    np.maximum.at(highest, rows.product, rows.price)
    return np.geomspace(1 + lowest, 1 + highest, points, axis=1) - 1


def usual_shape(slope: Floats, bend: Floats, prices: Floats) -> Floats:
    """(products, 2): the finer shape that goes with this slope and bend, over a grid of `prices`.

    It is that of the demand of which some power is straight. That family runs from a straight line through exponential
    demand to a constant elasticity. Data seldom shows the finer shape, and yet it decides what lies past the data.
    """
    slope = np.minimum(slope, -0.1)[:, None]
    power = np.clip(-bend[:, None] / slope**2, 1 / slope, 1)
    power = np.where(np.abs(power) < 1e-3, 1e-3, power)
    straight, basis = 1 + power * slope * prices, curve_basis(prices)
    rest = np.log(np.maximum(straight, LEAST_STRAIGHT)) / power - slope * prices + power * slope**2 * basis[..., 1]
    terms = basis[..., 2:] * (straight > LEAST_STRAIGHT)[..., None]
    return np.asarray((np.linalg.pinv(terms) @ rest[..., None])[..., 0])
