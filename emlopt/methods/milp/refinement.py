"""Adaptive refinement of a piecewise relaxation: solve the MILP, refine where its solution is violated, and repeat.

Each MILP is a relaxation, so its bound is valid for the trained models. Its solution is repaired into a feasible one.
While the two are apart, the pieces that hold the solution are split. The first rounds solve only the LP relaxation.
If there is nothing to split, as with an exact encoding, any gap that is left is numerical, and the MILP is solved
again with stricter tolerances.

Burlacu, Geißler and Schewe (2020), "Solving mixed-integer nonlinear programmes using adaptively refined mixed-integer
linear programmes".
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlopt import tuning
from emlopt.encode.relaxation import Relaxation, relax
from emlopt.methods.state import SolveState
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
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.program import Program


def refine_until_proven(
    program: Program,
    relaxations: Sequence[Relaxation],
    backend: Backend,
    state: SolveState,
    threads: int,
    trust_start: bool = False,
) -> bool:
    """Work on `state` until its gap closes or time runs out, or say that the back-end's precision allows no more."""
    exact = all(relaxation.exact for relaxation in relaxations)
    cuts = CoverCuts(state.repairer)
    if not exact and not len(program.products):
        _refine_fractionally(program, relaxations, state)
        trust_start = trust_start or state.gap < tuning.REFINEMENT_NEARLY_OPTIMAL_GAP
    gap = state.options.gap * (tuning.GAP_SHARE if exact else tuning.REFINEMENT_INEXACT_GAP_SHARE)
    settings = Settings(gap=gap, trust_start=trust_start, threads=threads, seed=state.budget.seed)
    while not state.finished:
        milp, start = _build(program, relaxations, cuts, state)
        outcome = _solve(milp, start, backend, state, settings, exact)
        submitted = _submit(outcome, relaxations, state)
        if state.finished:
            break
        if outcome.status is Status.unbounded and (exact or _has_ray(milp, state)):
            _settle_unbounded(program, relaxations, backend, state, threads)
            break
        if _cut_off(outcome, relaxations, cuts):
            continue
        if submitted is not None and submitted.tighten_threshold_bounds():
            # Among threshold bounds that are this close to the values beside them, presolve cuts off solutions.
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


class _Submitted(NamedTuple):
    """A MILP's solution, moved as far as possible inside the threshold bounds of the cells that it chose."""

    x: Floats
    threshold_bounds: list[ThresholdBounds]

    def tighten_threshold_bounds(self) -> bool:
        """Tighten those that `x` could not meet. False if nothing changed."""
        tightened = [bounds.retreat_from(self.x) for bounds in self.threshold_bounds]
        return any(tightened)


def _build(
    program: Program, relaxations: Sequence[Relaxation], cuts: CoverCuts, state: SolveState
) -> tuple[Program, Floats]:
    """The MILP, and the incumbent in its columns."""
    started = time.perf_counter()
    builder = relax(program, relaxations, state.best)
    cuts.write(builder)
    milp = builder.build()
    # Scaling it and passing it to the back-end will take about half as long again.
    checkpoint((time.perf_counter() - started) / 2)
    return milp, builder.start


def _submit(outcome: Outcome, relaxations: Sequence[Relaxation], state: SolveState) -> _Submitted | None:
    """Hand the solution and the bound to the state, and only then pass on an interrupt."""
    state.nodes += outcome.nodes
    submitted = None
    if outcome.x is not None:
        threshold_bounds = [bounds for relaxation in relaxations for bounds in relaxation.threshold_bounds(outcome.x)]
        submitted = _Submitted(enter(state.repairer, outcome.x, threshold_bounds), threshold_bounds)
        state.submit(submitted.x)
    _update_bound_if_plausible(state, outcome.bound)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return submitted


