"""Prices at the table's own precision."""

import numpy as np

from emlopt.models.pricing.market import Market
from emlopt.models.pricing.planning.gain import Prospects
from emlopt.models.pricing.planning.room import price_step
from emlopt.models.pricing.planning.support import Support
from emlopt.models.pricing.planning.ties import Ties
from emlopt.solvers.arrays import Floats

# A price goes up if it is past this share of the way there. One threshold for all keeps the prices in their order.
THRESHOLDS = np.linspace(0.5, 0, 11)


def round_neighbours(
    price: Floats, market: Market, support: Support, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The round prices below and above each, within the bounds and the support. A price that stays is its own."""
    scale = 1 / price_step(market.history)
    down, up = np.floor(price * scale + 1e-4) / scale, np.ceil(price * scale - 1e-4) / scale
    low = np.maximum(lower, np.where(price >= support.lower * (1 - 1e-7), support.lower, 0)) * (1 - 1e-12)
    high = np.minimum(upper, np.where(price <= support.upper * (1 + 1e-7), support.upper, np.inf)) * (1 + 1e-12)
    down, up = np.where(down < low, up, down), np.where(up > high, down, up)
    is_stuck = (down < low) | (up > high) | (down > up) | (down <= 0)
    stays = np.isclose(price, support.stay, rtol=1e-7, atol=0)
    down, up = np.where(stays, support.stay, np.where(is_stuck, price, [down, up]))
    return down, up


def round_within_rules(price: Floats, down: Floats, up: Floats, prospects: Prospects, ties: Ties) -> Floats:
    """To the nearest, but up where that mends a constraint, and up for as many as the shared supply needs."""
    market, offers = prospects.market, np.arange(len(price))
    nearest = np.where(price - down > up - price, up, down)
    goes_up = (ties.broken(nearest) & ~ties.broken(up))[ties.group[market.product]]
    for threshold in THRESHOLDS:
        rounded = np.where(goes_up | (price - down > threshold * (up - down)), up, down)
        if not ties.has_supply or market.units(offers, rounded, rounded).sum() <= (prospects.supply or 0):
            break
    return rounded
