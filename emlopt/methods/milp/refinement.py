"""Global optimisation by relaxing, solving, and tightening the relaxation where the solution exploited it."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from emlopt.encode.relaxation import Relaxation, relax
from emlopt.methods.state import GAP_SHARE, SolveState
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.backends.backend import Backend, Outcome, Settings, Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.backends.rays import directions, has_ray
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.errors import SolverError
from emlopt.solvers.numerics.cover_cuts import CoverCuts
from emlopt.solvers.numerics.penalties import solve_despite_penalties
from emlopt.solvers.numerics.scaling import scale
from emlopt.solvers.numerics.second_opinion import with_second_opinion
from emlopt.solvers.numerics.threshold_bounds import enter
from emlopt.solvers.program.program import Program

# Refinement by LP ends when this many rounds have gained little.
PATIENCE = 3
# Within this gap, the solver's heuristics are not worth their time.
NEARLY_OPTIMAL = 0.02


def refine_until_proven(
    program: Program,
    relaxations: Sequence[Relaxation],
    backend: Backend,
    state: SolveState,
    threads: int,
    trust_start: bool = False,
) -> bool:
    """Work on `state` until its gap closes or time runs out, or say that the back-end's precision allows no more."""
    # The rest of the gap is room for the distance from the relaxed solution to a true one.
    exact = all(enclosure.exact for enclosure in relaxations)
    final_gap = state.options.gap * (GAP_SHARE if exact else 0.5)
    cuts = CoverCuts(state.repairer)
    if not exact and not len(program.products):
        _refine_fractionally(program, relaxations, state)
        trust_start = trust_start or state.gap < NEARLY_OPTIMAL
    settings = Settings(gap=final_gap, trust_start=trust_start, threads=threads, seed=state.budget.seed)
    while not state.finished:
        started = time.perf_counter()
        builder = relax(program, relaxations, state.best)
        cuts.write(builder)
        relaxation = builder.build()
        checkpoint((time.perf_counter() - started) / 2)
        outcome = _solve(relaxation, builder.start, backend, state, settings, exact)
        state.nodes += outcome.nodes
        threshold_bounds = []
        if outcome.x is not None:
            threshold_bounds = [own for enclosure in relaxations for own in enclosure.threshold_bounds(outcome.x)]
            entered = enter(state.repairer, outcome.x, threshold_bounds)
            state.submit(entered)
        _raise_plausible_bound(state, outcome.bound)
        if outcome.interrupted:
            raise KeyboardInterrupt
        if state.finished:
            break
        if outcome.status is Status.unbounded and (exact or _has_ray(relaxation, state)):
            _settle_unbounded(program, relaxations, backend, state, threads)
            break
        if outcome.x is not None and cuts.separate(outcome.x):
            continue
        refinable = outcome.x is not None or outcome.status is Status.unbounded
        if refinable and [enclosure for enclosure in relaxations if enclosure.refine(outcome.x)]:
            continue
        if [own for own in threshold_bounds if own.retreat_from(entered)]:
            # Among walls that are this close to the values beside them, presolve cuts off solutions.
            settings = replace(settings, strict=True, presolve=False)
            continue
        if outcome.status is Status.unbounded:
            raise SolverError(
                "The objective keeps improving as variables in quadratic terms grow, so the model is unbounded or "
                "its optimum is too far out to find. Give those variables bounds."
            )
        if settings.strict:
            return outcome.status in (Status.optimal, Status.infeasible)
        settings = replace(settings, strict=True)
    return False


def _refine_fractionally(program: Program, relaxations: Sequence[Relaxation], state: SolveState) -> None:
    """Refine by LP while the bound gains. That costs far less than a MILP, and often proves as much."""
    bounds = [-math.inf] * PATIENCE
    while not state.finished:
        relaxation = relax(program, relaxations).build()
        scaled = scale(relaxation, _tight_columns(relaxation, state), for_bound=True)
        solution = WarmLp(scaled.program).solve(state.budget.seconds_left)
        if solution.status is not Status.optimal:
            return
        x = scaled.restore(solution.x)
        state.submit(x)
        bounds.append(solution.objective * scaled.cost_unit)
        _raise_plausible_bound(state, bounds[-1])
        gain, remaining = bounds[-1] - bounds[-1 - PATIENCE], state.objective - bounds[-1]
        if gain <= max(0.1 * state.allowance(bounds[-1]), 0.02 * remaining if state.best is not None else 0.0):
            return
        if state.finished or not [enclosure for enclosure in relaxations if enclosure.refine(x, fractional=True)]:
            return


def _raise_plausible_bound(state: SolveState, bound: float) -> None:
    # A bound above a known solution can only come from numerical trouble.
    if state.best is None or bound <= state.objective + state.allowance(state.objective) + state.resolution:
        state.update_dual_bound(bound)


def _tight_columns(relaxation: Program, state: SolveState) -> Bools:
    linked = state.repairer.linked
    return np.pad(linked, (0, relaxation.size - len(linked)), constant_values=True)


def _solve(
    relaxation: Program, start: Floats, backend: Backend, state: SolveState, settings: Settings, exact: bool
) -> Outcome:
    settings = replace(
        settings,
        seconds=state.budget.seconds_left,
        gap=settings.gap / 10 if settings.strict else settings.gap,
        absolute_gap=state.absolute_gap / 2,
        start=None if state.best is None else start,
        trust_start=settings.trust_start and state.best is not None,
        log=state.options.log,
        should_stop=lambda: state.finished,
        # The best point of a relaxation is no solution.
        on_progress=lambda best, bound: state.report(best if exact else math.inf, bound),
    )
    solve = partial(solve_despite_penalties, backend, relaxation, _tight_columns(relaxation, state))
    doubts_optimum = backend.name == "highs" and bool(relaxation.integer.any())
    return with_second_opinion(solve, settings, relaxation.objective, doubts_optimum)


def _has_ray(relaxation: Program, state: SolveState) -> bool:
    """Whether the objective falls without end while the nonlinear part stands still."""
    nonlinear = np.concatenate([link.nonlinear_inputs.ravel() for link in state.repairer.links])
    steps = directions(relaxation)
    steps.lower[nonlinear] = steps.upper[nonlinear] = 0.0
    return has_ray(steps)


def _settle_unbounded(
    program: Program, relaxations: Sequence[Relaxation], backend: Backend, state: SolveState, threads: int
) -> None:
    """With a ray, the program is unbounded if it has any true solution, and infeasible if not."""
    with state.child(state.problem.without_objective()) as feasibility:
        refine_until_proven(replace(program, cost=np.zeros(program.size)), relaxations, backend, feasibility, threads)
        state.unbounded = feasibility.best is not None
    if feasibility.status is Status.infeasible:
        state.update_dual_bound(math.inf)
