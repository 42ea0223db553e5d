"""The pricing policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

import emlopt
from emlopt.models.hotel.market import Market, require_rooms
from emlopt.models.hotel.seasons import Seasons
from emlopt.models.hotel.simulator import DYNAMIC, FACTORED, LEARNED, POSTED, Rule, play
from emlopt.models.hotel.values import NightValues, fluid_bound, night_values
from emlopt.solvers.arrays import Floats

COST_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Policy:
    """A price for each request, from one of the methods of `Hotel` or from `tune`."""

    market: Market
    rule: Rule
    parameters: dict[str, float] = field(default_factory=dict)

    def revenue(self, seasons: Seasons) -> Floats:
        """That of each season."""
        return self.play(seasons)[0]

    def play(self, seasons: Seasons) -> tuple[Floats, Floats]:
        """The revenue of each season, and for each event the price that a request booked at, or 0."""
        if (seasons.arrival + seasons.nights).max(initial=0) > self.market.last_night + 1:
            raise emlopt.InputError("The seasons are longer than the policy's. Draw them from its own market.")
        paid = np.empty(len(seasons.time))
        return play(self.rule, seasons, np.zeros(self.market.last_night + 1, dtype=np.int64), paid), paid

    def quote(self, arrival: int | date, days_ahead: float, nights: int, rooms: int, free: ArrayLike) -> float | None:
        """The price of a room for a night, or None if the request does not fit.

        Args:
            arrival: The day in the season, or its date.
            days_ahead: How long before arrival the request comes.
            nights: The length of the stay.
            rooms: How many it wants.
            free: The free rooms on each night of the stay, or one number for all.
        """
        market, capacity = self.market, self.rule.rooms
        day, left = market.day_of(arrival) if isinstance(arrival, date) else arrival, np.asarray(free)
        limits = {
            "arrival": (day, range(len(market.requests))),
            "nights": (nights, range(1, 366)),
            "rooms": (rooms, range(1, 10**6)),
        }
        for name, (value, allowed) in limits.items():
            if value not in allowed:
                raise emlopt.InputError(
                    f"The request's {name} is {value!r}. Give a whole number from {allowed[0]} to {allowed[-1]}."
                )
        if day + nights > market.last_night + 1 or not days_ahead >= 0:
            raise emlopt.InputError("The request comes after its arrival, or stays past the season. Correct it.")
        if left.shape not in ((), (nights,)) or not np.isin(left, np.arange(capacity + 1)).all():
            raise emlopt.InputError(f"`free` is {free!r}. Give a number from 0 to {capacity}, or one for each night.")
        taken, paid = np.zeros(market.last_night + 1, dtype=np.int64), np.zeros(1)
        taken[int(day) : int(day + nights)] = capacity - left
        details = [day + 0.5 - days_ahead], [int(day)], [int(nights)], [int(rooms)], [np.inf], [0]
        play(self.rule, Seasons(np.arange(2), *map(np.array, details)), taken, paid)
        return float(paid[0]) or None


@dataclass(frozen=True, eq=False)
class Family:
    """Policies with parameters to tune. `ranges` has the least, the first and the most value of each."""

    ranges: dict[str, tuple[float, float, float]]
    rule: Callable[[Floats], Rule]
    market: Market

    def policy(self, values: Sequence[float] | Floats) -> Policy:
        numbers = np.array(values, dtype=float)
        return Policy(self.market, self.rule(numbers), dict(zip(self.ranges, numbers.tolist(), strict=True)))


class Hotel:
    """So many rooms in a market, and the policies for them."""

    def __init__(self, rooms: int = 30, market: Market | None = None) -> None:
        require_rooms(rooms)
        self.rooms, self.market = int(rooms), market or Market()
        self._no_nights = np.zeros(self.market.last_night + 1)

    def posted(self, price: ArrayLike) -> Policy:
        """One price, or one for each day of arrival."""
        prices = np.asarray(price, dtype=float)
        if prices.shape not in ((), self.market.requests.shape) or not (prices > 0).all():
            raise emlopt.InputError(f"The posted price is {price!r}. Give a positive one, or one for each day.")
        rule = Rule(POSTED, self.rooms, np.zeros(0), np.resize(prices, len(self._no_nights)))
        return Policy(self.market, rule, {} if prices.ndim else {"price": float(prices)})

    def median(self) -> Policy:
        """The price that half of all requests accept."""
        return self.posted(self.market.mu)

    def equilibrium(self) -> Policy:
        """The best price if rooms never run out."""
        return self.posted(self.market.best_price())

    def dynamic(self) -> Policy:
        """The cost of a request is what the last free room of its first night is worth, as if nights were separate."""
        return Policy(self.market, self._valued(DYNAMIC, np.array([1.0, 0, 1, 0, 0, 0]), self._no_nights))

    def factored(self, base: float) -> Family:
        """A base price times a factor each of the time to arrival, the group, the stay and the fullest night."""
        ranges = {
            "base": (0.7 * base, base, 1.3 * base),
            "bend": (0.02, 0.15, 0.6),
            "last minute": (-0.6, 0.0, 0.2),
            "early": (-0.3, 0.0, 0.7),
            "per room": (-0.05, 0.0, 0.1),
            "per night": (-0.04, 0.0, 0.04),
            "when full": (-0.1, 0.0, 1.0),
        }
        horizon = len(self.market.advance)
        return Family(
            ranges, lambda own: Rule(FACTORED, self.rooms, np.append(own, horizon), self._no_nights), self.market
        )

    def learned(self) -> Family:
        """The cost of a request is a learned worth of the free rooms, averaged over its nights.

        That worth is the one-night programme's, times `scale`, and moved by `pull` towards the night's price in the
        fluid model. It is read at `pace` times the demand to come, with a share of the taken rooms `returning`, and
        with `bulk` rooms fewer for each further room of the group.
        """
        ranges = {
            "scale": (0.7, 1.0, 1.4),
            "pull": (0.0, 0.3, 1.2),
            "pace": (0.5, 1.0, 1.8),
            "returning": (0.0, 0.5 * self.market.cancelled, 2 * self.market.cancelled),
            "bulk": (0.0, 0.5, 1.5),
            "per night": (-0.05, 0.0, 0.05),
        }
        apart = self._fluid[1] - np.diff(self.values.at_start()[:, -2:])[:, 0]
        return Family(ranges, lambda own: self._valued(LEARNED, own, apart), self.market)

    @cached_property
    def values(self) -> NightValues:
        return night_values(self.market, self.rooms)

    @cached_property
    def _fluid(self) -> tuple[float, Floats]:
        return fluid_bound(self.market, self.rooms)

    @property
    def bound(self) -> float:
        """No policy's expected revenue is higher."""
        return self._fluid[0]

    @cached_property
    def _tables(self) -> tuple[Floats, float, Floats, Floats, float]:
        market, values = self.market, self.values
        costs, step = np.linspace(0, market.mu + 10 * market.eta, COST_STEPS, retstep=True)
        worth = np.pad(np.diff(values.value), [(0, 0), (1, 1)], "edge")
        return values.to_come, values.most, worth, market.best_price(costs) - costs, float(step)

    def _valued(self, kind: int, parameters: Floats, by_night: Floats) -> Rule:
        return Rule(kind, self.rooms, parameters, by_night, *self._tables)
