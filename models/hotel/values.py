"""What a free room is worth: by a dynamic programme for one night alone, and in the fluid model of all nights."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize
from scipy.sparse import csr_array

from emlopt.models.hotel.market import Market
from emlopt.solvers.arrays import Floats

GRID = 500


@dataclass(frozen=True, eq=False)
class NightValues:
    """With Poisson requests, time matters to a night only through the demand that is still to come.

    Attributes:
        to_come: The rooms still to be asked for, by night and by whole days until that night's day ends.
        most: The demand of the last line of `value`. Line i is for `most * (i / (GRID - 1))^2`.
        value: The best expected revenue, by that demand and by free rooms.
    """

    to_come: Floats
    most: float
    value: Floats

    def at_start(self) -> Floats:
        """By night and free rooms, before any request."""
        lines = np.sqrt(self.to_come[:, -1] / self.most) * (GRID - 1)
        low, share = lines.astype(int), lines[:, None] % 1
        return np.asarray((1 - share) * self.value[low] + share * self.value[low + 1])


def night_values(market: Market, rooms: int) -> NightValues:
    days, stays = len(market.requests), len(market.nights)
    to_come = np.zeros((market.last_night + 1, len(market.advance) + stays + 1))
    staying, booked_within = market.rooms_wanted[:, ::-1].cumsum(axis=1)[:, ::-1], np.cumsum([0, *market.advance])
    for since in range(stays):
        within = booked_within[(np.arange(to_come.shape[1]) - since).clip(0, len(market.advance))]
        to_come[since : since + days] += np.outer(staying[:, since], within)
    most = 2 * float(to_come.max())

    def gain(_: float, value: Floats) -> Floats:
        return np.append(0.0, market.surplus(np.diff(value)))

    demands = most * np.linspace(0, 1, GRID) ** 2
    solved = solve_ivp(gain, (0, most), np.zeros(rooms + 1), t_eval=demands, rtol=1e-7, atol=1e-6 * market.eta)
    return NightValues(to_come, most, np.ascontiguousarray(solved.y.T))


def fluid_bound(market: Market, rooms: int) -> tuple[float, Floats]:
    """An expected revenue that no policy passes, and the price of each night's rooms that proves it."""
    wanted = market.rooms_wanted
    arrival, stay, since = np.nonzero((wanted > 0)[..., None] & np.tri(wanted.shape[1], dtype=bool))
    uses = csr_array(
        (1 / (stay + 1), (arrival * wanted.shape[1] + stay, arrival + since)), (wanted.size, market.last_night + 1)
    )
    room_nights = (wanted * np.arange(1, wanted.shape[1] + 1)).ravel()

    def dual(prices: Floats) -> tuple[float, Floats]:
        cost = uses @ prices * market.mu
        sold = room_nights * market.acceptance(market.best_price(cost))
        return float(room_nights @ market.surplus(cost) / market.mu + rooms * prices.sum()), rooms - sold @ uses

    solved = minimize(dual, np.zeros(uses.shape[1]), jac=True, method="L-BFGS-B", bounds=[(0, None)] * uses.shape[1])
    return float(solved.fun * market.mu), solved.x * market.mu
