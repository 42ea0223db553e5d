"""The true cost of a final state: the fewest vehicles, and then the shortest routes that PyVRP finds for them."""

import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import emlopt
from emlopt.models.cargo.instance import Instance
from emlopt.solvers.arrays import Floats, Ints, chunks
from emlopt.solvers.combinatorial.packing import pack
from emlopt.solvers.options import require_extra
from emlopt.solvers.progress import show_count

# A pick-up is a location, counted from 1, and its units.
Route = list[tuple[int, int]]

# PyVRP takes whole distances, of which the longest is this.
RESOLUTION = 1_000_000
ITERATIONS, ITERATIONS_A_STOP, STATES_A_TASK = 70, 5, 50


@dataclass(frozen=True)
class Tour:
    """For each vehicle its `(location, units)` pick-ups; their length; and that plus the outsourcing."""

    routes: list[Route]
    distance: float
    cost: float


def require_pyvrp() -> None:
    require_extra("Routing", "pyvrp", "cargo")


def route(instance: Instance, state: Ints, effort: float = 1.0) -> Tour:
    """`effort` scales PyVRP's iterations. It starts from an exact packing, so there is always a feasible answer."""
    piece = instance.max_pickup
    stops = [
        (j, size)
        for j, units in enumerate(state.tolist(), 1)
        for size in [piece] * (units // piece) + [units % piece]
        if size
    ]
    bins = pack(np.array([size for _, size in stops], dtype=np.int64), instance.capacity)
    visits = [np.flatnonzero(bins == vehicle).tolist() for vehicle in np.unique(bins)]
    if len(stops) > 2:
        visits = _improved(
            instance, stops, visits, max(round(effort * (ITERATIONS + ITERATIONS_A_STOP * len(stops))), 1)
        )
    routes = [[stops[stop] for stop in own] for own in visits]
    overloaded = any(sum(units for _, units in own) > instance.capacity for own in routes)
    if overloaded or Counter(stop for own in routes for stop in own) != Counter(stops) or len(routes) != len(set(bins)):
        raise emlopt.SolverError(f"PyVRP's routes for the units {state.tolist()} are infeasible. Report this.")
    distance = float(sum(instance.distances[leg] for own in routes for leg in pairwise([0, *(j for j, _ in own), 0])))
    return Tour(routes, distance, distance + instance.outsourcing_cost * max(len(routes) - instance.vehicles, 0))


def _improved(instance: Instance, stops: Route, visits: list[list[int]], iterations: int) -> list[list[int]]:
    import pyvrp
    from pyvrp.stop import MaxIterations

    sites = [0, *(location for location, _ in stops)]
    lengths: Any = instance.distances[np.ix_(sites, sites)]
    lengths = (lengths * RESOLUTION / (lengths.max() or 1.0)).round().astype(np.int64)
    data = pyvrp.ProblemData(
        locations=[pyvrp.Location(*instance.points[site]) for site in sites],
        clients=[pyvrp.Client(site, delivery=[units]) for site, (_, units) in enumerate(stops, 1)],
        depots=[pyvrp.Depot(0)],
        vehicle_types=[pyvrp.VehicleType(len(visits), [instance.capacity])],
        distance_matrices=[lengths],
        duration_matrices=[0 * lengths],
    )
    start = pyvrp.Solution(data, visits)
    # It starts at half this price for a unit of overload. In so short a run it must adapt often.
    penalty = pyvrp.PenaltyParams(6, 1.5, 0.6, 0.5, min_penalty=RESOLUTION / 100, max_penalty=4 * RESOLUTION)
    with warnings.catch_warnings(action="ignore"):
        options = {"collect_stats": False, "params": pyvrp.SolveParams(penalty=penalty), "initial_solution": start}
        best = pyvrp.solve(data, MaxIterations(iterations), **options).best  # type: ignore[arg-type]
    return [[step.idx for step in own if step.is_client()] for own in best.routes()] if best.is_feasible() else visits


def _route_each(instance: Instance, states: Ints, effort: float) -> list[Tour]:
    return [route(instance, state, effort) for state in states]


def route_all(instance: Instance, states: Ints, effort: float = 1.0) -> list[Tour]:
    """In parallel, and once for each distinct state."""
    require_pyvrp()
    distinct, which = np.unique(states, axis=0, return_inverse=True)
    tasks, tours = (
        [delayed(_route_each)(instance, distinct[part], effort) for part in chunks(len(distinct), STATES_A_TASK)],
        [],
    )
    for part in Parallel(-1 if effort * np.count_nonzero(distinct) > 2000 else 1, return_as="generator")(tasks):
        tours += part
        show_count(len(tours), len(distinct))
    return [tours[number] for number in which.tolist()]


def true_costs(instance: Instance, states: Ints) -> Floats:
    return np.array([tour.cost for tour in route_all(instance, states)])
