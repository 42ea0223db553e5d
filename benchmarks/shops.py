"""Generated shops whose past prices followed their demand, and whose true demand is known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.signal import lfilter

from benchmarks.training import Floats
from emlopt.models.pricing import GeneratedShop, Rules, generate_shop

WEEKS_A_YEAR = 365.25 / 7


@dataclass(frozen=True)
class Design:
    """Sizes are standard deviations or amplitudes, in the logarithm of demand or of price.

    Attributes:
        shocks: Weeks that are good or bad for all products. The manager sees them coming, and the file has no column.
        follows: The elasticity of the manager's prices to the level of demand.
        spread: What the manager's prices vary by for no reason.
        cross: The elasticity of demand to the price of the other product of a pair.
        stock: As a multiple of the typical demand.
        promotions: The share of rows that have a lower price and more demand, and a flag that says so.
    """

    products: int = 8
    weeks: int = 130
    season: float = 0.0
    own_season: float = 0.0
    trend: float = 0.0
    shocks: float = 0.0
    follows: float = 0.0
    spread: float = 0.15
    cross: float = 0.0
    stock: float = np.inf
    promotions: float = 0.0
    noise: float = 0.1


DESIGNS = {
    "curved": Design(spread=0.2),
    "seasons": Design(season=0.4, own_season=0.15, trend=0.2),
    "prices followed the seasons": Design(season=0.4, own_season=0.15, trend=0.2, follows=0.35, spread=0.12),
    "prices followed good weeks": Design(season=0.2, shocks=0.3, follows=0.4, spread=0.12),
    "promotions": Design(season=0.2, promotions=0.25),
    "stock-outs": Design(season=0.2, stock=1.15),
    "cross effects": Design(products=4, season=0.2, cross=0.2, spread=0.2),
    "few rows": Design(products=16, weeks=20, shocks=0.15, follows=0.3, spread=0.2),
    "one product": Design(products=1, weeks=156, season=0.3, follows=0.3),
}


@dataclass(frozen=True, eq=False)
class Shop:
    """The arrays have a line for each week. `level` is that of the week after them."""

    design: Design
    curves: GeneratedShop
    prices: Floats
    units: Floats
    promoted: Floats
    level: Floats

    @property
    def names(self) -> list[str]:
        return [f"P{number}" for number in range(self.design.products)]

    @property
    def rules(self) -> Rules:
        return Rules(cross=[self.names[k : k + 2] for k in range(0, len(self.names), 2)] if self.design.cross else ())

    def demand(self, prices: Floats) -> Floats:
        """At a level of 1."""
        rival = np.minimum(np.arange(len(self.names)) ^ 1, len(self.names) - 1)
        return np.asarray(self.curves.demand(prices) * (prices / self.curves.typical)[..., rival] ** self.design.cross)

    def revenue(self, prices: Floats) -> float:
        return float((prices * self.level * self.demand(prices)).sum())

    def best_revenue(self) -> float:
        """Between each product's lowest and highest past price."""
        typical = self.curves.typical
        scale, bounds = self.revenue(typical), np.quantile(self.prices / typical, [0, 1], axis=0).T
        best = minimize(lambda x: -self.revenue(x * typical) / scale, np.ones(len(typical)), bounds=bounds, tol=1e-12)
        return float(-best.fun * scale)

    def table(self) -> dict[str, Any]:
        weeks, count = self.prices.shape
        columns = {
            "date": np.repeat(np.datetime64("2023-01-02") + 7 * np.arange(weeks), count).astype(str).tolist(),
            "product": self.names * weeks,
            "price": self.prices.ravel().tolist(),
            "units": self.units.ravel().tolist(),
        }
        if self.design.promotions:
            columns["promotion"] = np.where(self.promoted, "yes", "no").ravel().tolist()
        if np.isfinite(self.design.stock):
            columns["stock"] = np.tile(np.ceil(self.design.stock * self.curves.volume), weeks).tolist()
        return columns


def generate(design: Design, seed: int) -> Shop:
    random = np.random.default_rng(seed)
    curves, shape = generate_shop(design.products, random), (design.weeks, design.products)
    week = np.arange(design.weeks + 1)[:, None]

    def wave(count: int) -> Floats:
        return np.asarray(np.sin(2 * np.pi * (week / WEEKS_A_YEAR + random.random(count))))

    log_level = design.season * wave(1) + design.own_season * wave(design.products)
    log_level += design.trend * random.normal(0.5, 1, design.products) * (week / design.weeks - 0.5)
    log_level += design.shocks * lfilter([0.8], [1, -0.6], random.standard_normal(design.weeks + 1))[:, None]
    promoted = (random.random(shape) < design.promotions) & (week[:-1] < design.weeks - 1)
    chance = design.spread * random.standard_normal(shape).clip(-2.5, 2.5)
    prices = (curves.typical * np.exp(design.follows * log_level[:-1] + chance - 0.25 * promoted)).round(2)
    shop = Shop(design, curves, prices, np.zeros(shape), promoted.astype(float), np.exp(log_level[-1]))
    wanted = shop.demand(prices) * np.exp(log_level[:-1] + 0.4 * promoted)
    units = random.poisson(wanted * random.gamma(design.noise**-2, design.noise**2, shape))
    return replace(shop, units=np.minimum(units, np.ceil(design.stock * curves.volume)))
