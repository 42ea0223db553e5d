"""The decision process: who may ask for a pick-up, and what the fleet can carry.

In arrays, locations count from 0, and -1 is a period with no request. In files they count from 1, and 0 is none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.combinatorial.packing import fewest_bins
from emlopt.solvers.options import require_count

NO_REQUEST = -1


@dataclass(frozen=True, eq=False)
class Instance:
    """A state is the units accepted so far at each location.

    Attributes:
        points: The depot, and then the locations.
        revenue: Of a unit at each location.
        chances: Of a request, by period and location.
        vehicles: How many are free. Each further one costs `outsourcing_cost`.
        max_accepted: The most units in all.
        max_pickup: A location's units are cut into pick-ups of this size and one remainder, which cannot be split.
        generated: Whether it comes from `generate_instance`.
    """

    points: Floats
    revenue: Floats
    chances: Floats
    vehicles: int
    capacity: int
    outsourcing_cost: float
    max_accepted: int
    max_pickup: int
    generated: bool = False

    def __post_init__(self) -> None:
        require_count("max_pickup", self.max_pickup, 1, self.capacity)

    @property
    def periods(self) -> int:
        return len(self.chances)

    @property
    def locations(self) -> int:
        return len(self.revenue)

    @property
    def most_stops(self) -> int:
        return min(self.locations + self.max_accepted // self.max_pickup, self.max_accepted)

    @cached_property
    def distances(self) -> Floats:
        return np.asarray(np.linalg.norm(self.points[:, None] - self.points, axis=2))

    def extra_vehicles(self, states: Ints) -> Ints:
        return fewest_bins(np.ascontiguousarray(states), self.max_pickup, self.capacity, self.vehicles) - self.vehicles

    def draw(self, count: int, random: np.random.Generator) -> Ints:
        """Episodes: the location of each period's request."""
        found = np.transpose(
            [np.searchsorted(own, random.random(count), "right") for own in self.chances.cumsum(axis=1)]
        )
        return np.where(found == self.locations, NO_REQUEST, found)


def with_request(states: Ints, requests: Ints) -> Ints:
    return np.asarray(states + (np.arange(states.shape[1]) == requests[:, None]))


def generate_instance(locations: int = 8, seed: int = 0) -> Instance:
    """Three requests a location, room for about 60 % of them, and the better-paid ones tending to come late."""
    require_count("The number of locations", locations)
    random, periods = np.random.default_rng(seed), 3 * locations
    points, rank = random.uniform(0, 10, (locations + 1, 2)).round(1), random.permutation(np.linspace(-1, 1, locations))
    weights = (1 - 0.4 * rank) * (1 + 0.7 * np.outer(np.linspace(-1, 1, periods), rank))
    capacity = max(round(0.18 * periods), 2)
    chances = 0.95 * weights / weights.sum(axis=1, keepdims=True)
    return Instance(points, (14 + 8 * rank).round(), chances, 3, capacity, 100.0, periods, capacity, True)
