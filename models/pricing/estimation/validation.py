"""The error of each kind of model on rows that it did not see, forward in time where there are periods."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from emlopt.models.pricing.estimation.controls import level_terms
from emlopt.models.pricing.estimation.effects import fit_effects
from emlopt.models.pricing.estimation.learners import CURVE, LEARNERS, Learned, fit_learner
from emlopt.models.pricing.estimation.level import fit_level
from emlopt.models.pricing.estimation.observations import Observations, rows_of_some
from emlopt.models.pricing.estimation.regression import DemandFit, panel_of
from emlopt.solvers.arrays import Bools, Floats, Ints

NAIVE = "naive"
HELD_OUT_SHARE, PERIODS_AHEAD, MOST_PRODUCTS = 0.25, 4, 120
# Another model replaces the curve only if its squared error is lower by this share, and by so many standard errors.
# A solver would exploit whatever it had learned from noise. A line has no room for that, and needs less proof.
CLEAR_SHARE, CLEAR_ERRORS = 0.05, {"linear": 1.5, "network": 2.5, "trees": 2.5}


@dataclass(frozen=True)
class Validation:
    """Errors are root mean squares over the rows that did not sell out, as a share of the product's mean units.

    Attributes:
        ahead: How many periods lay between a held-out row and the last one known, or None if rows were drawn at random.
        better: The models that clearly beat the curve, from the best.
        level_error: That of the sum of all products in a period, as a share of it.
    """

    errors: dict[str, float]
    ahead: int | None
    better: list[str]
    level_error: float


def validate(rows: Observations, kind: str, horizon: int, seed: int) -> Validation:
    """Fit on the first three quarters of the periods, and forecast the rest with only the level kept up to date."""
    random = np.random.default_rng(seed)
    rows = rows[rows_of_some(rows.product, MOST_PRODUCTS, random)]
    held_out, ahead = _held_out(rows, horizon, random)
    training = rows[~held_out]
    had_sales = training.sums(training.units)[rows.product] > 0
    rows, held_out = rows[had_sales], held_out[had_sales]
    training, test = rows[~held_out], rows[held_out]
    in_stock = ~test.censored
    if not in_stock.any():
        return Validation({}, ahead, [], 0.0)
    effects = fit_effects(training, random, draws=0)
    response = fit_learner(CURVE, effects, seed).response(rows)
    level = fit_level(training, effects.wanted, response[~held_out], random)
    wanted = np.where(rows.censored, np.maximum(rows.units, level.regression(rows) * response), rows.units)
    wanted[~held_out] = effects.wanted
    levels = level.regression(test)
    if ahead:
        levels *= level.correction(test, rows, wanted, response, ahead)

    names = [name for name, (own_kind, _) in LEARNERS.items() if kind in ("auto", own_kind) or name == CURVE]
    forecasts = {name: levels * fit_learner(name, effects, seed).response(test) for name in names}
    forecasts[NAIVE] = training.means(training.units)[test.product]
    misses = {name: forecast - test.units for name, forecast in forecasts.items()}
    errors = {name: float(np.sqrt(np.mean(miss[in_stock] ** 2))) for name, miss in misses.items()}
    # Rows in stock are those whose demand happened to be low, so on them alone the lowest forecast would win. A
    # sold-out row costs its loss under Tobit's likelihood, in the units of a square.
    scale = max(errors[CURVE], 1e-9)
    losses = {n: np.where(in_stock, miss**2, -2 * scale**2 * log_ndtr(miss / scale)) for n, miss in misses.items()}
    group = test.period if ahead else np.arange(len(test))
    ranked = sorted(names, key=lambda name: losses[name].sum())
    better = [name for name in ranked if _beats(losses[name], losses[CURVE], group, LEARNERS[name][0])]
    return Validation(errors, ahead, better, _level_error(test[in_stock], forecasts[CURVE][in_stock]))


def misfit(learned: Learned, seed: int) -> float:
    """The error on the past by generalised cross-validation, with a level that is free to follow any trend."""
    random = np.random.default_rng(seed)
    rows = learned.effects.seen[rows_of_some(learned.effects.seen.product, MOST_PRODUCTS, random)]
    fit = DemandFit.start(rows, np.log(np.maximum(learned.response(rows), 1e-3)))
    fit = fit.improved(panel_of(rows, level_terms(rows, rows, forecast=False)), 6, random)
    errors = fit.noise.uncensored(rows, fit.demand)[0] - fit.demand
    return float(errors @ errors) / max(len(rows) - sum(fit.posterior.spent.values()), 1) ** 2


def _held_out(rows: Observations, horizon: int, random: np.random.Generator) -> tuple[Bools, int | None]:
    periods = np.unique(rows.period)
    if len(periods) < 8:
        return random.permutation(len(rows)) < HELD_OUT_SHARE * len(rows), None
    count = round(HELD_OUT_SHARE * len(periods))
    return rows.period >= periods[-count], min(max(PERIODS_AHEAD, horizon), count)


def _beats(squares: Floats, others: Floats, group: Ints, kind: str) -> bool:
    """Errors of one period go together, so the period is the unit of evidence."""
    gains = np.bincount(np.unique(group, return_inverse=True)[1], others - squares)
    if len(gains) < 5 or gains.sum() <= CLEAR_SHARE * others.sum():
        return False
    return bool(gains.mean() > CLEAR_ERRORS[kind] * gains.std(ddof=1) / np.sqrt(len(gains)))


def _level_error(test: Observations, forecast: Floats) -> float:
    expected, sold = (np.bincount(test.period, values * test.volume) for values in (forecast, test.units))
    return float(np.sqrt(((sold - expected) ** 2).sum() / max((expected**2).sum(), 1e-300)))
