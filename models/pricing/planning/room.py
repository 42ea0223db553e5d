"""The prices that the rules leave each product."""

from dataclasses import dataclass, field

import numpy as np

import emlopt
from emlopt.models.pricing.planning.rules import Names, Rules, amount
from emlopt.models.pricing.sales.history import History
from emlopt.solvers.arrays import Floats

# With at most this many allowed prices, they are listed.
MOST_LEVELS = 250
# So many of a table's prices set its precision. Those with more than so many decimals are averages.
USUAL_SHARE, MOST_DECIMALS = 0.95, 4


@dataclass(frozen=True, eq=False)
class Room:
    """The prices open to each product."""

    lower: Floats
    upper: Floats
    # The products that keep their price, and why.
    kept: dict[int, str]
    # For products on a ladder or with endings: the prices, unless they are too many to list.
    levels: dict[int, Floats] = field(default_factory=dict)


def room_for(history: History, rules: Rules) -> Room:
    names, current, (lowest, highest) = Names(history), history.current_price, history.seen
    floor, cap = names.each(rules.min_price, "min_price"), names.each(rules.max_price, "max_price")
    if rules.extrapolate:
        lowest, highest = np.where(np.isnan(floor), lowest, floor), np.where(np.isnan(cap), highest, cap)
    reach = current * names.each(rules.max_change, "max_change")
    room = Room(
        np.fmax(np.fmax(lowest, floor), current - reach),
        np.fmin(np.fmin(highest, cap), current + reach),
        history.reasons_to_keep(),
    )
    ladder = np.unique([amount(price, "ladder") for price in rules.ladder])
    endings = np.unique([amount(ending, "endings") for ending in rules.endings])
    if (endings >= 1).any():
        raise emlopt.InputError(f"The rule endings is {list(rules.endings)}. Give fractions below 1, such as 0.99.")
    for product, name in enumerate(names.all):
        low, high = room.lower[product], room.upper[product]
        if product in room.kept:
            room.lower[product] = room.upper[product] = current[product]
            continue
        levels = ladder
        if len(endings) and len(ladder):
            levels = ladder[np.isin((ladder % 1).round(9), endings.round(9))]
        elif len(endings) and (high - low) * len(endings) <= MOST_LEVELS:
            levels = (np.arange(np.floor(low), high + 1)[:, None] + endings).ravel().round(9)
        if listed := len(ladder) or len(levels):
            room.levels[product] = levels[(low * (1 - 1e-12) <= levels) & (levels <= high * (1 + 1e-12))]
        if low > high or (listed and not len(room.levels[product])):
            seen = " to ".join(f"{end[product]:g}" for end in history.seen)
            raise emlopt.InputError(
                f"The rules leave the product {name!r} no price: it sold at {seen}, is now at {current[product]:g}, "
                f"and must be at least {low:g} and at most {high:g}{', on the ladder or endings' if listed else ''}. "
                "Loosen the rules, or allow prices that were never tried with --extrapolate."
            )
        if listed:
            room.lower[product], room.upper[product] = room.levels[product].min(), room.levels[product].max()
    return room


def nearest_allowed(room: Room, rules: Rules, product: int, price: float) -> float:
    low, high = room.lower[product], room.upper[product]
    price, levels = float(np.clip(price, low, high)), room.levels.get(product)
    if levels is None and len(rules.endings) and product not in room.kept:
        levels = (np.floor(price) + np.arange(-1, 2)[:, None] + rules.endings).ravel().round(9)
        levels = levels[(low <= levels) & (levels <= high)]
    return price if levels is None else float(levels[np.abs(levels - price).argmin()])


def price_step(history: History) -> float:
    """One in the last decimal. Prices that are all in tens or fifties keep to those, if that is a small step."""
    prices = history.price
    steps = (step for step in (1000, 500, 100, 50, 10) if step <= 0.02 * np.median(prices))
    round_steps = (step for step in steps if (prices % step == 0).mean() >= USUAL_SHARE)
    return float(next(round_steps, 10.0 ** -price_decimals(history)))


def price_decimals(history: History) -> int:
    """As many as the table's prices have. Averages count as cents, and a step is at most a twentieth of a price."""
    prices = history.price
    usual = float(np.median(prices))
    for decimals in range(MOST_DECIMALS + 1):
        if np.isclose(prices.round(decimals), prices, rtol=1e-7, atol=0).mean() >= USUAL_SHARE:
            return max(decimals, int(np.ceil(np.log10(20 / usual))))
    return max(2, int(np.ceil(np.log10(100 / usual))))
