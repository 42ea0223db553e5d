"""The effect of price on demand, told apart from all that only went together with price.

The logarithm of demand is a level, which the controls set, plus a smooth curve in the price. Each product's curve is
drawn towards that of all products as far as its own data is weak. A control that is shrunk would leave part of its
effect to the price (Hahn, Carvalho, Puelz and He 2018, "Regularization and confounding in linear regression"). So, as
in double selection (Belloni, Chernozhukov and Hansen 2014), the price is regressed on the controls first, and those
that explain it are taken out in full.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emlopt.models.pricing.estimation.controls import level_terms, own_holidays, recur, sensitivities
from emlopt.models.pricing.estimation.cross_fitting import nonlinear_controls
from emlopt.models.pricing.estimation.curves import curve_basis, price_grid, usual_shape
from emlopt.models.pricing.estimation.dependence import common_error, serial_inflation
from emlopt.models.pricing.estimation.feedback import lagged_controls
from emlopt.models.pricing.estimation.observations import Observations
from emlopt.models.pricing.estimation.panel import PERIODS, Term
from emlopt.models.pricing.estimation.regression import DemandFit, LinearFit, fit_linear, panel_of
from emlopt.solvers.arrays import Floats, Ints

DRAWS = 600
# In the Pyomo model, the logarithm of a curve is straight on each of so many pieces.
PIECES = 20
# How much more freedom a control gets in the demand than it needs in the price, each against its own noise.
FREEDOM = 100
# Prices move in lockstep if period effects leave less than this share of the variance that other controls leave.
LOCKSTEP = 0.01
# The priors. An elasticity is about -1, but the data is free to say otherwise. The bend is in units in which a straight
# demand has about -1, an exponential one 0, and a constant elasticity about +1.
USUAL_ELASTICITY, USUAL_BEND = -1.0, -0.4
SHARED_SPREADS = {"slope": 2.5, "bend": 0.7, "shape": 1.0}
OWN_SPREADS = {"slope": 0.3, "bend": 0.7, "shape": 0.7}
# The demand behind a sold-out row depends on the shape of the noise, which is assumed. Other plausible shapes move a
# slope by about this share of it, times the share of such rows.
CENSORING_ERROR = 0.1
# Empirical Bayes takes its learned spreads for known, so its intervals are too narrow (Morris 1983). They are widened
# by this factor, plus so many rows over those of a product. That gives the gain its coverage on generated shops.
WIDENING, WIDENING_ROWS, FEWEST_ROWS = 1.35, 3, 12
PARTS = {"slope": slice(0, 1), "bend": slice(1, 2), "shape": slice(2, 4)}


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Those of the `curve` and of the `rivals` for each product, and those of the `sensitivities` for all."""

    curve: Floats
    rivals: Floats
    sensitivities: Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """The posterior of the response to prices.

    Attributes:
        draws: With a further last axis.
        log_level: For each row that was `seen`, the logarithm of its demand at the typical prices.
        wanted: Its units, or its likely demand where the stock ran out.
        weight: One over the variance of the logarithm of those.
        free_price: The logarithm of its price, less what the controls explain.
        surprise: The residual of its sales in the logarithm, with the effect of its period left in.
        in_lockstep: Whether all prices moved as one, so that period effects could not be taken out.
    """

    seen: Observations
    mean: Coefficients
    draws: Coefficients
    log_level: Floats
    wanted: Floats
    weight: Floats
    free_price: Floats
    surprise: Floats
    in_lockstep: bool

    @cached_property
    def knots(self) -> Floats:
        return price_grid(self.seen, PIECES + 1)

    @cached_property
    def mean_and_draws(self) -> Coefficients:
        pairs = zip(vars(self.mean).values(), vars(self.draws).values(), strict=True)
        return Coefficients(*(np.concatenate([mean[..., None], draws], axis=-1) for mean, draws in pairs))

    @cached_property
    def centre(self) -> Floats:
        """For each product, the mean of `curve_basis` over its rows. There the data fixes demand whatever the curve."""
        rows = self.seen
        sums = np.column_stack([rows.sums(self.weight * column) for column in curve_basis(rows.price).T])
        return np.asarray(sums / np.maximum(rows.sums(self.weight), 1e-300)[:, None])

    def tilt(self, rows: Observations) -> Floats:
        """What each row's context adds to the slope."""
        return sensitivities(rows, self.seen) @ self.mean.sensitivities

    def rivals_part(self, rows: Observations) -> Floats:
        return np.asarray((rows.rivals * self.mean.rivals[rows.product]).sum(axis=1))

    def elasticities(self) -> Floats:
        """(products, draws): the slope of log demand on log price, which may be positive.

        As in a regression, it is an average over the changes of price that the controls do not explain.
        """
        rows, squares = self.seen, self.seen.sums(self.free_price**2)
        changes = curve_basis(rows.price) - curve_basis((1 + rows.price) * np.exp(-self.free_price) - 1)
        slopes = np.column_stack([rows.sums(column * self.free_price) for column in changes.T])
        slopes = np.where(squares[:, None] > 1e-12, slopes / np.maximum(squares, 1e-12)[:, None], np.eye(1, 4))
        usual = np.array([rows.means(column) for column in sensitivities(rows, rows).T]).reshape(-1, rows.products)
        return np.asarray(np.einsum("pk,pkd->pd", slopes, self.draws.curve) + usual.T @ self.draws.sensitivities)


