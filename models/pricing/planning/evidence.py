"""How far each price may move towards its best estimate, so that a gain is likely: for it, and for the whole plan."""

from dataclasses import dataclass

import numpy as np

from emlopt.models.pricing.planning.gain import Outcomes, Prospects
from emlopt.models.pricing.planning.support import Support
from emlopt.models.pricing.planning.ties import Ties
from emlopt.solvers.arrays import Floats, Ints

# The shares of the way that are tried.
STEPS = np.array([0, 0.08, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 1])
# Each product's chance of a gain must reach the first of these at which that of the whole plan reaches `PLAN_CHANCE`.
CHANCES, PLAN_CHANCE = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99), 0.93
# Waiting has a cost too, so a plan that is expected to gain this share needs a lesser chance.
LARGE_GAIN, LARGE_CHANCE = 0.06, 0.85
# A move is not worth making if it is less than this share of the price, and part of one if less than the second.
LEAST_MOVE, LEAST_PART = 0.005, 0.03
# A gain counts once it passes this share of the change in price, times the units. No elasticity is known closer than
# about that, whatever its interval, so a large move for a tiny gain would be a bet on the model.
HURDLE = 0.03


@dataclass(frozen=True, eq=False)
class Reach:
    """By offer: the share of the way to go, the chance of a gain from all of it, and the share that a rule demands."""

    share: Floats
    chance: Floats
    forced: Floats


def reach_of(best: Floats, support: Support, prospects: Prospects, ties: Ties) -> Reach:
    """Products that are tied go the same share of their ways, and count by their joint gain."""
    market, stay, group = prospects.market, support.stay, ties.group
    supply, groups, products = prospects.supply if ties.has_supply else None, group.max() + 1, np.arange(len(group))
    plans = stay + STEPS[:, None] * (best - stay)
    outcomes = [prospects.outcomes(prices) for prices in plans]
    units, margin = np.array([own.units for own in outcomes]), np.array([own.margin for own in outcomes])
    value = np.zeros((groups, len(STEPS), units.shape[-1]))
    np.add.at(value, group, (margin - _shadow_price(support, prospects, supply) * units).transpose(1, 0, 2))
    hurdle = np.zeros(groups)
    np.add.at(hurdle, group[market.product], HURDLE * np.abs(best - stay) * prospects.current_units())
    chance = (value > value[:, :1] + np.outer(hurdle, STEPS)[..., None])[..., 1:].mean(axis=-1)

    is_allowed = ~np.array([ties.broken(prices) for prices in plans]).T
    is_allowed[:, -1] = True
    forced, longest = is_allowed.argmax(axis=1), np.zeros(groups)
    np.maximum.at(longest, group[market.product], np.abs(best / stay - 1))
    is_worthwhile = is_allowed & (STEPS * longest[:, None] >= np.where(STEPS < 1, LEAST_PART, LEAST_MOVE))

    def total(steps: Ints) -> Floats:
        return Outcomes(units[steps[group], products], margin[steps[group], products]).total(supply)[1:]

    steps = forced
    for least in CHANCES:
        likely = np.maximum((np.arange(len(STEPS)) * (is_worthwhile & (chance >= least))).max(axis=1), forced)
        gains = total(likely) - total(forced) - hurdle @ (STEPS[likely] - STEPS[forced])
        is_large = gains.mean() > LARGE_GAIN * abs(total(forced).mean())
        if (gains >= 0).mean() >= (LARGE_CHANCE if is_large else PLAN_CHANCE):
            steps = likely
            break
    offers = group[market.product]
    share, demanded = STEPS[steps][offers], STEPS[forced][offers]
    if supply is not None:
        further = _within_supply(share, best, stay, prospects, supply, offers)
        share, demanded = further, np.where(further > share, further, demanded)
    return Reach(share, chance[offers, -1], demanded)


def _shadow_price(support: Support, prospects: Prospects, supply: float | None) -> float:
    """What a unit of the shared supply is worth: the least charge on it at which the best prices need no more."""
    if supply is None:
        return 0.0
    market, offers = prospects.market, np.arange(len(support.stay))
    lower, upper = (np.where(support.responds, end, support.stay) for end in (support.lower, support.upper))
    prices = np.linspace(lower, upper, 33, axis=1)
    units = market.units(offers.repeat(prices.shape[1]), prices.ravel(), support.stay).reshape(prices.shape)
    low, high = 0.0, float(prices.max())
    for _ in range(30):
        charge = (low + high) / 2
        chosen = ((prices - prospects.cost[market.product, None] - charge) * units).argmax(axis=1)
        wanted = np.fmin(np.bincount(market.product, units[offers, chosen]), prospects.product_supply)
        low, high = (charge, high) if wanted.sum() > supply else (low, charge)
    return low


def _within_supply(
    share: Floats, best: Floats, stay: Floats, prospects: Prospects, supply: float, group: Ints
) -> Floats:
    """The shares, raised no more than the supply needs, for the groups that sell less by going further."""
    offers = np.arange(len(stay))

    def units(shares: Floats) -> Floats:
        prices = stay + shares * (best - stay)
        return np.bincount(group, prospects.market.units(offers, prices, prices)).astype(float)

    saves = (units(np.ones(len(stay))) < units(share))[group]
    for more in np.linspace(0, 1, 21):
        if units(further := share + more * saves * (1 - share)).sum() <= supply:
            break
    return np.asarray(further)
