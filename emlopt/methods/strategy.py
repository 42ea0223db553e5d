"""Which methods run on a problem, and in what order."""

import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol, TypeAlias

import numpy as np

from emlopt.bounds.fbbt import narrow
from emlopt.encode.relu import ReluEncoding
from emlopt.graph.batch import Batch, nonlinear_batches
from emlopt.methods.decomposition.blocks import is_collapsible, is_decomposable
from emlopt.methods.decomposition.method import Decomposition
from emlopt.methods.heuristics.annealing import anneal_assignment
from emlopt.methods.heuristics.gradient_descent import descend
from emlopt.methods.heuristics.neighbourhoods import Neighbourhoods
from emlopt.methods.jit_cache import warm_up
from emlopt.methods.milp.method import enclose
from emlopt.methods.spatial.search import BoxSearch
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.state import Proof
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


def optimise(batches: list[Batch], route: Route, proof: Proof) -> None:
    """Work on `proof` until it is finished, or until no method can add to it."""
    narrowed = proof.repairer.narrowed
    proof.raise_bound(narrowed.least_on_bounds())
    if route.method == "milp":
        return _milp(batches, [], route, proof)
    batches = join_rows(batches, narrowed.size)
    nonlinear = nonlinear_batches(batches)
    covered = [batch for batch in nonlinear if is_collapsible(batch, narrowed)]
    milp = partial(_milp, batches, covered, route, proof)
    if len(covered) == len(nonlinear):
        return milp()
    if route.thorough:
        _optimise_under_curve(batches, route, proof)
    choices = anneal_assignment(batches, proof) if route.thorough and not proof.finished else None
    if proof.finished:
        return None
    with proof.timing("encoding"):
        start = _search_for(batches, covered, route, proof)
        search = start() if start and warm_up.is_ready() else None
    if (
        route.thorough
        and (choices is None or narrowed.size <= MOST_UNITS)
        and (search is None or search.name == "neuron search")
    ):
        with proof.timing("first solutions"):
            descend(narrowed, batches, proof)
    patience = DEEP_SECONDS if isinstance(search, BoxSearch) and search.deep else FIRST_SECONDS
    if search and not _search_while_promising(search, proof, patience if route.thorough else math.inf):
        start = search = None
    if proof.finished:
        return None
    if not route.thorough:
        return milp()
    with proof.beside(partial(_support, batches, route, proof, search, start, choices)) as support:
        try:
            milp()
        except OutOfTimeError:
            # The encoding cannot be finished in time, but the other methods can use what is left.
            wait(support)
    return None


def _milp(batches: list[Batch], covered: list[Batch], route: Route, proof: Proof) -> None:
    """HiGHS finishes what another back-end cannot, as SCIP cannot where its relative tolerance is too wide."""
    is_doubtful = enclose(batches, covered, route.backend, route.relu, proof)
    if is_doubtful and route.backend.name != "highs" and _suits_highs(proof.repairer.narrowed, route):
        enclose(batches, covered, get_backend("highs"), route.relu, proof)


def _suits_highs(program: Program, route: Route) -> bool:
    bounded = np.isfinite(program.upper - program.lower)[program.products[:, 1:]].all()
    return bool(route.relu == "bigm" and bounded and not program.ordered_sets)


def _optimise_under_curve(batches: list[Batch], route: Route, proof: Proof) -> None:
    """If the cost is an increasing curve of something, such as a probability of its log-odds, minimise that instead."""
    inner = without_outer_curve(proof.repairer.stated, batches)
    if inner is None:
        return
    limits, repairer = proof.limits, proof.repairer
    # An output's column may now hold a curve's argument, so only the inputs keep their narrowed bounds.
    output = np.isin(np.arange(inner.program.size), output_columns(batches))
    lower, upper = (
        np.where(output, getattr(inner.program, s), getattr(repairer.narrowed, s)) for s in ("lower", "upper")
    )
    narrowed = narrow(replace(inner.program, lower=lower, upper=upper), inner.batches, limits.seconds_left)
    report = limits.on_progress and (lambda best, bound: proof.report(inner.cost(best), inner.cost(bound)))
    limits = replace(limits, gap=limits.gap / 20, on_progress=report)
    part = Proof(Repairer(inner.program, narrowed, inner.batches), limits, methods=proof.methods, times=proof.times)
    try:
        optimise(inner.batches, route, part)
    finally:
        if part.best is not None:
            proof.offer(part.best)
        proof.raise_bound(inner.cost(part.bound))
        proof.nodes += part.nodes


def _search_for(batches: list[Batch], covered: list[Batch], route: Route, proof: Proof) -> Callable[[], Search] | None:
    stated, narrowed = proof.repairer.stated, proof.repairer.narrowed
    if route.relu != "bigm" or stated.ordered_sets:
        return None
    if gathered := gather(stated, narrowed, batches):
        return partial(TreeSearch, gathered, proof)
    if is_decomposable(nonlinear_batches(batches), narrowed):
        return partial(Decomposition, batches, covered, proof)
    small = stated.size + sum(len(batch) * batch.neurons for batch in batches) <= MOST_UNITS
    wired = wire(stated, narrowed, batches) if small else None
    return partial(BoxSearch, wired, proof) if wired else None


def _search_while_promising(search: Search, proof: Proof, seconds: float) -> bool:
    """Says whether the search has more to do."""
    started = time.perf_counter()
    with proof.running(search.name):
        more, before = search.run(started + seconds / 4), math.inf
        while more and not proof.finished:
            distance = proof.objective - proof.bound
            if time.perf_counter() > started + seconds and not distance < PROMISING * before:
                break
            more, before = search.run(2 * time.perf_counter() - started), distance
    return more


def _support(
    batches: list[Batch],
    route: Route,
    proof: Proof,
    search: Search | None,
    start: Callable[[], Search] | None,
    choices: Ints | None,
) -> None:
    """What the other core does while the MILP runs: better solutions, and the search once it is compiled."""
    program, started = proof.repairer.narrowed, time.perf_counter()
    # Of the back-ends, only HiGHS can run on two threads at once.
    inner = Route(get_backend("highs"), "bigm", "auto", thorough=False)
    possible = _suits_highs(program, route)
    near = Neighbourhoods(batches, proof, partial(optimise, batches, inner), choices)
    while not proof.finished:
        now = time.perf_counter()
        turn = min(max(now - started, FIRST_SECONDS), 4.0)
        if start and not search and not warm_up.is_compiling():
            search, start = start() if warm_up.is_ready() else None, None
        if search:
            with proof.running(search.name):
                if not search.run(now + turn * (1 - NEIGHBOURHOOD_SHARE), threads=1):
                    search = start = None
        elif not proof.finished:
            time.sleep(0.02)
        if possible and proof.best is not None and time.perf_counter() > started + FIRST_SECONDS / 2:
            with proof.running("neighbourhoods"):
                near.run(time.perf_counter() + turn * NEIGHBOURHOOD_SHARE)