def fit_effects(rows: Observations, random: np.random.Generator, draws: int = DRAWS) -> Effects:
    controls, prices, in_lockstep = _controls(rows, random)
    floors = {name: FREEDOM * signal for name, signal in prices.signal.items()}
    fit = DemandFit.start(rows, USUAL_ELASTICITY * rows.price, floors)

    # How far a curve may bend depends on how steep it is, which a first fit with no bend tells.
    straight = _price_terms(rows, np.ones(rows.products), ("slope",))
    fit = fit.improved(panel_of(rows, controls | straight), 4, random)
    slope = USUAL_ELASTICITY + fit.posterior.means["slope"] + fit.posterior.means.get("own slope", np.zeros((1, 1)))
    steepness = np.broadcast_to(-slope[:, 0], rows.products).clip(0, 6)
    scale = 0.4 + 0.6 * steepness * np.minimum(steepness, 3)

    sales = fit.working()[0].clip(-3, 3) * ~rows.censored
    further = nonlinear_controls(rows, prices.residual, sales, random), lagged_controls(rows, prices.residual, sales)
    if (columns := np.hstack(further)).shape[1]:
        controls["further"] = Term("shared", columns, 1.0, None)
    price_terms = _price_terms(rows, scale, tuple(PARTS))
    panel = panel_of(rows, controls | price_terms)
    usual = np.column_stack([np.full(rows.products, USUAL_ELASTICITY), USUAL_BEND * scale, np.zeros((len(scale), 2))])
    basis, grid = curve_basis(rows.price), price_grid(rows, PIECES + 1)
    for _ in range(4 if rows.censored.any() else 3):
        fit = replace(fit, offset=(basis * usual[rows.product]).sum(axis=1)).improved(panel, 2, random, 1)
        curve = _mean_coefficients(fit, scale, usual).curve[..., 0]
        usual[:, PARTS["shape"]] = usual_shape(curve[:, 0], curve[:, 1], grid)
    fit = replace(fit, inflation=serial_inflation(fit, prices.residual))
    fit = replace(fit, offset=(basis * usual[rows.product]).sum(axis=1)).improved(panel, 2, random, 0)
    fit = fit.stepped(panel, tuple(price_terms), draws, random)

    posterior, mean = fit.posterior, _mean_coefficients(fit, scale, usual)
    spread = _coefficients(posterior.draws, rows, scale, usual)
    if draws:
        spread = _widened(spread, mean, fit, prices.residual, random)
    level = posterior.fitted - np.sum([panel.effect(name, posterior.means[name]) for name in price_terms], axis=0)
    shared = panel.effect(PERIODS, posterior.means[PERIODS]) if PERIODS in controls else 0
    return Effects(
        rows,
        Coefficients(mean.curve[..., 0], mean.rivals[..., 0], mean.sensitivities[..., 0]),
        spread,
        level,
        fit.noise.uncensored(rows, fit.demand)[0],
        fit.working()[1],
        prices.residual,
        (fit.working()[0].clip(-3, 3) + shared) * ~rows.censored,
        in_lockstep,
    )


