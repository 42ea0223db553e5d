"""What a policy is, the two that need no learning, and playing episodes with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import emlopt
from emlopt.models.cargo.instance import NO_REQUEST, Instance
from emlopt.solvers.arrays import Bools, Floats, Ints

Cost = Callable[[Ints], Floats]


class Policy(ABC):
    """It is shown one period at a time, and so cannot see the future."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    @abstractmethod
    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        """For a batch of episodes. The answer for one with no request, or with no room, is ignored."""

    def decide(self, period: int, states: Ints, requests: Ints) -> Bools:
        possible: Bools = (requests != NO_REQUEST) & (states.sum(axis=1) < self.instance.max_accepted)
        return possible & self.wants(period, states, np.where(possible, requests, NO_REQUEST))

    def accept(self, period: int, accepted: ArrayLike, location: int) -> bool:
        """Answer a request for a location (from 1) in a period (from 0), given the units accepted at each so far."""
        instance, state = self.instance, np.asarray(accepted)
        if period not in range(instance.periods) or location not in range(1, instance.locations + 1):
            raise emlopt.InputError(
                f"The request is for location {location!r} in period {period!r}. "
                f"Give a location from 1 to {instance.locations}, and a period from 0 to {instance.periods - 1}."
            )
        if (
            state.shape != (instance.locations,)
            or state.dtype.kind not in "iuf"
            or (state % 1).any()
            or not 0 <= state.min() <= state.sum() <= period
        ):
            raise emlopt.InputError(
                f"The accepted units are {accepted!r}. Give a whole number for each location, at most {period} in all."
            )
        return bool(self.decide(int(period), state[None].astype(np.int64), np.array([int(location) - 1]))[0])


class FirstCome(Policy):
    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        return np.ones(len(states), dtype=bool)


class RandomPolicy(Policy):
    """`chance` is one number, or has a line for each episode and a column for each location."""

    def __init__(self, instance: Instance, chance: float | Floats, seed: int = 0) -> None:
        super().__init__(instance)
        self.chance, self._random = chance, np.random.default_rng(seed)

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        chance = np.broadcast_to(self.chance, states.shape)[np.arange(len(states)), requests]
        return np.asarray(self._random.random(len(states)) < chance)


@dataclass(frozen=True, eq=False)
class Played:
    """For each episode: whether each period's request was accepted, and the final state."""

    accepted: Bools
    states: Ints


def play(policy: Policy, episodes: Ints, states: Ints | None = None, starts: Ints | int = 0) -> Played:
    """From no bookings, or on from these `states`, each at its period in `starts`."""
    states = np.zeros((len(episodes), policy.instance.locations), dtype=np.int64) if states is None else states.copy()
    accepted = np.zeros(episodes.shape, dtype=bool)
    for period in range(int(np.min(starts)), episodes.shape[1]):
        requests = np.where(period >= starts, episodes[:, period], NO_REQUEST)
        accepted[:, period] = taken = policy.decide(period, states, requests)
        states[taken, requests[taken]] += 1
    return Played(accepted, states)


def best_random_policy(instance: Instance, cost: Cost, seed: int = 0) -> RandomPolicy:
    """The one chance of accepting, in steps of 5 %, that earns most by `cost`."""
    episodes = instance.draw(300, np.random.default_rng([seed, 1]))

    def profit(chance: float) -> float:
        states = play(RandomPolicy(instance, chance, seed), episodes).states
        return float((states @ instance.revenue - cost(states)).mean())

    return RandomPolicy(instance, max(np.linspace(0, 1, 21).tolist(), key=profit), seed)
