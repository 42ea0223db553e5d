"""Which methods run on a problem, and in what order."""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol, TypeAlias

import numpy as np

from emlopt.bounds.fbbt import tighten_bounds
from emlopt.encode.relu import ReluEncoding
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import is_collapsible, is_decomposable
from emlopt.methods.decomposition.method import Decomposition
from emlopt.methods.heuristics.annealing import anneal_assignment
from emlopt.methods.heuristics.gradient_descent import descend
from emlopt.methods.heuristics.neighbourhoods import Neighbourhoods
from emlopt.methods.jit_cache import warm_up
from emlopt.methods.milp.method import enclose
from emlopt.methods.spatial.search import SpatialSearch
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.state import SolveState
from emlopt.methods.trees.gather import gather
from emlopt.methods.trees.search import TreeSearch
from emlopt.presolve.joining import join_rows
from emlopt.presolve.outputs import without_outer_curve
from emlopt.solvers.arrays import Ints
from emlopt.solvers.backends.backend import Backend
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.clock import OutOfTimeError
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program

Method: TypeAlias = Literal["auto", "milp"]

MOST_UNITS = 8000
# A search has the cores to itself for this long, and then for as long as each doubling of time cuts the gap this much.
FIRST_SECONDS, PROMISING = 1.0, 0.8
# In a long chain the bound stands still for a while, and a MILP would do no better.
DEEP_SECONDS = 60.0
# Beside the MILP, neighbourhoods get this share of the other core.
NEIGHBOURHOOD_SHARE = 0.25


@dataclass(frozen=True)
class Route:
    backend: Backend
    relu: ReluEncoding
    method: Method
    # False within a neighbourhood, which gets one method and no more.
    thorough: bool = True


class Search(Protocol):
    name: str

    def run(self, deadline: float, threads: int | None = None) -> bool:
        """Work on the proof until `deadline`, and say whether there is more to do."""


def optimise(batches: list[Batch], route: Route, state: SolveState) -> None:
    """Work on `state` until it is finished, or until no method can add to it."""
    presolved = state.repairer.presolved
    state.update_dual_bound(presolved.least_on_bounds())
    if route.method == "milp":
        return _milp(batches, [], route, state)
    batches = join_rows(batches, presolved.size)
    nonlinear = nonlinear_batches(batches)
    covered = [batch for batch in nonlinear if is_collapsible(batch, presolved)]
    milp = partial(_milp, batches, covered, route, state)
    if len(covered) == len(nonlinear):
        return milp()
    if route.thorough:
        _optimise_under_curve(batches, route, state)
    choices = anneal_assignment(batches, state) if route.thorough and not state.finished else None
    if state.finished:
        return None
    with state.timing("encoding"):
        start = _search_for(batches, covered, route, state)
        search = start() if start and warm_up.is_ready() else None
    if (
        route.thorough
        and (choices is None or presolved.size <= MOST_UNITS)
        and (search is None or search.name == "neuron search")
    ):
        with state.timing("first solutions"):
            descend(presolved, batches, state)
    patience = DEEP_SECONDS if isinstance(search, SpatialSearch) and search.deep else FIRST_SECONDS
    if search and not _search_while_promising(search, state, patience if route.thorough else math.inf):
        start = search = None
    if state.finished:
        return None
    if not route.thorough:
        return milp()
    with state.beside(partial(_support, batches, route, state, search, start, choices)) as support:
        try:
            milp()
        except OutOfTimeError:
            # The encoding cannot be finished in time, but the other methods can use what is left.
            wait(support)
    return None


def _milp(batches: list[Batch], covered: list[Batch], route: Route, state: SolveState) -> None:
    """HiGHS finishes what another back-end cannot, as SCIP cannot where its relative tolerance is too wide."""
    is_doubtful = enclose(batches, covered, route.backend, route.relu, state)
    if is_doubtful and route.backend.name != "highs" and _suits_highs(state.repairer.presolved, route):
        enclose(batches, covered, get_backend("highs"), route.relu, state)


