"""Booking limits: plan for the expected demand as if it were certain, and accept up to that plan."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
import pyomo.environ as pyo

import emlopt
from emlopt.models.cargo.instance import Instance, with_request
from emlopt.models.cargo.learned_cost import Labels
from emlopt.models.cargo.process import Policy
from emlopt.solvers.arrays import Bools, Ints

MOST_ROUTED_LOCATIONS, MOST_ROUTED_STOPS = 15, 25


def _plan_model(instance: Instance, least: Ints, most: Ints) -> pyo.ConcreteModel:
    m = pyo.ConcreteModel()
    m.units = pyo.Var(
        range(instance.locations),
        domain=pyo.Integers,
        bounds=dict(enumerate(zip(least.tolist(), most.tolist(), strict=True))),
    )
    m.extra, m.distance = pyo.Var(domain=pyo.NonNegativeIntegers, bounds=(0, instance.periods)), pyo.Var()
    m.allowed = pyo.Constraint(expr=sum(m.units.values()) <= instance.max_accepted)
    m.carried = pyo.Constraint(expr=sum(m.units.values()) <= instance.capacity * (instance.vehicles + m.extra))
    revenue = sum(price * m.units[j] for j, price in enumerate(instance.revenue.tolist()))
    m.profit = pyo.Objective(expr=revenue - m.distance - instance.outsourcing_cost * m.extra, sense=pyo.maximize)
    return m


def routing_model(instance: Instance, least: Ints, most: Ints) -> pyo.ConcreteModel:
    """The best `units` within these bounds, with routes as a flow of load along arcs between the pick-ups."""
    m, piece = _plan_model(instance, least, most), instance.max_pickup
    site = [-1, *np.repeat(np.arange(instance.locations), np.maximum(-(-most // piece), 1)).tolist()]
    nodes, stops = range(len(site)), range(1, len(site))
    arcs = list(permutations(nodes, 2))
    m.drive, m.aboard = pyo.Var(arcs, domain=pyo.Binary), pyo.Var(arcs, domain=pyo.NonNegativeReals)
    m.picked, m.rules = pyo.Var(stops, bounds=(0, piece)), pyo.ConstraintList()

    def leaving(flow: Any, node: int) -> Any:
        return sum(flow[node, other] for other in nodes if other != node)

    def entering(flow: Any, node: int) -> Any:
        return sum(flow[other, node] for other in nodes if other != node)

    for stop in stops:
        visited = leaving(m.drive, stop)
        for rule in (
            visited == entering(m.drive, stop),
            visited <= 1,
            m.picked[stop] >= visited,
            m.picked[stop] <= piece * visited,
        ):
            m.rules.add(rule)
        m.rules.add(leaving(m.aboard, stop) - entering(m.aboard, stop) == m.picked[stop])
        # Only a location's last pick-up may be less than full.
        if site[stop] == site[stop - 1]:
            m.rules.add(m.picked[stop - 1] >= piece * visited)
    for start, end in arcs:
        m.rules.add(m.aboard[start, end] <= (instance.capacity - (end > 0)) * (start > 0) * m.drive[start, end])
    for j in m.units:
        m.rules.add(m.units[j] == sum(m.picked[stop] for stop in stops if site[stop] == j))
    m.rules.add(leaving(m.drive, 0) <= instance.vehicles + m.extra)
    m.rules.add(m.distance == sum(float(instance.distances[site[a] + 1, site[b] + 1]) * m.drive[a, b] for a, b in arcs))
    return m


def distance_network(labels: Labels, seed: int = 0) -> Any:
    """From the units at each location, and whether it has any. Unlike quartiles, those are linear in a MILP."""
    return emlopt.fit_network(
        np.hstack([labels.states, labels.states > 0]), labels.distances, (4,), penalty=10.0, seed=seed
    )


def learned_model(instance: Instance, least: Ints, most: Ints, network: Any) -> pyo.ConcreteModel:
    """The same plan, with a `Predictor` in place of the routes."""
    m, sites = _plan_model(instance, least, most), range(instance.locations)
    m.visited = pyo.Var(sites, domain=pyo.Binary)
    m.needed = pyo.Constraint(sites, rule={j: m.units[j] <= int(most[j]) * m.visited[j] for j in sites})
    m.used = pyo.Constraint(sites, rule={j: m.visited[j] <= m.units[j] for j in sites})
    m.routing = emlopt.Predictor(network, [*m.units.values(), *m.visited.values()], m.distance)
    return m


class BookingLimits(Policy):
    """Plans `plans` times, at even intervals. It never takes a request that needs more vehicles than were planned."""

    def __init__(
        self,
        instance: Instance,
        model: Callable[[Instance, Ints, Ints], Any] = routing_model,
        plans: int = 1,
        solver: str = "highs",
        time_limit: float = 2.0,
    ) -> None:
        super().__init__(instance)
        self._model, self._options, self._interval = model, (solver, time_limit), -(-instance.periods // plans)
        self._known: dict[tuple[int, bytes], Ints] = {}
        # The period last seen, and each episode's limits and extra vehicles.
        self._period, self._limits = instance.periods, np.zeros((0, 0), dtype=np.int64)
        self._states = self._limits

    def plan(self, period: int, state: Ints) -> Ints:
        """The limit of each location, and then the number of extra vehicles."""
        if (key := (period, state.tobytes())) not in self._known:
            most = state + np.ceil(self.instance.chances[period:].sum(axis=0) - 0.25).astype(np.int64)
            m = self._model(self.instance, state, most)
            if emlopt.solve(m, *self._options, gap=1e-3).objective is None:
                raise emlopt.SolverError("No booking limits were found in time. Give more, or use 'learned-limits'.")
            self._known[key] = np.array([variable.value for variable in (*m.units.values(), m.extra)])
        return self._known[key]

    def wants(self, period: int, states: Ints, requests: Ints) -> Bools:
        stage = period // self._interval
        follows = states.shape == self._states.shape and (states >= self._states).all() and period > self._period
        if not follows or stage != self._period // self._interval:
            self._limits = np.array([self.plan(period if stage else 0, state * (stage > 0)) for state in states])
        self._period, self._states, after = period, states.copy(), with_request(states, requests)
        return np.asarray(
            (after <= self._limits[:, :-1]).all(axis=1) & (self.instance.extra_vehicles(after) <= self._limits[:, -1])
        )
