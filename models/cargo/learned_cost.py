"""The routing distance of a final state, learned from labelled states. Vehicles are counted exactly."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from emlopt.models.cargo.instance import Instance
from emlopt.models.cargo.process import RandomPolicy, play
from emlopt.models.cargo.routing import route_all
from emlopt.solvers.arrays import Bools, Floats, Ints, chunks

# A label may be a little off, since learning averages that out.
LABEL_EFFORT, HELD_OUT_SHARE = 0.25, 0.2


@dataclass(frozen=True, eq=False)
class Labels:
    states: Ints
    distances: Floats


def label_states(instance: Instance, count: int = 2500, seed: int = 0) -> Labels:
    """The final states of random policies, some of which favour some locations, with their routes' length."""
    random = np.random.default_rng([seed, 2])
    level, bias = random.uniform(0.1, 1.1, (count, 1)), random.random((count, 1))
    chances = level + bias * random.uniform(-1, 1, (count, instance.locations))
    states = play(RandomPolicy(instance, chances, seed), instance.draw(count, random)).states
    return Labels(states, np.array([tour.distance for tour in route_all(instance, states, LABEL_EFFORT)]))


def _statistics(ordered: Floats, present: Bools) -> Floats:
    """The sum, mean, deviation, extremes and quartiles of the present ones among values in rising order."""
    values, ranks = np.broadcast_to(ordered, present.shape), present.cumsum(axis=1, dtype=np.int32)
    count = np.maximum(ranks[:, -1], 1)
    total = np.vecdot(values, present)
    deviation = np.sqrt(
        np.maximum(np.vecdot(np.broadcast_to(ordered**2, present.shape), present) / count - (total / count) ** 2, 0)
    )
    places = [
        (ranks > (share * (count - 1)).astype(np.int32)[:, None]).argmax(axis=1) for share in np.linspace(0, 1, 5)
    ]
    quantiles = np.take_along_axis(values, np.transpose(places), 1) * (ranks[:, -1:] > 0)
    return np.column_stack([total, total / count, deviation, quantiles])


def features(instance: Instance, states: Ints) -> Floats:
    """As many for any number of locations: statistics of the demand, and of the distances to the depot and in pairs."""
    visited, depot, pairs = (
        states > 0,
        instance.distances[0, 1:],
        np.triu_indices(instance.locations, instance.locations > 1),
    )
    between, demand = instance.distances[1:, 1:][pairs], np.sort(states, axis=1).astype(float)
    near, close = depot.argsort(), between.argsort()
    return np.column_stack(
        [
            visited.sum(axis=1),
            states @ depot,
            _statistics(demand, demand > 0),
            _statistics(depot[near], visited[:, near]),
            _statistics(between[close], visited[:, pairs[0][close]] & visited[:, pairs[1][close]]),
        ]
    )


class LearnedCost:
    """A random forest. `error` is its mean absolute error on held-out states, and `naive_error` that of their mean."""

    def __init__(self, instance: Instance, labels: Labels, seed: int = 0) -> None:
        self.instance, held = instance, round(HELD_OUT_SHARE * len(labels.states))
        x, y = features(instance, labels.states), labels.distances
        self.forest = RandomForestRegressor(50, min_samples_leaf=2, max_features=0.5, random_state=seed).fit(
            x[held:], y[held:]
        )
        self.error, self.naive_error = (
            float(np.abs(own - y[:held]).mean()) for own in (self.forest.predict(x[:held]), y[held:].mean())
        )

    def __call__(self, states: Ints) -> Floats:
        parts = [self.forest.predict(features(self.instance, states[part])) for part in chunks(len(states), 2000)]
        return np.asarray(
            np.concatenate(parts) * states.any(axis=1)
            + self.instance.outsourcing_cost * self.instance.extra_vehicles(states)
        )