def _cut_off(outcome: Outcome, relaxations: Sequence[Relaxation], cuts: CoverCuts) -> bool:
    """Tighten the MILP by a knapsack cover cut, or else by refinement. False if neither applies."""
    if outcome.x is not None and cuts.separate(outcome.x):
        return True
    is_refinable = outcome.x is not None or outcome.status is Status.unbounded
    return is_refinable and _refine_all(relaxations, outcome.x)


def _refine_all(relaxations: Sequence[Relaxation], x: Floats | None, fractional: bool = False) -> bool:
    refined = [relaxation.refine(x, fractional) for relaxation in relaxations]
    return any(refined)


def _refine_fractionally(program: Program, relaxations: Sequence[Relaxation], state: SolveState) -> None:
    """Refine by LP while the bound gains. That costs far less than a MILP, and often proves as much."""
    bounds = [-math.inf] * tuning.REFINEMENT_LP_PATIENCE
    while not state.finished:
        milp = relax(program, relaxations).build()
        scaled = scale(milp, _tight_columns(milp, state), for_bound=True)
        solution = WarmLp(scaled.program).solve(state.budget.seconds_left)
        if solution.status is not Status.optimal:
            return
        x = scaled.restore(solution.x)
        state.submit(x)
        bounds.append(solution.objective * scaled.cost_unit)
        _update_bound_if_plausible(state, bounds[-1])
        gain = bounds[-1] - bounds[-1 - tuning.REFINEMENT_LP_PATIENCE]
        distance = state.objective - bounds[-1] if state.best is not None else 0.0
        least_gain = tuning.REFINEMENT_LP_LEAST_ALLOWANCE_SHARE * state.allowance(bounds[-1])
        if gain <= max(least_gain, tuning.REFINEMENT_LP_LEAST_DISTANCE_SHARE * distance):
            return
        if state.finished or not _refine_all(relaxations, x, fractional=True):
            return


def _update_bound_if_plausible(state: SolveState, bound: float) -> None:
    # A bound above a known solution can only come from numerical trouble.
    if state.best is None or bound <= state.objective + state.allowance(state.objective) + state.resolution:
        state.update_dual_bound(bound)


def _tight_columns(milp: Program, state: SolveState) -> Bools:
    linked = state.repairer.linked
    return np.pad(linked, (0, milp.size - len(linked)), constant_values=True)


def _solve(
    milp: Program, start: Floats, backend: Backend, state: SolveState, settings: Settings, exact: bool
) -> Outcome:
    started_from, reported_bound = state.objective, -math.inf

    def note_progress(best: float, bound: float) -> None:
        nonlocal reported_bound
        reported_bound = bound
        # The best point of a relaxation is no solution.
        state.report(best if exact else math.inf, bound)

    def proves_newer_solution() -> bool:
        """The back-end does not know of a solution that another method has found since it started."""
        objective = state.objective
        return objective < started_from and objective - reported_bound <= tuning.GAP_SHARE * state.allowance(objective)

    settings = replace(
        settings,
        seconds=state.budget.seconds_left,
        gap=settings.gap / tuning.REFINEMENT_STRICT_GAP_DIVISOR if settings.strict else settings.gap,
        absolute_gap=state.absolute_gap / 2,
        start=None if state.best is None else start,
        trust_start=settings.trust_start and state.best is not None,
        log=state.options.log,
        should_stop=lambda: state.finished or proves_newer_solution(),
        on_progress=note_progress,
    )

    def solve(settings: Settings) -> Outcome:
        nonlocal reported_bound
        reported_bound = -math.inf
        return solve_despite_penalties(backend, milp, _tight_columns(milp, state), settings)

    doubts_optimum = backend.name == "highs" and bool(milp.integer.any())
    return with_second_opinion(solve, settings, milp.objective, doubts_optimum)


def _has_ray(milp: Program, state: SolveState) -> bool:
    """Whether the objective falls without end while the nonlinear part stands still."""
    nonlinear = np.concatenate([link.nonlinear_inputs.ravel() for link in state.repairer.links])
    steps = directions(milp)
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
