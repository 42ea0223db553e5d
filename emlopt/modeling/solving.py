"""`emlopt.solve`: from the model's state now to a checked solution."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Objective

from emlopt import tuning
from emlopt.encode.bilinear import oriented
from emlopt.encode.graph_writer import ReluEncoding
from emlopt.graph.batch import Batch
from emlopt.methods.blas import blas_threads
from emlopt.methods.budget import Budget
from emlopt.methods.driver import method_named, optimise, solve_subproblem
from emlopt.methods.jit_cache.loops import never_compiling
from emlopt.methods.method import Method, Role
from emlopt.methods.state import Options, SolveState
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.loading import current_values, load_if_true
from emlopt.modeling.precision.rounds import needs_referee, prove_despite_rounding
from emlopt.modeling.preparation import compile_model, presolve_bounds
from emlopt.modeling.reader.host import active_predictors, own_components
from emlopt.modeling.requirements import (
    require_bounded_factors,
    require_capabilities,
    require_known_encoding,
)
from emlopt.presolve.outputs import presolve_outputs
from emlopt.presolve.problem import Problem
from emlopt.result import Result
from emlopt.solvers import clock
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.errors import InputError, SolverError
from emlopt.solvers.options import require_count, require_seed, require_time_limit
from emlopt.solvers.program.program import Program
from emlopt.solvers.progress import Progress


@never_compiling()
def solve(
    model: Any,
    solver: str = "highs",
    time_limit: float | None = None,
    gap: float = 1e-4,
    *,
    method: str = "auto",
    relu: ReluEncoding = "bigm",
    threads: int | None = None,
    log: bool = False,
    seed: int = 0,
) -> Result:
    """Solve a Pyomo model with its Predictors, check the solution against the trained models, and load it.

    Args:
        model: A concrete model with linear and quadratic constraints and at most one active objective.
        solver: "highs", "gurobi" or "scip".
        time_limit: Seconds for the whole call. The limit and Ctrl-C both keep the best solution so far.
        gap: The relative distance between objective and bound at which a solution counts as optimal.
        method: "auto" shares the time among the methods that fit. "milp" gives the back-end the plain encoding and
            nothing else. The name of any other method, such as "box search", runs that one alone.
        relu: "bigm", or "sos1" on Gurobi and SCIP, which needs no bounds on the inputs.
        threads: For all methods together; by default one a core, and at most 8. With 1, the same `seed` takes the same
            path in every run, unless the time limit ends it.
        log: Print the back-end's log to stderr, in place of the progress line.
        seed: For all random choices, those of the back-end included.
    """
    started = time.perf_counter()
    _require_valid_options(time_limit, gap, threads)
    require_known_encoding(relu)
    require_seed(seed)
    chosen = method_named(method)
    backend = get_backend(solver)
    predictors = active_predictors(model)
    end = started + (math.inf if time_limit is None else float(time_limit))
    try:
        with PauseGC() if end - started <= tuning.SHORT_LIMIT_SECONDS else nullcontext():
            with clock.until(end + tuning.READING_GRACE_SECONDS):
                problem = compile_model(model, predictors)
            require_capabilities(problem.program, backend, relu)

            sign = -1.0 if problem.host.maximise else 1.0
            progress, read = Progress(sign, started), time.perf_counter()
            deadline = end - tuning.CHECKING_SHARE * (read - started)
            options = Options(backend, relu, gap, log, progress.update, solve_subproblem)
            budget = Budget.for_solve(deadline, threads, seed)
            with progress.shown(not log), clock.until(deadline + tuning.READING_GRACE_SECONDS), blas_threads(threads):
                state = _solve_compiled(problem, chosen, options, budget)
    except (clock.OutOfTimeError, KeyboardInterrupt) as cause:
        return _unread(model, backend.name, started, isinstance(cause, KeyboardInterrupt))

    max_error, outside, proven = None, [], time.perf_counter()
    solution = None if state.unbounded else state.best
    if solution is not None:
        checked = load_if_true(model, problem, solution, sign * state.objective)
        max_error, state.objective = checked.prediction_error, sign * checked.objective
        outside = [
            name for predictor in predictors for name in predictor.rows_outside_data(end + tuning.REPAIR_GRACE_SECONDS)
        ]
    bound = float(-math.inf if state.unbounded else min(state.bound, state.objective))
    checking = state.times.pop("checking", 0.0) + time.perf_counter() - proven
    return Result(
        status=state.status,
        objective=None if solution is None else sign * state.objective + 0.0,
        bound=sign * bound + 0.0,
        gap=float(state.gap),
        max_error=max_error,
        seconds=time.perf_counter() - started,
        solver=backend.name,
        method=" + ".join(state.methods) or "bounds",
        times={"reading": read - started, **state.times, "checking": checking},
        nodes=state.nodes,
        interrupted=state.interrupted,
        outside_data=tuple(outside),
        history=progress.history(state.objective, bound),
    )


def _unread(model: Any, solver: str, started: float, interrupted: bool) -> Result:
    """The result of a solve that ended before any method began."""
    sign = 1.0 if all(objective.is_minimizing() for objective in own_components(model, Objective)) else -1.0
    seconds, history = time.perf_counter() - started, Progress(sign, started).history(math.inf, -math.inf)
    return Result(
        status=Status.no_solution,
        objective=None,
        bound=-sign * math.inf,
        gap=math.inf,
        max_error=None,
        seconds=seconds,
        solver=solver,
        method="bounds",
        times={"reading": seconds},
        nodes=0,
        interrupted=interrupted,
        outside_data=(),
        history=history,
    )


def _solve_compiled(problem: CompiledModel, method: Method | None, options: Options, budget: Budget) -> SolveState:
    search = partial(_search, problem, method, options, budget)
    if needs_referee(problem):
        return prove_despite_rounding(problem, search, budget)
    state = search(problem.program, problem.batches, lambda _: None)
    if state.best is not None:
        # The search may have dropped an output, or put a curve's argument in its place.
        for batch in problem.batches:
            state.best[batch.outputs] = batch.values(state.best[batch.inputs])
    return state


def _search(
    problem: CompiledModel,
    method: Method | None,
    options: Options,
    budget: Budget,
    program: Program,
    batches: list[Batch],
    attach: Callable[[SolveState], None],
) -> SolveState:
    """Solve the problem's program and batches, or a relaxation of them with further columns."""
    started = time.perf_counter()
    original, batches = presolve_outputs(program, batches)
    if (original.lower > original.upper).any() or (original.row_lower > original.row_upper).any():
        return SolveState(Problem(original, original, batches), options, budget, bound=math.inf)
    presolved = presolve_bounds(problem, original, batches, options.relu, budget.seconds_left)
    decisions = np.concatenate([np.empty(0), *(batch.inputs.ravel() for batch in batches)])
    presolved = oriented(presolved, np.isin(np.arange(presolved.size), decisions))
    require_bounded_factors(problem, presolved, options.backend)
    is_plain = method is not None and method.role is Role.FALLBACK
    plain = Problem(original, presolved, batches)
    state = SolveState(plain if is_plain else plain.joined(), options, budget)
    state.times["bounds"] = time.perf_counter() - started
    attach(state)
    try:
        if not is_plain and (start := current_values(problem)) is not None:
            with state.timing("last solution"):
                state.submit(np.pad(start, (0, original.size - len(start))))
        with budget.applied():
            optimise(state, method)
        if state.best is None and not state.finished and (method is None or is_plain):
            raise SolverError(
                f"{options.backend.name} found no point that is true of the trained models within its tolerances. "
                "Tighten the bounds of the inputs, or rescale variables whose ranges are very large."
            )
    except (KeyboardInterrupt, clock.OutOfTimeError) as cause:
        state.interrupted = isinstance(cause, KeyboardInterrupt)
    return state


def _require_valid_options(time_limit: object, gap: object, threads: object) -> None:
    require_time_limit(time_limit)
    if not (isinstance(gap, Real) and 0 <= float(gap) < math.inf):
        raise InputError(f"gap is {gap!r}. Give a share of at least 0, such as 1e-4.")
    if threads is not None:
        require_count("threads", threads)
