"""Fitted value iteration, with a value that is a sum of steps in the load of regions.

A step "this region has any unit" prices the drive there, and the steps of the whole map price the room that is left.
Outsourcing is counted exactly. So the gain of every possible request is one matrix product.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.linalg import solve

from emlopt.models.cargo.instance import Instance, with_request
from emlopt.models.cargo.learned_cost import Labels
from emlopt.models.cargo.process import Policy, play
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.progress import show_count

EPISODES, SWEEPS = 3000, 2
NEIGHBOURHOODS, MOST_STEPS_ALONE = (2, 4, 8), 8
# How strongly the weights are drawn towards zero for the distance, and towards the next period's for a value.
DISTANCE_RIDGE, VALUE_RIDGE = 1.0, 0.1


def _regions_and_steps(instance: Instance) -> tuple[Floats, Ints, Ints]:
    """The locations of each region; and the region and the load of each step."""
    count, between = instance.locations, instance.distances[1:, 1:]
    clusters = list(np.eye(count, dtype=bool))
    for left, right in linkage(instance.points[1:], "average")[:, :2].astype(int) if count > 1 else ():
        clusters.append(clusters[left] | clusters[right])
    nearest = between.argsort(axis=1).argsort(axis=1)
    regions = np.unique(np.vstack([clusters, *(nearest < size for size in NEIGHBOURHOODS)]), axis=0)
    steps = []
    for number, region in enumerate(regions):
        asked = instance.chances[:, region].sum()
        likely = min(int(asked + 3 * asked**0.5) + 1, instance.max_accepted)
        if region.all():
            loads = set(range(instance.max_accepted + 1))
        else:
            alone = range(2, min(likely, MOST_STEPS_ALONE) + 1) if region.sum() == 1 else ()
            loads = {1, *alone, *range(instance.capacity + 1, likely + 1, instance.capacity)}
        steps += [(number, load) for load in sorted(loads)]
    region_of, load_of = np.transpose(steps)
    return regions.astype(float), region_of, load_of


class FittedPolicy(Policy):
    def __init__(self, instance: Instance, labels: Labels, seed: int = 0) -> None:
        super().__init__(instance)
        self._regions, self._region, self._load = _regions_and_steps(instance)
        random, steps = np.random.default_rng([seed, 3]), self._loads(labels.states) >= self._load
        last = _ridge(steps, labels.distances.mean() - labels.distances, DISTANCE_RIDGE)
        self._weights = np.tile(last, (instance.periods + 1, 1))
        trial, found = instance.draw(EPISODES // 3, random), []
        for sweep in range(SWEEPS):
            # At first it accepts whatever pays for its own route, which is too much.
            self._sweep(instance.draw(EPISODES, random), _Exploring(self, random, 0.0 if sweep else -0.5))
            states = play(self, trial).states
            profits = states @ instance.revenue + (self._loads(states) >= self._load) @ last
            found.append(
                ((profits - instance.outsourcing_cost * instance.extra_vehicles(states)).mean(), self._weights.copy())
            )
        # A sweep can do worse than the one before, since each fits only the states that it meets.
        self._weights = max(found, key=lambda own: own[0])[1]

    def _loads(self, states: Ints) -> Floats:
        return np.asarray((states @ self._regions.T)[:, self._region])

    def _changes(self, period: int, loads: Floats) -> Floats:
        """What one more unit at each location does to the value, but for outsourcing."""
        return np.asarray(
            (loads == self._load - 1) @ (self._weights[period + 1, :, None] * self._regions[self._region])
        )

    def _outsourcing(self, states: Ints, requests: Ints) -> Floats:
        instance = self.instance
        return np.asarray(
            instance.outsourcing_cost
            * (instance.extra_vehicles(with_request(states, requests)) - instance.extra_vehicles(states))
        )

    def gains(self, period: int, states: Ints, requests: Ints) -> Floats:
        """What accepting each request adds to the expected profit."""
        change = self._changes(period, self._loads(states))[np.arange(len(states)), requests]
        return np.asarray(self.instance.revenue[requests] + change - self._outsourcing(states, requests))

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        return self.gains(period, states, requests) > 0

    def _sweep(self, episodes: Ints, policy: Policy) -> None:
        """Back through the periods, with the exact expectation over the next request at each state that was reached."""
        instance, played = self.instance, play(policy, episodes)
        states = played.states
        for period in reversed(range(instance.periods)):
            show_count(instance.periods - period, instance.periods)
            taken = played.accepted[:, period]
            states[taken, episodes[taken, period]] -= 1
            loads = self._loads(states)
            gains = instance.revenue + self._changes(period, loads)
            # To the packing, locations with equally many units are alike.
            for units in range(states.max() + 1):
                rows = np.flatnonzero((alike := states == units).any(axis=1))
                gains[rows] -= alike[rows] * self._outsourcing(states[rows], alike[rows].argmax(axis=1))[:, None]
            added = gains.clip(0) @ instance.chances[period] * (states.sum(axis=1) < instance.max_accepted)
            self._weights[period] = self._weights[period + 1] + _ridge(loads >= self._load, added, VALUE_RIDGE)


class _Exploring(Policy):
    """Each episode is more or less eager than the policy, so that the values are fitted to both sides of its path."""

    def __init__(self, policy: FittedPolicy, random: np.random.Generator, eagerness: float) -> None:
        super().__init__(policy.instance)
        self._policy, self._random, self._unit = policy, random, float(np.abs(policy.instance.revenue).mean())
        self._eagerness = random.normal(eagerness, 0.7, EPISODES)

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        luck = self._unit * (self._eagerness + self._random.logistic(0, 0.3, len(states)))
        outsourced = self._random.random(len(states)) < 0.03 * self._eagerness
        return np.asarray((self._policy.gains(period, states, requests) + luck > 0) | outsourced)


def _ridge(steps: Bools, targets: Floats, penalty: float) -> Floats:
    # Sums of zeros and ones are exact in single precision, which is twice as fast.
    design = steps.astype(np.float32)
    return np.asarray(solve(design.T @ design + penalty * np.eye(steps.shape[1]), targets @ steps, assume_a="pos"))
