"""What a plan gains over the current prices, under each draw from the posterior.

An optimiser picks the prices whose earnings were overestimated. A posterior has already drawn each estimate back as far
as it is unsure, so it stays calibrated whatever is picked (Smith and Winkler 2006, "The optimizer's curse").
"""

from dataclasses import dataclass

import numpy as np

from emlopt.models.pricing.market import Market, interval
from emlopt.models.pricing.planning.decision import unit_costs
from emlopt.models.pricing.planning.rules import Names, Rules
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True)
class Gain:
    """The plan's margin, or with no costs its revenue, less that at the current prices, over the whole horizon.

    Attributes:
        estimate: In money. `low` and `high` are its 90 % interval, which includes the doubt about the level of demand.
        share: The same as a share of the current earnings, or None if those are not above zero.
        chance: The probability that the plan earns more, or None if it changes nothing.
    """

    estimate: float
    low: float
    high: float
    share: float | None
    share_low: float | None
    share_high: float | None
    chance: float | None


@dataclass(frozen=True, eq=False)
class Outcomes:
    """(products, draws), with the best estimate first. No product sells more than its own supply."""

    units: Floats
    margin: Floats

    def total(self, supply: float | None) -> Floats:
        """If the shared supply runs out, all products lose the same share of their sales."""
        return np.asarray(self.margin.sum(axis=0) * served_share(self.units.sum(axis=0), supply))


def served_share(demand: Floats, supply: Floats | float | None) -> Floats:
    """A supply of NaN or None has no limit."""
    return np.asarray(np.fmin(1, (np.nan if supply is None else supply) / np.maximum(demand, 1e-300)))


class Prospects:
    def __init__(self, market: Market, rules: Rules) -> None:
        self.market, self.supply, self.cost = market, rules.supply, unit_costs(market, rules)
        self.product_supply = Names(market.history).each(rules.product_supply, "product_supply")

    def outcomes(self, prices: Floats, offered: Floats | None = None) -> Outcomes:
        """`offered` is the share of each offer's demand that is not turned away by plan."""
        units = margin = np.zeros(1)
        for offers in np.arange(len(prices)).reshape(self.market.horizon, -1):
            possible = self.market.possible_units(offers, prices[offers], prices)
            possible *= 1 if offered is None else offered[offers, None]
            units, margin = units + possible, margin + possible * (prices[offers] - self.cost)[:, None]
        served = served_share(units, self.product_supply[:, None])
        return Outcomes(units * served, margin * served)

    def current_units(self) -> Floats:
        """What each offer would sell at the current prices, out of the supply that there is."""
        market = self.market
        units = market.units(np.arange(len(market.product)), market.current_price, market.current_price)
        units *= served_share(units.reshape(market.horizon, -1).sum(axis=0), self.product_supply)[market.product]
        return np.asarray(units * served_share(units.sum(), self.supply))

    def gain(self, prices: Floats, units: Floats) -> Gain:
        offered = served_share(self.market.units(np.arange(len(prices)), prices, prices), units * (1 + 1e-6))
        now = self.outcomes(self.market.current_price).total(self.supply)
        gains = self.outcomes(prices, offered).total(self.supply) - now
        level = np.random.default_rng(self.market.seed).normal(0, min(self.market.validation.level_error, 1), len(now))
        low, high = interval((gains * np.exp(level))[1:]).tolist()
        shares = [float(gains[0] / now[0]), *interval((gains / now)[1:]).tolist()] if now.min() > 0 else [None] * 3
        chance = float((gains[1:] > 0).mean()) if np.abs(gains).max() > 1e-9 * np.abs(now).max() else None
        return Gain(float(gains[0]), low, high, shares[0], shares[1], shares[2], chance)
