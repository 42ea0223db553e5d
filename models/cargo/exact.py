"""Dynamic programming over every state, for small instances."""

import math

import numpy as np

import emlopt
from emlopt.models.cargo.instance import Instance, with_request
from emlopt.models.cargo.process import Cost, Policy
from emlopt.solvers.arrays import Bools, Floats, Ints

MOST_ROUTED_STATES, MOST_STATES, MOST_ENTRIES = 25_000, 300_000, 2e9


def state_count(instance: Instance) -> int:
    return math.comb(instance.max_accepted + instance.locations, instance.locations)


def require_few_states(instance: Instance, most: int) -> None:
    most = min(most, int(MOST_ENTRIES / instance.periods / instance.locations))
    if (count := state_count(instance)) > most:
        size = f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"
        raise emlopt.InputError(
            f"The instance has too many states for exact programming: {size}, where the limit is {most:,}. "
            "Use the policy 'default'."
        )


class ExactPolicy(Policy):
    """Optimal for the given cost of a final state. `value` is its expected profit by that cost."""

    def __init__(self, instance: Instance, cost: Cost, most: int = MOST_STATES) -> None:
        super().__init__(instance)
        require_few_states(instance, most)
        sizes = range(instance.max_accepted + 2)
        self._ways = np.array([[math.comb(total + j, j + 1) for total in sizes] for j in range(instance.locations)])
        states = np.zeros((1, 0), dtype=np.int64)
        for _ in range(instance.locations):
            state, units = np.nonzero(states.sum(axis=1)[:, None] + sizes <= instance.max_accepted)
            states = np.column_stack([states[state], units])
        self.states = states = states[self._index(states).argsort()]
        self.costs, room = cost(states), states.sum(axis=1) < instance.max_accepted
        following = np.transpose(
            [self._index(states[room] + step) for step in np.eye(instance.locations, dtype=np.int64)]
        )
        self._values = np.tile(-self.costs, (instance.periods + 1, 1))
        for period in reversed(range(instance.periods)):
            later = self._values[period + 1]
            gains = np.maximum(instance.revenue + later[following] - later[room, None], 0)
            self._values[period, room] = later[room] + gains @ instance.chances[period]
        self.value = float(self._values[0, 0])

    def _index(self, states: Ints) -> Ints:
        """The rank in the combinatorial number system."""
        return np.asarray(
            self._ways[np.arange(states.shape[1]), states.cumsum(axis=1).clip(max=self.instance.max_accepted)].sum(
                axis=1
            )
        )

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        now, after = (self._values[period + 1, self._index(own)] for own in (states, with_request(states, requests)))
        return np.asarray(self.instance.revenue[requests] + after > now)

    def hindsight(self, episodes: Ints) -> Floats:
        """The profit of each episode for someone who knew it beforehand."""
        profits = self.states @ self.instance.revenue - self.costs
        asked = (episodes[..., None] == np.arange(self.instance.locations)).sum(axis=1)
        return np.array([profits[(self.states <= own).all(axis=1)].max() for own in asked])
