"""SARSA with a neural value function. An action's value is its revenue, plus the value of the state that it leaves."""

import numpy as np
from sklearn.neural_network import MLPRegressor

from emlopt.models.cargo.instance import Instance, with_request
from emlopt.models.cargo.process import Cost, Policy, play
from emlopt.solvers.arrays import Bools, Floats, Ints

ROUNDS, STEPS_A_ROUND, TRACE = 80, 6000, 0.7
EXPLORATION = (0.6, 0.05)


class Sarsa(Policy):
    def __init__(self, instance: Instance, cost: Cost, seed: int = 0, rounds: int = ROUNDS) -> None:
        super().__init__(instance)
        self._random, self._exploration = np.random.default_rng([seed, 4]), 1.0
        self._unit = float(np.abs(instance.chances @ instance.revenue).sum()) / 4 or 1.0
        self._scale = 1 + instance.chances.sum(axis=0)
        self._network = MLPRegressor(
            hidden_layer_sizes=(48,), learning_rate_init=3e-3, batch_size=100, random_state=seed
        )
        blank = self._inputs(0, np.zeros((100, instance.locations), dtype=np.int64), np.zeros(100, dtype=np.int64))
        self._network.partial_fit(blank, np.zeros(100))
        for self._exploration in np.geomspace(*EXPLORATION, rounds).tolist():
            self._learn(instance.draw(STEPS_A_ROUND // instance.periods + 1, self._random), cost)
        self._exploration = 0.0

    def _inputs(self, period: int, states: Ints, extra: Ints) -> Floats:
        instance, total = self.instance, states.sum(axis=1)
        room = np.minimum(instance.max_accepted, (instance.vehicles + extra) * instance.capacity) - total
        left = np.full(len(states), 1 - (period + 1) / instance.periods)
        overall = 4 * np.column_stack([left, room / instance.periods, np.minimum(room / instance.periods, left)])
        return np.hstack([overall, states / self._scale / 2, (states > 0) / 2])

    def _value(self, period: int, states: Ints) -> Floats:
        """The network learns all but the outsourcing that is already certain."""
        extra, (first, last), (bias, offset) = (
            self.instance.extra_vehicles(states),
            self._network.coefs_,
            self._network.intercepts_,
        )
        learned = (self._inputs(period, states, extra) @ first + bias).clip(0) @ last + offset
        return np.asarray(self._unit * learned[:, 0] - self.instance.outsourcing_cost * extra)

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        now, after = self._value(period, np.vstack([states, with_request(states, requests)])).reshape(2, -1)
        gain = self.instance.revenue[requests] + after - now
        return np.asarray(
            gain + self._exploration * np.abs(self.instance.revenue).mean() * self._random.logistic(size=len(gain)) > 0
        )

    def _learn(self, episodes: Ints, cost: Cost) -> None:
        instance, played, inputs, targets = self.instance, play(self, episodes), [], []
        states, outcome = played.states, -cost(played.states)
        for period in reversed(range(instance.periods)):
            extra, taken = instance.extra_vehicles(states), played.accepted[:, period]
            inputs.append(self._inputs(period, states, extra))
            targets.append((outcome + instance.outsourcing_cost * extra) / self._unit)
            outcome = (
                taken * instance.revenue[episodes[:, period]]
                + TRACE * outcome
                + (1 - TRACE) * self._value(period, states)
            )
            states[taken, episodes[taken, period]] -= 1
        self._network.partial_fit(np.vstack(inputs), np.concatenate(targets))
