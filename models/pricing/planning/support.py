"""The prices that the record speaks for: tried often enough, in the planned context, with units that were seen."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from emlopt.models.pricing.market import Market
from emlopt.models.pricing.planning.room import Room, nearest_allowed
from emlopt.models.pricing.planning.rules import Names, Rules
from emlopt.models.pricing.sales.context import Variable
from emlopt.models.pricing.sales.history import History
from emlopt.solvers.arrays import Bools, Floats

# An edge of the range has this share of the rows near it, within these counts. Near is this share of the middle 80 %.
EDGE_SHARE, EDGE_ROWS, NEAR = 0.05, (2, 12), 0.15
# A variable moved with the price if their correlation is so many standard errors, and for a number also so large.
SIGNIFICANCE, CORRELATION, MOST_DISCRETE = 3.0, 0.4, 6
# A plan may pass the record only where the forecast at the current price is near it, and then by this share of that.
GROWTH = 0.15
# Sales respond to a price if so much of the posterior of its elasticity is below zero.
RESPONDS = 0.9
# Where prices have drifted over time, only this latest share of the rows counts, but at least so many.
RECENT_SHARE, RECENT_ROWS = 1 / 3, 30
STEPS = 64


@dataclass(frozen=True, eq=False)
class Support:
    """For each offer, within what the rules allow.

    Attributes:
        stay: The allowed price that is nearest to the current one.
        edges: What sets `lower`, and what sets `upper`, as a note. It is empty where a rule does.
        responds: Whether sales clearly fall with the price. If not, prices may have followed something unknown.
    """

    stay: Floats
    lower: Floats
    upper: Floats
    edges: tuple[list[str], list[str]]
    responds: Bools


def support_of(market: Market, rules: Rules, room: Room) -> Support:
    history, names, product = market.history, Names(market.history), market.product
    (low, high), notes, is_other_context = _well_tried(history)
    floor, cap = names.each(rules.min_price, "min_price"), names.each(rules.max_price, "max_price")
    open_below, open_above = rules.extrapolate & ~np.isnan(floor), rules.extrapolate & ~np.isnan(cap)
    low, high = np.where(open_below, room.lower, low), np.where(open_above, room.upper, high)
    # The current price may belong to a context that the user has replaced, such as a promotion.
    wanted = np.where(is_other_context & (low <= high), history.current_price.clip(low, high), history.current_price)
    stay = np.array([nearest_allowed(room, rules, number, price) for number, price in enumerate(wanted.tolist())])
    lower, upper = np.clip(low, room.lower, stay)[product], np.clip(high, stay, room.upper)[product]
    below = np.where(low * (1 + 1e-9) >= room.lower, notes[0], "")[product]
    above = np.where(high * (1 - 1e-9) <= room.upper, notes[1], "")[product]

    within_record = np.where(open_below[product], lower, _lowest_within_record(market, lower, stay[product]))
    below = np.where(within_record > lower, "no lower, since sales would pass their record", below)
    below[open_below[product]], above[open_above[product]] = "", ""
    responds = (market.effects.elasticities() < 0).mean(axis=1) >= RESPONDS
    return Support(stay[product], within_record, upper, (below.tolist(), above.tolist()), responds[product])


def _well_tried(history: History) -> tuple[Floats, list[list[str]], Bools]:
    """The range of each product, the note for each end, and whether a variable that narrows it was set anew."""
    spans = list(pairwise([*history.starts.tolist(), len(history.price)]))
    ends = np.array([_dense_range(history.price[first:last]) for first, last in spans]).T
    notes = [
        np.where(end == seen, "at the edge of the prices seen", "at the edge of the well-tried prices").tolist()
        for end, seen in zip(ends, history.seen, strict=True)
    ]

    def narrow(product: int, prices: Floats, note: str) -> None:
        low, high = _dense_range(prices)
        if low > ends[0, product]:
            ends[0, product], notes[0][product] = low, note
        if high < ends[1, product]:
            ends[1, product], notes[1][product] = high, note

    if history.calendar is not None:
        for product in np.flatnonzero(_moved_with_price(history, history.calendar.moments, False)).tolist():
            prices = history.price[slice(*spans[product])]
            recent = max(round(RECENT_SHARE * len(prices)), RECENT_ROWS)
            narrow(product, prices[-recent:], "at the edge of the recent prices")
    is_other_context = np.zeros(len(spans), dtype=bool)
    for column, variable in history.context.variables.items():
        is_discrete = variable.has_labels or len(np.unique(variable.past)) <= MOST_DISCRETE
        distance = _distance(variable, history, is_discrete)
        moved = _moved_with_price(history, distance if is_discrete else variable.past, is_discrete)
        for product in np.flatnonzero(moved).tolist():
            own, planned = slice(*spans[product]), variable.planned[product]
            alike = distance[own] <= (distance[own].min() if is_discrete else np.median(distance[own]))
            value = f"{'=' if is_discrete else 'near'} {planned if variable.has_labels else format(planned, '.4g')}"
            narrow(product, history.price[own][alike], f"at the edge of the prices seen with {column} {value}")
            is_other_context[product] |= distance[history.context.current[product]] > 0
    return ends, notes, is_other_context


def _dense_range(prices: Floats) -> tuple[float, float]:
    prices = np.sort(prices)
    needed = min(int(np.clip(round(EDGE_SHARE * len(prices)), *EDGE_ROWS)), (len(prices) + 1) // 2)
    near = NEAR * (prices[int(0.9 * (len(prices) - 1))] - prices[int(np.ceil(0.1 * (len(prices) - 1)))])

    def edge(inwards: Floats) -> float:
        """The outermost price with enough rows near it. The last candidate has enough beyond it."""
        is_dense = np.abs(inwards[needed - 1 : 2 * needed - 1] - inwards[:needed]) <= near
        return float(inwards[np.append(is_dense[:-1], True).argmax()])

    return edge(prices), edge(prices[::-1])


def _distance(variable: Variable, history: History, is_discrete: bool) -> Floats:
    """Of each observation from its product's planned value. A missing one is far from a number, and at another."""
    planned = variable.planned[history.product]
    if variable.has_labels:
        return np.asarray(variable.past != planned, dtype=float)
    distance = np.where(np.isnan(planned) & np.isnan(variable.past), 0, np.abs(variable.past - planned))
    return np.nan_to_num(distance, nan=1.0 if is_discrete else 1e300)


