"""The learned demand of all products, in their own prices and units, for the periods that the plan is for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

import emlopt
from emlopt.models.pricing.estimation.controls import sensitivities
from emlopt.models.pricing.estimation.curves import curve_basis
from emlopt.models.pricing.estimation.effects import fit_effects
from emlopt.models.pricing.estimation.learners import CURVE, KINDS, LEARNERS, Learned, fit_learner
from emlopt.models.pricing.estimation.level import fit_level
from emlopt.models.pricing.estimation.observations import Observations, Timeline
from emlopt.models.pricing.estimation.validation import misfit, validate
from emlopt.models.pricing.sales.history import FEWEST_ROWS, History
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.options import require_choice

# The share of the posterior that an interval holds.
COVERAGE = 0.9


def interval(draws: Floats) -> Floats:
    """The low and the high end, on the first axis, of draws that are on the last."""
    return np.asarray(np.quantile(draws, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=-1))


class Market:
    """Demand, learned from a history. An *offer* is a product in one period of the plan: first all of the first period.

    Attributes:
        learned: The chosen model. Its `name` is "linear", "log-linear", "network" or "trees".
        errors: The held-out error of each candidate and of the "naive" mean, as a share of a product's mean units.
        groups: Those of the products whose prices affect each other's demand.
        rivals: For each product, the others of its groups.
        dates: The label of each period of the plan, or None if the sales have no periods.
        product: That of each offer.
        level: For each offer, its demand at the typical prices.
    """

    def __init__(self, history: History, groups: list[list[int]], horizon: int, kind: str, seed: int) -> None:
        require_choice("demand model", kind, KINDS)
        self.history, self.groups, self.horizon, self.seed = history, groups, horizon, seed
        rivals: list[set[int]] = [set() for _ in history.products]
        for group in groups:
            for product in group:
                rivals[product] |= set(group) - {product}
        self.rivals = list(map(sorted, rivals))
        self.mean_units, self.typical_price = history.mean(history.units), np.exp(history.mean(np.log(history.price)))
        self.product = np.tile(np.arange(len(history.products)), horizon)
        past, self._offers, self.dates = self._observations()
        past = past[past.volume > 0]
        if len(past) < FEWEST_ROWS:
            raise emlopt.InputError(f"{history.table.name} has almost no sales. Check the column of units.")

        random = np.random.default_rng(seed)
        # The matrices are too small for threads, which only wait for each other.
        with threadpool_limits(limits=1):
            self.validation = validate(past, kind, horizon, seed)
            self.effects = fit_effects(past, random)
            self.learned, self._judge = self._chosen(kind)
            response = self._judge.response(past)
            level = fit_level(past, self.effects.wanted, response, random)
        self._rival_bends = np.append(0, random.standard_normal(self.effects.draws.curve.shape[-1]))
        latest = replace(self._offers, period=np.full(len(self.product), past.period.max()))
        correction = level.correction(latest, past, self.effects.wanted, response, 0)
        self.level = level.regression(self._offers) * correction * self.mean_units[self.product]
        self.level[history.is_delisted[self.product]] = 0

    @property
    def errors(self) -> dict[str, float]:
        return self.validation.errors

    @property
    def current_price(self) -> Floats:
        """For each offer."""
        return self.history.current_price[self.product]

    @cached_property
    def elasticities(self) -> Floats:
        """(3, products): the estimate over the product's own prices, and its interval. Each may be positive."""
        draws = self.effects.elasticities()
        return np.vstack([draws.mean(axis=1), interval(draws)])

    def units(self, offers: Ints, own_prices: Floats, prices: Floats) -> Floats:
        """The predicted demand for these offers at these prices, with their rivals at `prices`."""
        return np.asarray(self.level[offers] * self.response(offers, own_prices, prices))

    def response(self, offers: Ints, own_prices: Floats, prices: Floats) -> Floats:
        """The same as a multiple of the level."""
        return self.learned.response(self._priced(offers, own_prices, prices))

    def possible_units(self, offers: Ints, own_prices: Floats, prices: Floats) -> Floats:
        """The demand under the best estimate, and then under each draw from the posterior, on a last axis.

        They do not follow a model that was asked for by name and validates no better than the curve, so an optimiser
        gains nothing here from that model's errors.
        """
        now = self._priced(offers, self.current_price[offers], self.current_price)
        then, draws = self._priced(offers, own_prices, prices), self.effects.mean_and_draws
        moved = (then.price - now.price)[:, None]
        own = np.einsum("ok,okd->od", curve_basis(then.price) - curve_basis(now.price), draws.curve[now.product])
        own += moved * (sensitivities(now, self.effects.seen) @ draws.sensitivities)
        rivals = np.einsum("or,ord->od", then.rivals - now.rivals, draws.rivals[now.product])
        # A rival's effect is fitted as straight in its price, but the data hardly tells that from a curved one.
        bends = (curve_basis(then.rivals) - curve_basis(now.rivals))[..., 1] * self.effects.mean.rivals[now.product]
        rivals += np.outer(bends.sum(axis=1), self._rival_bends)
        away = curve_basis(now.price) - self.effects.centre[now.product]
        change = np.einsum("ok,okd->od", away, draws.curve[now.product]) + np.where(own * moved > 0, 0, own) + rivals
        best = self.level[offers] * self._judge.response(then)
        return np.asarray(best[:, None] * np.exp((change - change[:, :1]).clip(-30, 10)))

    def inputs(self, offers: Sequence[int], prices: Sequence[Any]) -> list[list[Any]]:
        """What the learned model takes for some offers, from the Pyomo expressions for the prices of all."""
        lines = self.learned.inputs(self._offers[np.array(offers)])
        own, rivals, constant = np.broadcast_arrays(lines.own, lines.rivals, lines.constant)
        typical, rows = self.typical_price[self.product], []
        slopes, constant = own / typical[offers, None], constant - own
        for line, offer in enumerate(offers):
            pairs = zip(slopes[line].tolist(), constant[line].tolist(), strict=True)
            row = [slope * prices[offer] + shift if slope else shift for slope, shift in pairs]
            others = [rival for rival in self.rival_offers[offer].tolist() if rival >= 0]
            effects = zip(self.effects.mean.rivals[self.product[offer]].tolist(), others, strict=False)
            part = sum(effect * (prices[rival] / float(typical[rival]) - 1) for effect, rival in effects)
            for position in np.flatnonzero(rivals[line]).tolist() if others else ():
                row[position] = row[position] + float(rivals[line, position]) * part
            rows.append(row)
        return rows

    @cached_property
    def rival_offers(self) -> Ints:
        """(offers, most rivals): padded with -1."""
        rivals = np.full((len(self.rivals), max(map(len, self.rivals))), -1)
        for product, own in enumerate(self.rivals):
            rivals[product, : len(own)] = own
        rivals = rivals[self.product]
        return np.where(rivals < 0, -1, rivals + (np.arange(len(self.product)) - self.product)[:, None])

    def _chosen(self, kind: str) -> tuple[Learned, Learned]:
        """The model to plan with, and the one that judges the plan."""
        curve = fit_learner(CURVE, self.effects, self.seed)
        allowed = [name for name, (own_kind, _) in LEARNERS.items() if kind in ("auto", own_kind)]
        for name in (name for name in self.validation.better if name in allowed):
            # A wrong shape can forecast better by making up for a missed trend, but then it fits the past worse.
            if misfit(learned := fit_learner(name, self.effects, self.seed), self.seed) < misfit(curve, self.seed):
                return learned, learned
        return curve if CURVE in allowed else fit_learner(allowed[0], self.effects, self.seed), curve

    def _priced(self, offers: Ints, own_prices: Floats, prices: Floats) -> Observations:
        typical, rivals = self.typical_price[self.product], self.rival_offers[offers]
        changes = np.asarray(prices) / typical[: len(prices)] - 1
        rivals_price = np.where(rivals < 0, 0.0, changes[rivals]) if rivals.size else np.zeros(rivals.shape)
        return replace(self._offers[offers], price=own_prices / typical[offers] - 1, rivals=rivals_price)

    def _observations(self) -> tuple[Observations, Observations, list[str] | None]:
        """The past, the offers at the typical prices, and the dates of those."""
        history, calendar, count = self.history, self.history.calendar, len(self.history.products)
        period, timeline, dates = np.zeros(len(history.product) + len(self.product), dtype=np.int64), None, None
        if calendar is not None:
            coming = calendar.following(self.horizon, history.start)
            moments, period = np.unique(np.concatenate([calendar.moments, coming.repeat(count)]), return_inverse=True)
            timeline = Timeline(moments * (calendar.unit or 1), calendar.unit is not None)
            dates = list(map(calendar.label, coming.tolist()))
        period, planned_period = np.split(period, [len(history.product)])
        price, volume = history.price / self.typical_price[history.product] - 1, self.mean_units[history.product]
        units = np.divide(history.units, volume, where=volume > 0, out=np.zeros(len(volume)))
        past = Observations(
            history.product,
            period,
            price,
            self._past_rivals(price, period),
            history.context.past,
            units,
            history.stockouts.censored,
            volume,
            count,
            timeline,
        )
        zeros = np.zeros(len(self.product))
        offers = Observations(
            self.product,
            planned_period,
            zeros,
            np.zeros(self.rival_offers.shape),
            history.context.planned[self.product],
            zeros,
            zeros > 0,
            self.mean_units[self.product],
            count,
            timeline,
        )
        return past, offers, dates

    def _past_rivals(self, price: Floats, period: Ints) -> Floats:
        """A rival with no row in a period counts as at its typical price."""
        product = self.history.product
        rivals = self.rival_offers[product]
        if not rivals.size:
            return np.zeros(rivals.shape)
        if self.history.calendar is None:
            raise emlopt.InputError(
                f"{self.history.table.name} has no column of dates, which cross-price effects need to match rivals' "
                "rows. Name the column of periods with --period."
            )
        counts = csr_array((np.ones(len(price)), (period, product)))
        by_period = csr_array((price / counts[period, product], (period, product)))
        found = by_period[period.repeat(rivals.shape[1]), rivals.ravel().clip(0)].reshape(rivals.shape)
        # Rounding must not make a price that never changed look as if it had.
        return np.where((rivals < 0) | (np.abs(found) < 1e-12), 0.0, found)
