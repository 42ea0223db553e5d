"""How sales scatter around demand: a quasi-likelihood with a logarithmic link (Wedderburn 1974), and censoring."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import gammaincc

from emlopt.models.pricing.estimation.observations import Observations
from emlopt.solvers.arrays import Floats

# The variance grows with one of these powers of the mean: 1 is Poisson's, and 2 a constant share of the mean.
POWERS = (1.5, 1.0, 2.0, 0.5)
# A product's own dispersion is weighed against that of products of its volume, as if that came from so many rows.
POOLED_ROWS = 8
LEAST_DISPERSION, LEAST_MEAN = 1e-6, 0.02
# Sales further than so many standard deviations from demand count as if they were at that distance.
MOST_DEVIATIONS = 5


@dataclass(frozen=True, eq=False)
class Noise:
    """The variance of a row's units is its product's `dispersion` times the `power` of its demand."""

    dispersion: Floats
    power: float = POWERS[0]

    def variance(self, rows: Observations, demand: Floats) -> Floats:
        return np.asarray(self.dispersion[rows.product] * np.maximum(demand, LEAST_MEAN) ** self.power)

    def working(self, rows: Observations, demand: Floats) -> tuple[Floats, Floats]:
        """The residual in the logarithm, and the weight, for a step of iteratively reweighted least squares."""
        variance = self.variance(rows, demand)
        wanted, unknown = self.uncensored(rows, demand)
        known = np.clip(1 - unknown / variance, 0.01, 1)
        # The second part lets the long upper tail of small counts pass.
        reach = MOST_DEVIATIONS * (np.sqrt(variance) + variance / np.maximum(demand, LEAST_MEAN))
        return np.clip(wanted - demand, -reach, reach) / (demand * known), known * demand**2 / variance

    def uncensored(self, rows: Observations, demand: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the units wanted, given those sold: Tobit's correction, for a gamma distribution."""
        wanted, unknown, out = rows.units.copy(), np.zeros(len(rows)), rows.censored
        scale = self.variance(rows[out], demand[out]) / demand[out]
        shape, sold = demand[out] / scale, rows.units[out]
        # A whole number of units stands for all demand that rounds to it.
        is_count = np.isclose(sold * rows.volume[out], np.round(sold * rows.volume[out]), rtol=1e-9)
        edge = np.maximum(sold - 0.5 * is_count / rows.volume[out], 0) / scale
        tail, first, second = (gammaincc(shape + moment, edge) for moment in range(3))
        is_near, tail = tail > 1e-100, np.maximum(tail, 1e-100)
        wanted[out] = np.where(is_near, demand[out] * first / tail, sold)
        unknown[out] = is_near * np.maximum(shape * (shape + 1) * scale**2 * second / tail - wanted[out] ** 2, 0)
        return wanted, unknown

    def refitted(self, rows: Observations, demand: Floats, spent: float) -> Self:
        """From the residuals of a fit that took so many degrees of freedom."""
        wanted, unknown = self.uncensored(rows, demand)
        variance, demand_seen = self.variance(rows, demand), np.maximum(demand, LEAST_MEAN)
        reach = MOST_DEVIATIONS * (np.sqrt(variance) + variance / demand_seen)
        # What the censored rows leave unknown is scatter that the present estimate predicts, and no evidence for it.
        known = np.clip(1 - unknown / variance, 0.01, 1)
        squares = np.minimum((wanted - demand) ** 2, reach**2)
        freedom = rows.sums(known) * max(1 - spent / known.sum(), 0.1)
        present, volume = freedom > 0, rows.means(rows.volume)

        def with_power(power: float) -> tuple[float, Self]:
            scatter = rows.sums(squares / demand_seen**power)
            kinds = np.column_stack([np.ones(present.sum()), 1 / volume[present]])
            own, trust = scatter[present] / freedom[present], np.sqrt(freedom[present])
            trust /= np.maximum(own, np.median(own)) ** 0.5 + LEAST_DISPERSION
            usual = np.ones(rows.products)
            usual[present] = kinds @ nnls(kinds * trust[:, None], own * trust)[0]
            dispersion = np.maximum((scatter + POOLED_ROWS * usual) / (freedom + POOLED_ROWS), LEAST_DISPERSION)
            noise = replace(self, dispersion=dispersion, power=power)
            fitted = noise.variance(rows, demand)
            # The first power is the default, which another must beat by more than chance.
            return float((known * np.log(fitted) + squares / fitted).sum()) - 4 * (power == POWERS[0]), noise

        if rows.censored.mean() > 0.1:
            # The rows that are left cannot tell the power. It is that of Poisson counts around a noisy mean.
            counting = np.median(1 / (volume * self.dispersion)[present])
            return with_power(float(np.clip(2 - counting, 1, 2)))[1]
        return min(map(with_power, POWERS), key=lambda pair: pair[0])[1]
