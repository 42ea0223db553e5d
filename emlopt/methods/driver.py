"""From the user's `method=` to the methods that run: all of the table under the scheduler, or one alone."""

import time
from dataclasses import replace

import numpy as np

from emlopt import tuning
from emlopt.bounds.fbbt import tighten_bounds
from emlopt.methods.jit_cache import compiler
from emlopt.methods.method import Fit, Method, Role
from emlopt.methods.scheduler import Scheduler, run_alone, run_in_order
from emlopt.methods.state import SolveState
from emlopt.methods.table import METHODS
from emlopt.presolve.outputs import without_outer_curve
from emlopt.presolve.problem import Problem
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.errors import UnsupportedError
from emlopt.solvers.options import require_choice
from emlopt.solvers.program.links import output_columns

AUTO = "auto"


def method_named(name: str) -> Method | None:
    """None for "auto"."""
    by_name = {method.name.lower(): method for method in METHODS}
    key = name.lower() if isinstance(name, str) and name in (method.name for method in METHODS) else name
    require_choice("method", key, [AUTO, *by_name])
    return by_name.get(key)


def optimise(state: SolveState, method: Method | None) -> None:
    """Work on the state until it is finished, or until no method can add to it."""
    state.update_dual_bound(state.problem.presolved.least_on_bounds())
    if method is not None:
        _run_as_asked(method, state)
        return
    _optimise_under_curve(state)
    if not state.finished:
        Scheduler(METHODS, state).run()


def solve_subproblem(state: SolveState) -> None:
    """For a heuristic that solves parts of the problem exactly."""
    state.update_dual_bound(state.problem.presolved.least_on_bounds())
    run_in_order(METHODS, state)


def _run_as_asked(method: Method, state: SolveState) -> None:
    refusal = (
        f'The method "{method.name}" does not apply to this problem. Use method="auto", which finds one that does.'
    )
    if method.fit(state.problem, state) is Fit.NONE:
        raise UnsupportedError(refusal)
    while not method.is_ready(state.problem, state):
        if not compiler.is_compiling() and not method.is_ready(state.problem, state):
            raise UnsupportedError(f'The method "{method.name}" is not compiled. Call emlopt.compile_now() first.')
        time.sleep(tuning.COMPILER_POLL_SECONDS)
        checkpoint()
    # The fallback alone is the plain formulation, for teaching and for cross-checks.
    starters = [] if method.role is Role.FALLBACK else [other for other in METHODS if other.role is Role.STARTER]
    if not state.finished and run_alone(method, state, starters) is None:
        raise UnsupportedError(refusal)


def _optimise_under_curve(state: SolveState) -> None:
    """If the cost is an increasing curve of something, such as a probability of its log-odds, minimise that instead."""
    problem = state.problem
    inner = without_outer_curve(problem.original, problem.batches)
    if inner is None:
        return
    # An output's column may now hold a curve's argument, so only the inputs keep their presolved bounds.
    is_output = np.isin(np.arange(inner.program.size), output_columns(problem.batches))
    lower = np.where(is_output, inner.program.lower, problem.presolved.lower)
    upper = np.where(is_output, inner.program.upper, problem.presolved.upper)
    presolved = tighten_bounds(
        replace(inner.program, lower=lower, upper=upper), inner.batches, state.budget.seconds_left
    )
    options = replace(
        state.options,
        gap=tuning.INNER_GAP_SHARE * state.options.gap,
        on_progress=lambda best, bound: state.report(inner.cost(best), inner.cost(bound)),
    )
    with state.child(Problem(inner.program, presolved, inner.batches), options=options) as part:
        part.methods, part.times = state.methods, state.times
        try:
            optimise(part, None)
        finally:
            state.update_dual_bound(inner.cost(part.bound))
