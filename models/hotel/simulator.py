"""Playing seasons under a pricing rule. It is one loop, since each sale changes the price of the next."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.models.hotel.seasons import Seasons
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled

POSTED, FACTORED, DYNAMIC, LEARNED = range(4)


class Rule(NamedTuple):
    """A policy as numbers. `policies.py` says what each kind makes of its `parameters` and `by_night`."""

    kind: int
    rooms: int
    parameters: Floats
    by_night: Floats
    # As in `NightValues`, but the worth of the last free room in place of the value of all.
    to_come: Floats = np.zeros((1, 1))
    most: float = 1.0
    worth: Floats = np.zeros((1, 1))
    # The best price less the cost, for costs in steps of `cost_step`.
    markup: Floats = np.zeros(1)
    cost_step: float = 1.0


@compiled
def play(rule: Rule, seasons: Seasons, taken_at_start: Ints, paid: Floats) -> Floats:
    """The revenue of each season. `paid` gets each request's price if it booked, and 0 if not."""
    kind, capacity, numbers, by_night, to_come, most, worth, markup, cost_step = rule
    starts, time, arrival, nights, rooms, willingness, request_before = seasons
    revenue = np.zeros(len(starts) - 1)
    for season in range(len(revenue)):
        taken = taken_at_start.copy()
        for event in range(starts[season], starts[season + 1]):
            first, stay, group, paid[event] = arrival[event], nights[event], rooms[event], 0.0
            if request_before[event]:
                price, change = paid[event - request_before[event]], -group
            else:
                fullest = 0
                for night in range(first, first + stay):
                    fullest = max(fullest, taken[night])
                if fullest + group > capacity:
                    continue
                price, change = by_night[first], group
                if kind == FACTORED:
                    base, bend, late, early, per_room, per_night, when_full, horizon = numbers
                    ahead = min((first + 1 - time[event]) / horizon, 1.0)
                    price = base * (
                        1 + (late * (1 - ahead / bend) if ahead < bend else early * (ahead - bend) / (1 - bend))
                    )
                    price *= max(1 + per_room * (group - 1), 0.1) * max(1 + per_night * (stay - 1), 0.1)
                    price *= 1 + when_full * (fullest / capacity - 0.5)
                elif kind != POSTED:
                    scale, pull, pace, returning, bulk, per_night = numbers
                    cost, counted = 0.0, stay if kind == LEARNED else 1
                    for night in range(first, first + counted):
                        days = min(night + 1 - time[event], to_come.shape[1] - 1.001)
                        day = int(days)
                        demand = to_come[night, day] + (days - day) * (to_come[night, day + 1] - to_come[night, day])
                        line = min(math.sqrt(pace * demand / most), 0.9999) * (len(worth) - 1)
                        free = (
                            capacity
                            - taken[night] * (1 - returning * demand / (to_come[night, -1] + 1e-9))
                            - bulk * (group - 1)
                        )
                        free = min(max(free, 1.0), float(capacity))
                        i, j = int(line), int(free)
                        low = worth[i, j] + (free - j) * (worth[i, j + 1] - worth[i, j])
                        high = worth[i + 1, j] + (free - j) * (worth[i + 1, j + 1] - worth[i + 1, j])
                        own = low + (line - i) * (high - low)
                        cost += max(scale * own + pull * by_night[night] * min(own / cost_step / 100, 1.0), 0.0)
                    cost *= max(1 + per_night * (stay - 1), 0.1) / counted
                    steps = min(cost / cost_step, len(markup) - 1.001)
                    price = cost + markup[int(steps)] + steps % 1 * (markup[int(steps) + 1] - markup[int(steps)])
                if price > willingness[event]:
                    continue
                paid[event] = price
            if price > 0:
                revenue[season] += price * change * stay
                for night in range(first, first + stay):
                    taken[night] += change
    return revenue