def _moved_with_price(history: History, values: Floats, is_discrete: bool) -> Bools:
    """For each product, by its own rows or by those of all."""
    product, known = history.product, ~np.isnan(values)
    counts = np.bincount(product, known)

    def standardised(own: Floats) -> Floats:
        own = np.where(known, own, 0)
        centred = known * (own - (np.bincount(product, own) / np.maximum(counts, 1))[product])
        spread = np.sqrt(np.bincount(product, centred**2) / np.maximum(counts, 1))[product]
        return np.divide(centred, spread, where=spread > 1e-9 * np.abs(own), out=np.zeros(len(own)))

    agreement = standardised(values) * standardised(np.log(history.price))
    sums, varied = np.bincount(product, agreement), np.bincount(product, agreement != 0) > 0

    def is_clear(total: Any, count: Any) -> Any:
        return np.abs(total) > np.maximum(SIGNIFICANCE * np.sqrt(count), (0.1 if is_discrete else CORRELATION) * count)

    return np.asarray(varied & (is_clear(sums, counts) | is_clear(sums.sum(), counts[varied].sum())))


def _lowest_within_record(market: Market, lower: Floats, stay: Floats) -> Floats:
    """Where the stock ran out, the record is the likely demand."""
    history, seen, offers = market.history, market.effects.seen, np.arange(len(stay))
    record = np.maximum.reduceat(history.units, history.starts)
    np.maximum.at(record, seen.product, market.effects.wanted * seen.volume)
    prices = np.linspace(stay, lower, STEPS, axis=1)
    units = market.units(offers.repeat(STEPS), prices.ravel(), stay).reshape(prices.shape)
    limit = np.maximum(record[market.product] * (1 + 1e-3), (1 + GROWTH) * units[:, 0])
    return np.asarray(prices[offers, (units <= limit[:, None]).sum(axis=1) - 1])
