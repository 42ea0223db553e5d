"""Fitting a panel, with the spread of each term learned from the data (empirical Bayes).

The spreads follow the fixed point of MacKay (1992), "Bayesian interpolation". Counts are fitted by penalised
quasi-likelihood (Breslow and Clayton 1993).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emlopt.models.pricing.estimation.noise import Noise
from emlopt.models.pricing.estimation.observations import Observations, rows_of_some
from emlopt.models.pricing.estimation.panel import Panel, Posterior, Term
from emlopt.solvers.arrays import Floats

# So many products tell enough about how products differ. The others join in for the last steps alone.
PRODUCTS_FOR_SPREADS = 120
LEAST_VARIANCE, MOST_VARIANCE = 1e-9, 16.0
# Demand is a multiple of the product's mean, so its logarithm stays well within these.
LOG_DEMAND = (-12.0, 8.0)
FIRST_DISPERSION = 0.2
MOST_STEP = 1.5
# A control explains the price if it does so by this many standard errors.
SIGNIFICANCE = 1.5


def panel_of(rows: Observations, terms: Mapping[str, Term]) -> Panel:
    return Panel(rows.product, rows.period, rows.products, len(rows.timeline.days) if rows.timeline else 1, terms)


def _first_variances(terms: Mapping[str, Term]) -> dict[str, float]:
    return {name: term.spread**2 for name, term in terms.items()}


def _learned_variances(panel: Panel, posterior: Posterior, floors: Mapping[str, float]) -> dict[str, float]:
    variances = _first_variances(panel.terms)
    for name, term in panel.terms.items():
        if term.belief is not None:
            squares = float((posterior.means[name] ** 2).sum()) + term.belief * term.spread**2
            learned = squares / max(posterior.spent[name] + term.belief, 1e-9)
            variances[name] = min(max(learned, floors.get(name, 0.0), LEAST_VARIANCE), MOST_VARIANCE)
    return variances


@dataclass(frozen=True, eq=False)
class LinearFit:
    """`signal` is each term's variance as a multiple of the noise's, or 0 if the term explains no more than chance."""

    residual: Floats
    noise: float
    signal: dict[str, float]


def fit_linear(panel: Panel, response: Floats, random: np.random.Generator, rounds: int = 7) -> LinearFit:
    some = rows_of_some(panel.product, PRODUCTS_FOR_SPREADS, random)
    sample, values = panel[some], response[some]
    least = 1e-6 * float(response.var()) + 1e-8
    variances, noise = _first_variances(panel.terms), float(values.var()) / 2 + least
    for _ in range(rounds):
        posterior = sample.posterior(values, np.full(len(values), 1 / noise), variances)
        before, variances = variances, _learned_variances(sample, posterior, {})
        freedom = max(len(values) - sum(posterior.spent.values()), 0.05 * len(values))
        noise = max(float(((values - posterior.fitted) ** 2).sum()) / freedom, least)
    signal = {
        name: variance / noise * _is_more_than_chance(posterior.spent[name], sample.size(name), variance / before[name])
        for name, variance in variances.items()
    }
    if not some.all():
        posterior = panel.posterior(response, np.full(len(response), 1 / noise), variances)
    return LinearFit(response - posterior.fitted, noise, signal)


def _is_more_than_chance(spent: float, size: int, last_factor: float) -> bool:
    """By chance, J coefficients take up degrees of freedom with a standard deviation of the root of 2 J.

    A variance that heads for zero gets there slowly, so the test is on where its last step points.
    """
    return bool(size - (size - spent) / last_factor > min(SIGNIFICANCE * np.sqrt(2 * size), 0.6 * size))


@dataclass(frozen=True, eq=False)
class DemandFit:
    """A fit of the logarithm of demand, from which another with further terms can go on.

    Attributes:
        offset: A known part of the logarithm.
        floors: The least variance of some terms, as a multiple of that of a row's noise.
        inflation: For each product, how many rows it takes to tell as much as one independent row.
    """

    rows: Observations
    offset: Floats
    log_demand: Floats
    noise: Noise
    variances: Mapping[str, float] = field(default_factory=dict)
    floors: Mapping[str, float] = field(default_factory=dict)
    inflation: Floats | None = None
    last: Posterior | None = None

    @classmethod
    def start(cls, rows: Observations, offset: Floats | None = None, floors: Mapping[str, float] | None = None) -> Self:
        # A typing error among the units must not set the first step.
        log_demand = np.log((np.minimum(rows.units, 20) + 0.5) / 1.5)
        noise = Noise(np.full(rows.products, FIRST_DISPERSION))
        return cls(rows, np.zeros(len(rows)) if offset is None else offset, log_demand, noise, floors=floors or {})

    @property
    def posterior(self) -> Posterior:
        assert self.last is not None
        return self.last

    @property
    def demand(self) -> Floats:
        return np.exp(self.log_demand)

    def working(self) -> tuple[Floats, Floats]:
        residual, weight = self.noise.working(self.rows, self.demand)
        return residual, weight if self.inflation is None else weight / self.inflation[self.rows.product]

    def improved(self, panel: Panel, rounds: int, random: np.random.Generator, final_rounds: int = 2) -> Self:
        """After so many rounds that also learn the spreads, and on a large panel then `final_rounds` on all of it."""
        fit = replace(self, variances=_first_variances(panel.terms) | dict(self.variances))
        some = rows_of_some(panel.product, PRODUCTS_FOR_SPREADS, random)
        part = replace(fit, rows=fit.rows[some], offset=fit.offset[some], log_demand=fit.log_demand[some])
        sample = panel if some.all() else panel[some]
        for _ in range(rounds):
            part = part.stepped(sample)
            row_variance = 1 / float(np.median(part.working()[1][~part.rows.censored | part.rows.censored.all()]))
            floors = {name: floor * row_variance for name, floor in fit.floors.items()}
            part = replace(part, variances=_learned_variances(sample, part.posterior, floors))
        if some.all():
            return part
        fit = replace(fit, variances=part.variances)
        if fit.last is None:
            typical = float(np.median(part.noise.dispersion[np.unique(part.rows.product)]))
            fit = replace(fit, noise=Noise(np.full(panel.products, typical), part.noise.power))
        for _ in range(final_rounds):
            fit = fit.stepped(panel)
        return fit

    def stepped(
        self, panel: Panel, drawn: tuple[str, ...] = (), draws: int = 0, random: np.random.Generator | None = None
    ) -> Self:
        residual, weight = self.working()
        response = self.log_demand - self.offset + residual
        posterior = panel.posterior(response, weight, self.variances, drawn, draws, random)
        step = np.clip(self.offset + posterior.fitted - self.log_demand, -2 * MOST_STEP, MOST_STEP)
        log_demand = np.clip(self.log_demand + step, *LOG_DEMAND)
        noise = self.noise.refitted(self.rows, np.exp(log_demand), sum(posterior.spent.values()))
        return replace(self, log_demand=log_demand, noise=noise, last=posterior)
