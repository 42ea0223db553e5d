"""The lines of a plan, each with a note on what set its price and which price to test next."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from emlopt.models.pricing.market import Market
from emlopt.models.pricing.planning.gain import Prospects
from emlopt.models.pricing.planning.room import Room, price_decimals, price_step
from emlopt.models.pricing.planning.rules import Names, Rules
from emlopt.models.pricing.planning.solving import Solved
from emlopt.models.pricing.planning.support import Support
from emlopt.solvers.arrays import Floats

# No column that names the products may be called as one of these.
FIELDS = (
    *("plan_date", "price", "units", "revenue", "margin", "current_price", "current_units", "current_revenue"),
    *("current_margin", "elasticity", "elasticity_low", "elasticity_high", "test_price", "note"),
)
# A test must move a price by about this share for its effect to show.
TEST_STEP = 0.1
# A product with no row in this latest share of the periods may be off the shelf.
STALE_SHARE = 0.1


def plan_rows(
    m: pyo.ConcreteModel, solved: Solved, prospects: Prospects, rules: Rules, room: Room, support: Support
) -> list[dict[str, Any]]:
    market, history, rows = prospects.market, prospects.market.history, []
    current, current_units = market.current_price.tolist(), prospects.current_units().tolist()
    estimate, low, high = market.elasticities
    elasticities = np.array([np.minimum(estimate, 0), np.minimum(low, 0), high]).T.tolist()
    facts, decimals = _facts(market, rules, room), price_decimals(history)
    step = 1.01 * price_step(history)
    limits = [_limit(offer, solved, market, room, support, decimals, step) for offer in range(len(current))]
    tests = _test_prices(solved.price, np.array([direction for _, direction in limits]), prospects, rules, decimals)
    for offer, (key, product) in enumerate(zip(m.offers, market.product.tolist(), strict=True)):
        price, units, cost = float(solved.price[offer]), pyo.value(m.units[key]), float(prospects.cost[product])
        units = units if units > 1e-9 * market.mean_units[product] else 0.0
        price = current[offer] if np.isclose(price, current[offer], rtol=1e-8, atol=1e-9) else price
        (limit, _), short = limits[offer], m.short[key].value
        test = tests[offer] if limit and not history.is_delisted[product] else None
        is_seen = history.seen[0][product] * (1 - 1e-8) <= price <= history.seen[1][product] * (1 + 1e-8)
        notes = [
            limit,
            "outside the prices seen" * (not is_seen),
            "below its cost" * (price < cost),
            f"sells out, with demand for {short:.4g} more" * bool(short > 1e-6 * market.mean_units[product]),
            *facts[product],
            "" if test is None else f"test {test:.{decimals}f} next",
        ]
        row: dict[str, Any] = dict(zip(history.by or ("product",), history.products[product], strict=True))
        for prefix, own_price, own_units in (("", price, units), ("current_", current[offer], current_units[offer])):
            amounts = {"price": own_price, "units": own_units, "revenue": own_price * own_units}
            amounts |= {} if rules.cost is None else {"margin": (own_price - cost) * own_units}
            row |= {prefix + name: value for name, value in amounts.items()}
        row |= dict(zip(("elasticity", "elasticity_low", "elasticity_high"), elasticities[product], strict=True))
        row["test_price"] = test
        if market.dates or market.horizon > 1:
            row["plan_date"] = market.dates[offer // len(history.products)] if market.dates else str(key[1])
        rows.append(row | {"note": "; ".join(filter(None, notes))})
    return rows


def _limit(
    offer: int, solved: Solved, market: Market, room: Room, support: Support, decimals: int, step: float
) -> tuple[str, float]:
    """What want of evidence holds a price back, if any, and in which direction, if that is known."""
    price, best, stay = solved.price[offer], solved.best[offer], support.stay[offer]
    stays = abs(price - stay) <= 1e-8 * stay + 1e-9
    kept = "kept" if stay == market.current_price[offer] else "as near to the current price as allowed"
    if reason := room.kept.get(int(market.product[offer])):
        return f"kept, since {reason}", 0
    if stays and support.lower[offer] == support.upper[offer] and (edge := support.edges[1][offer]):
        return f"{kept}, {max(edge, support.edges[0][offer], key=len)}", 0
    if not support.responds[offer]:
        outcome = f"{kept}, since" if stays else "moved by a rule, although"
        return f"{outcome} its sales show no clear response to price", 0
    if abs(best - price) > step and solved.reach.share[offer] < 1:
        direction, chance = float(np.sign(best - stay)), solved.reach.chance[offer]
        if stays:
            return f"{kept}, since a gain is not likely enough ({chance:.0%} at {best:.{decimals}f})", direction
        cause = "a rule needs" if solved.reach.forced[offer] >= solved.reach.share[offer] else "a gain is likely"
        return f"moved towards {best:.{decimals}f} only as far as {cause}", direction
    for direction, end, notes in ((-1, support.lower, support.edges[0]), (1, support.upper, support.edges[1])):
        if notes[offer] and direction * (price - end[offer]) > step:
            return "moved by a rule past the well-tried prices", 0
        if notes[offer] and abs(price - end[offer]) <= step:
            return f"{kept}, " * bool(stays) + notes[offer], direction
    return "", 0


def _test_prices(
    prices: Floats, direction: Floats, prospects: Prospects, rules: Rules, decimals: int
) -> list[float | None]:
    """A step in the known direction, or else in the one that looks better, within the user's bounds."""
    market, names, offers = prospects.market, Names(prospects.market.history), np.arange(len(prices))
    floor = np.maximum(names.each(rules.min_price, "min_price", 0.0), prospects.cost)[market.product]
    cap = names.each(rules.max_price, "max_price", np.inf)[market.product]
    down, up = (np.minimum(np.maximum(prices * (1 + sign * TEST_STEP), floor), cap) for sign in (-1, 1))
    lower, higher = ((own - prospects.cost[market.product]) * market.units(offers, own, prices) for own in (down, up))
    tests = np.where(np.where(direction != 0, direction > 0, higher > lower), up, down)
    if len(rules.ladder) or len(rules.endings):
        endings = np.floor(tests)[:, None, None] + np.arange(-1, 2)[:, None] + np.array(rules.endings)
        allowed = np.tile(rules.ladder, (len(tests), 1)) if len(rules.ladder) else endings.reshape(len(tests), -1)
        is_beyond = (allowed - prices[:, None]) * (tests - prices)[:, None] > 1e-9
        is_open = is_beyond & (floor[:, None] <= allowed) & (allowed <= cap[:, None])
        nearest = np.where(is_open, np.abs(allowed - tests[:, None]), np.inf).argmin(axis=1)
        tests = np.where(is_open.any(axis=1), allowed[offers, nearest].round(9), prices)
    else:
        tests = ((tests / price_step(market.history)).round() * price_step(market.history)).round(decimals)
    return [None if np.isclose(test, price) else test for test, price in zip(tests.tolist(), prices, strict=True)]


def _facts(market: Market, rules: Rules, room: Room) -> list[list[str]]:
    """For each product, what its reader should know whatever the plan."""
    history, names, calendar = market.history, Names(market.history), market.history.calendar
    floor, cap = names.each(rules.min_price, "min_price", 0.0), names.each(rules.max_price, "max_price", np.inf)
    facts: list[list[str]] = [[] for _ in history.products]
    for product in (own for own in room.kept if not floor[own] <= history.current_price[own] <= cap[own]):
        facts[product].append("outside its bounds")
    sold_out = np.bincount(history.product, history.stockouts.censored).astype(int)
    for product in np.flatnonzero(sold_out >= np.maximum(0.1 * np.bincount(history.product), 1)).tolist():
        facts[product].append(f"sold out in {sold_out[product]} past periods")
    if calendar is not None:
        last = calendar.moments[history.periods.latest]
        for product in np.flatnonzero(history.is_silent(STALE_SHARE)).tolist():
            facts[product].append(f"no rows since {calendar.label(last[product])}")
    return facts
