"""Who asks for rooms, and what they will pay."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, wrightomega

import emlopt
from emlopt.solvers.arrays import Floats
from emlopt.solvers.options import require_count

MOST_REQUESTS, MOST_ROOMS = 300_000, 2000


def _our_requests() -> Floats:
    day = np.arange(120)
    return np.asarray(24 * (1 - 0.45 * np.cos(2 * np.pi * day / 120)) * np.where(np.isin(day % 7, (4, 5)), 1.3, 0.88))


@dataclass(frozen=True, eq=False)
class Market:
    """The defaults are ours: a season of 120 days with one peak, and busier weekends.

    Attributes:
        requests: The mean number for each day of arrival.
        advance: Weights for booking 0, 1, 2, ... days before arrival.
        nights: Weights for staying 1, 2, ... nights.
        group: Weights for wanting 1, 2, ... rooms.
        cancelled: The share of bookings that are cancelled, free of charge, at any time up to arrival.
        mu: The price of a room for a night that half of all requests accept.
        eta: How widely that varies: a price u is accepted with probability `1 - sigmoid((u - mu) / eta)`.
        first_day: The date of day 0, if it has one.
        caveats: For a market that was fitted to bookings, what those could not reveal.
    """

    requests: Floats = field(default_factory=_our_requests)
    advance: Floats = field(default_factory=lambda: np.exp(-np.arange(91) / 25))
    nights: Floats = field(default_factory=lambda: np.array([28.0, 26, 18, 10, 6, 4, 8]))
    group: Floats = field(default_factory=lambda: np.array([72.0, 19, 6, 3]))
    cancelled: float = 0.15
    mu: float = 100.0
    eta: float = 15.0
    first_day: date | None = None
    caveats: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("requests", "advance", "nights", "group"):
            values = np.array(getattr(self, name), dtype=float, ndmin=1)
            if values.ndim > 1 or not (np.isfinite(values).all() and (values >= 0).all() and values.sum() > 0):
                raise emlopt.InputError(f"The market's `{name}` is unusable. Give a list of numbers from 0, not all 0.")
            object.__setattr__(self, name, values if name == "requests" else values / values.sum())
        if not (0 <= self.cancelled < 1 and 0 < self.mu < np.inf and 1e-3 * self.mu <= self.eta < np.inf):
            raise emlopt.InputError(
                f"The market has cancelled={self.cancelled}, mu={self.mu} and eta={self.eta}. "
                "Give a share below 1, a positive price, and at least a thousandth of that."
            )
        if self.requests.sum() > MOST_REQUESTS:
            raise emlopt.InputError(
                f"The market has more than the limit of {MOST_REQUESTS:,} requests. Shorten its season."
            )

    @property
    def last_night(self) -> int:
        return len(self.requests) + len(self.nights) - 2

    @property
    def rooms_wanted(self) -> Floats:
        """By day of arrival and length of stay, without those that would be cancelled."""
        return (
            np.outer(self.requests, self.nights)
            * (self.group @ np.arange(1, len(self.group) + 1))
            * (1 - self.cancelled)
        )

    def acceptance(self, price: ArrayLike) -> Floats:
        return np.asarray(expit((self.mu - np.asarray(price)) / self.eta))

    def surplus(self, cost: ArrayLike) -> Floats:
        """The most that one request can be expected to earn above a cost: `eta W0(exp((mu - cost) / eta - 1))`."""
        return np.asarray(self.eta * wrightomega((self.mu - np.asarray(cost)) / self.eta - 1))

    def best_price(self, cost: ArrayLike = 0.0) -> Floats:
        return np.asarray(np.add(cost, self.surplus(cost) + self.eta))

    def day_of(self, when: date) -> int:
        """A date's day in the season. A later year repeats it, weekday for weekday."""
        if self.first_day is None:
            raise emlopt.InputError("The market has no dates. Give days by their number in the season.")
        day = when.toordinal() - self.first_day.toordinal()
        return day if 0 <= day < len(self.requests) else day % 364


def require_rooms(rooms: int) -> None:
    require_count("The number of rooms", rooms, 1, MOST_ROOMS)
