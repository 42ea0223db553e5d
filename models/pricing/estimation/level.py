"""The forecast of demand at the typical prices: a regression on time and context, and its smoothed recent errors."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.signal import lfilter

from emlopt.models.pricing.estimation.controls import OWN_HOLIDAYS, level_terms, own_holidays, recur
from emlopt.models.pricing.estimation.observations import Observations
from emlopt.models.pricing.estimation.panel import PERIODS
from emlopt.models.pricing.estimation.regression import LOG_DEMAND, DemandFit, panel_of
from emlopt.solvers.arrays import Floats

# Exponential smoothing: how much of its weight a row keeps in each later one, and how many rows' worth of weight the
# regression itself has.
MEMORIES, ANCHORS = (0.3, 0.6, 0.85, 0.95), (0.2, 1.0, 5.0, 1e9)


@dataclass(frozen=True, eq=False)
class Level:
    seen: Observations
    coefficients: dict[str, Floats]
    memory: float
    anchor: float

    def correction(
        self, rows: Observations, past: Observations, wanted: Floats, response: Floats, ahead: int
    ) -> Floats:
        """The factor on the `regression` for `rows`, from the `past` that is at least so many periods before each.

        Args:
            wanted: The demand in each past row.
            response: The multiple of the level that its prices made of it.
        """
        if rows.timeline is None:
            return np.ones(len(rows))
        ratios = _recent_ratios(past, wanted, self.regression(past) * response, self.memory, self.anchor)
        span = len(rows.timeline.days) + ahead
        last = (
            np.searchsorted(past.product * span + past.period, rows.product * span + rows.period - ahead, "right") - 1
        )
        return np.where((last >= 0) & (past.product[last] == rows.product), ratios[last], 1.0)

    def regression(self, rows: Observations) -> Floats:
        terms = level_terms(rows, self.seen, forecast=True)
        panel = panel_of(rows, terms | (own_holidays(rows) if OWN_HOLIDAYS in self.coefficients else {}))
        effects = [panel.effect(name, values) for name, values in self.coefficients.items() if name != PERIODS]
        return np.asarray(np.exp(np.sum(effects, axis=0).clip(*LOG_DEMAND)))


def fit_level(rows: Observations, wanted: Floats, response: Floats, random: np.random.Generator) -> Level:
    """`response` is the multiple of the level that each row's prices made of its demand."""
    fit = DemandFit.start(rows, np.log(np.maximum(response, 1e-3)))
    terms = level_terms(rows, rows, forecast=True)
    fit = fit.improved(panel_of(rows, terms), 6, random)
    if recur(rows, fit.working()[0].clip(-3, 3) * ~rows.censored):
        fit = fit.improved(panel_of(rows, terms | own_holidays(rows)), 5, random)
    expected = Level(rows, fit.posterior.means, 0.0, 0.0).regression(rows) * response
    follows = rows.product[1:] == rows.product[:-1]

    def error(setting: tuple[float, float]) -> float:
        forecasts = expected[1:] * _recent_ratios(rows, wanted, expected, *setting)[:-1]
        return float(np.abs(forecasts - wanted[1:])[follows].sum())

    return Level(rows, fit.posterior.means, *min(product(MEMORIES, ANCHORS), key=error))


def _recent_ratios(rows: Observations, wanted: Floats, expected: Floats, memory: float, anchor: float) -> Floats:
    """Demand over the regression's estimate of it, smoothed over each product's rows up to and with each."""
    first = np.searchsorted(rows.product, rows.product)
    sums = lfilter([1], [1, -memory], [np.minimum(wanted, 10 * expected + 3 / rows.volume), expected])
    # The filter runs through all products, so what it carried over from the one before comes off again.
    sums -= np.where(first > 0, sums[:, first - 1], 0) * memory ** (np.arange(len(rows)) - first + 1.0)
    return np.asarray((anchor + np.maximum(sums[0], 0)) / (anchor + sums[1]))