def _controls(rows: Observations, random: np.random.Generator) -> tuple[dict[str, Term], LinearFit, bool]:
    """The controls, the regression of the price on them, and whether the prices moved in lockstep."""
    controls, log_price = level_terms(rows, rows, forecast=False), np.log1p(rows.price)
    prices = fit_linear(panel_of(rows, controls), log_price, random)
    if recur(rows, prices.residual):
        controls |= own_holidays(rows)
        prices = fit_linear(panel_of(rows, controls), log_price, random)
    if PERIODS in controls and prices.signal[PERIODS] * LOCKSTEP > 1:
        # Period effects would leave nothing to learn from. The products then count as one series, as a lone one does.
        others = {name: term for name, term in controls.items() if name != PERIODS}
        residual = fit_linear(panel_of(rows, others), log_price, random).residual
        signal = {name: own / prices.signal[PERIODS] for name, own in prices.signal.items() if name != PERIODS}
        return controls, replace(prices, signal=signal, residual=residual), True
    return controls, prices, False


def _price_terms(rows: Observations, scale: Floats, parts: tuple[str, ...]) -> dict[str, Term]:
    basis, several = curve_basis(rows.price), rows.product[0] != rows.product[-1]
    basis[:, 1:] *= scale[rows.product, None]
    terms = {}
    for name in parts:
        spread = SHARED_SPREADS[name] if several else np.hypot(SHARED_SPREADS[name], OWN_SPREADS[name])
        terms[name] = Term("shared", basis[:, PARTS[name]], spread, None)
        if several:
            terms[f"own {name}"] = Term("own", basis[:, PARTS[name]], OWN_SPREADS[name], 1.0)
    terms["sensitivities"] = Term("shared", sensitivities(rows, rows) * rows.price[:, None], 0.05, 1.0)
    if rows.rivals.shape[1]:
        count = _rival_counts(rows)[rows.product, None]
        terms["rivals"] = Term("shared", rows.rivals.sum(axis=1, keepdims=True) / count, 0.7, None)
        terms["own rivals"] = Term("own", rows.rivals / np.sqrt(count), 0.2, 1.0)
    return terms


def _rival_counts(rows: Observations) -> Ints:
    return np.asarray(np.maximum(np.sum([rows.sums(column != 0) > 0 for column in rows.rivals.T], axis=0), 1))


def _mean_coefficients(fit: DemandFit, scale: Floats, usual: Floats) -> Coefficients:
    """As if they were one draw."""
    return _coefficients({name: mean[..., None] for name, mean in fit.posterior.means.items()}, fit.rows, scale, usual)


def _coefficients(values: dict[str, Floats], rows: Observations, scale: Floats, usual: Floats) -> Coefficients:
    """From those of the terms, which have a last axis of draws."""
    draws = values["slope"].shape[-1]
    parts = [values[name] + values.get(f"own {name}", np.zeros((rows.products, 1, 1))) for name in PARTS]
    curve = np.concatenate(parts, axis=1)
    curve[:, 1:] *= scale[:, None, None]
    rivals = np.zeros((rows.products, 0, draws))
    if rows.rivals.shape[1]:
        count = _rival_counts(rows)[:, None, None]
        varied = np.column_stack([rows.sums(column != 0) > 0 for column in rows.rivals.T])[..., None]
        rivals = varied * (values["rivals"] / count + values["own rivals"] / np.sqrt(count))
    return Coefficients(curve + usual[..., None], rivals, values["sensitivities"])


def _widened(
    draws: Coefficients, mean: Coefficients, fit: DemandFit, free_price: Floats, random: np.random.Generator
) -> Coefficients:
    """Student's tails, since the noise is itself an estimate, and the error that products have in common."""
    count = draws.curve.shape[-1] // 2
    freedom = max(len(fit.rows) - sum(fit.posterior.spent.values()), 3)
    rows_each = max(len(fit.rows) / len(np.unique(fit.rows.product)), FEWEST_ROWS)
    tails = (WIDENING + WIDENING_ROWS / rows_each) * np.tile(np.sqrt(freedom / random.chisquare(freedom, count)), 2)
    curve, rivals, tilts = (
        centre + (values - centre) * tails
        for centre, values in zip(vars(mean).values(), vars(draws).values(), strict=True)
    )
    censoring = CENSORING_ERROR * fit.rows.means(fit.rows.censored) * mean.curve[:, 0, 0]
    common = np.outer(np.hypot(common_error(fit, free_price), censoring), random.standard_normal(count))
    curve[:, 0] += np.hstack([common, -common])
    return Coefficients(curve, rivals, tilts)