def _suits_highs(program: Program, route: Route) -> bool:
    bounded = np.isfinite(program.upper - program.lower)[program.products[:, 1:]].all()
    return bool(route.relu == "bigm" and bounded and not program.ordered_sets)


def _optimise_under_curve(batches: list[Batch], route: Route, state: SolveState) -> None:
    """If the cost is an increasing curve of something, such as a probability of its log-odds, minimise that instead."""
    inner = without_outer_curve(state.repairer.original, batches)
    if inner is None:
        return
    limits, repairer = state.limits, state.repairer
    # An output's column may now hold a curve's argument, so only the inputs keep their narrowed bounds.
    output = np.isin(np.arange(inner.program.size), output_columns(batches))
    lower, upper = (
        np.where(output, getattr(inner.program, s), getattr(repairer.presolved, s)) for s in ("lower", "upper")
    )
    presolved = tighten_bounds(replace(inner.program, lower=lower, upper=upper), inner.batches, limits.seconds_left)
    report = limits.on_progress and (lambda best, bound: state.report(inner.cost(best), inner.cost(bound)))
    limits = replace(limits, gap=limits.gap / 20, on_progress=report)
    part = SolveState(
        Repairer(inner.program, presolved, inner.batches), limits, methods=state.methods, times=state.times
    )
    try:
        optimise(inner.batches, route, part)
    finally:
        if part.best is not None:
            state.submit(part.best)
        state.update_dual_bound(inner.cost(part.bound))
        state.nodes += part.nodes


def _search_for(
    batches: list[Batch], covered: list[Batch], route: Route, state: SolveState
) -> Callable[[], Search] | None:
    original, presolved = state.repairer.original, state.repairer.presolved
    if route.relu != "bigm" or original.ordered_sets:
        return None
    if gathered := gather(original, presolved, batches):
        return partial(TreeSearch, gathered, state)
    if is_decomposable(nonlinear_batches(batches), presolved):
        return partial(Decomposition, batches, covered, state)
    small = original.size + sum(len(batch) * batch.neurons for batch in batches) <= MOST_UNITS
    wired = wire(original, presolved, batches) if small else None
    return partial(SpatialSearch, wired, state) if wired else None


def _search_while_promising(search: Search, state: SolveState, seconds: float) -> bool:
    """Says whether the search has more to do."""
    started = time.perf_counter()
    with state.running(search.name):
        more, before = search.run(started + seconds / 4), math.inf
        while more and not state.finished:
            distance = state.objective - state.bound
            if time.perf_counter() > started + seconds and not distance < PROMISING * before:
                break
            more, before = search.run(2 * time.perf_counter() - started), distance
    return more


def _support(
    batches: list[Batch],
    route: Route,
    state: SolveState,
    search: Search | None,
    start: Callable[[], Search] | None,
    choices: Ints | None,
) -> None:
    """What the other core does while the MILP runs: better solutions, and the search once it is compiled."""
    program, started = state.repairer.presolved, time.perf_counter()
    # Of the back-ends, only HiGHS can run on two threads at once.
    inner = Route(get_backend("highs"), "bigm", "auto", thorough=False)
    possible = _suits_highs(program, route)
    near = Neighbourhoods(batches, state, partial(optimise, batches, inner), choices)
    while not state.finished:
        now = time.perf_counter()
        turn = min(max(now - started, FIRST_SECONDS), 4.0)
        if start and not search and not warm_up.is_compiling():
            search, start = start() if warm_up.is_ready() else None, None
        if search:
            with state.running(search.name):
                if not search.run(now + turn * (1 - NEIGHBOURHOOD_SHARE), threads=1):
                    search = start = None
        elif not state.finished:
            time.sleep(0.02)
        if possible and state.best is not None and time.perf_counter() > started + FIRST_SECONDS / 2:
            with state.running("neighbourhoods"):
                near.run(time.perf_counter() + turn * NEIGHBOURHOOD_SHARE)
