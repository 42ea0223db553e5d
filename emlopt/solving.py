"""`emlopt.solve`: from the model's state now to a checked solution."""

import math
import time
from numbers import Real
from typing import Any, get_args

import numpy as np
from pyomo.core.staleflag import StaleFlagManager

from emlopt.bounds.infer import narrow
from emlopt.check import checked_error
from emlopt.encode.neurons import ReluEncoding
from emlopt.host import Host, active_predictors
from emlopt.problem import Problem, compile_problem
from emlopt.requirements import (
    require_bounded_factors,
    require_bounded_inputs,
    require_capabilities,
    require_known_encoding,
)
from emlopt.result import Result
from emlopt.search.peel import peel
from emlopt.search.strategy import Method, Route, optimise
from emlopt.solvers.arrays import Floats
from emlopt.solvers.errors import InputError, SolverError
from emlopt.solvers.options import require_choice, require_count, require_time_limit
from emlopt.solvers.products import oriented
from emlopt.solvers.progress import Progress
from emlopt.solvers.proof import Limits, Proof
from emlopt.solvers.registry import get_backend
from emlopt.solvers.repair import Repairer


def solve(
    model: Any,
    solver: str = "highs",
    time_limit: float | None = None,
    gap: float = 1e-4,
    *,
    method: Method = "auto",
    relu: ReluEncoding = "bigm",
    threads: int | None = None,
    log: bool = False,
) -> Result:
    """Solve a Pyomo model with its Predictors, check the solution against the trained models, and load it.

    Args:
        model: A concrete model with linear and quadratic constraints and at most one active objective.
        solver: "highs", "gurobi" or "scip".
        time_limit: Seconds for the whole call. The limit and Ctrl-C both keep the best solution so far.
        gap: The relative distance between objective and bound at which a solution counts as optimal.
        method: "auto" chooses among emlopt's searches. "milp" gives the back-end the plain encoding and nothing else.
        relu: "bigm", or "sos1" on Gurobi and SCIP, which needs no bounds on the inputs.
        threads: For emlopt's searches and for the back-end; by default one a core, and for the searches at most 8.
        log: Print the back-end's log to stderr, in place of the progress line.
    """
    started = time.perf_counter()
    _require_valid_options(time_limit, gap, threads)
    require_known_encoding(relu)
    require_choice("method", method, get_args(Method))
    backend = get_backend(solver)
    predictors, host = active_predictors(model), Host()
    host.read(model)
    problem = compile_problem(host, predictors)
    require_capabilities(problem.program, backend, relu)

    sign = -1.0 if host.maximise else 1.0
    progress, read = Progress(sign, started), time.perf_counter()
    deadline = started + (math.inf if time_limit is None else float(time_limit))
    with progress.shown(not log):
        proof = _prove(problem, Route(backend, relu, method), Limits(gap, deadline, threads, log, progress.update))

    max_error, outside, proven = None, [], time.perf_counter()
    solution = None if proof.unbounded else proof.best
    if solution is not None:
        for batch in problem.batches:
            solution[batch.outputs] = batch.values(solution[batch.inputs])
        max_error = checked_error(problem, solution)
        _load(problem, solution)
        outside = [name for predictor in predictors for name in predictor.rows_outside_data()]
    bound = float(-math.inf if proof.unbounded else min(proof.bound, proof.objective))
    return Result(
        status=proof.status,
        objective=None if solution is None else sign * proof.objective + 0.0,
        bound=sign * bound + 0.0,
        gap=float(proof.gap),
        max_error=max_error,
        seconds=time.perf_counter() - started,
        solver=backend.name,
        method=" + ".join(proof.methods) or "bounds",
        times={"reading": read - started, **proof.times, "checking": time.perf_counter() - proven},
        nodes=proof.nodes,
        interrupted=proof.interrupted,
        outside_data=tuple(outside),
        history=progress.history(proof.objective, bound),
    )


def _prove(problem: Problem, route: Route, limits: Limits) -> Proof:
    started = time.perf_counter()
    stated, batches = peel(problem.program, problem.batches)
    if (stated.lower > stated.upper).any() or (stated.row_lower > stated.row_upper).any():
        return Proof(Repairer(stated, stated, batches), limits, bound=math.inf)
    narrowed = narrow(stated, batches, limits.seconds_left)
    decisions = np.concatenate([np.empty(0), *(batch.inputs.ravel() for batch in batches)])
    narrowed = oriented(narrowed, np.isin(np.arange(narrowed.size), decisions))
    require_bounded_inputs(problem, narrowed, batches, route.relu)
    require_bounded_factors(problem, narrowed, route.backend)
    proof = Proof(Repairer(stated, narrowed, batches), limits, times={"bounds": time.perf_counter() - started})
    try:
        if route.method == "auto" and (start := _current_values(problem)) is not None:
            with proof.timing("last solution"):
                proof.offer(start)
        optimise(batches, route, proof)
        if proof.best is None and not proof.finished:
            raise SolverError(
                f"{route.backend.name} found no point that is true of the trained models within its tolerances. "
                "Tighten the bounds of the inputs, or rescale variables whose ranges are very large."
            )
    except KeyboardInterrupt:
        proof.interrupted = True
    return proof


def _current_values(problem: Problem) -> Floats | None:
    """What the Vars hold, as after an earlier solve, if they all hold something."""
    x = np.zeros(problem.program.size)
    for column, variable in enumerate(problem.host.variables):
        if variable is not None:
            if variable.value is None or not math.isfinite(variable.value):
                return None
            x[column] = variable.value
    return x


def _load(problem: Problem, x: Floats) -> None:
    """As after any Pyomo solver, a Var that gets no value here is `stale`."""
    StaleFlagManager.mark_all_as_stale()
    for variable, value, integer in zip(
        problem.host.variables, x.tolist(), problem.program.integer.tolist(), strict=False
    ):
        if variable is not None:
            variable.set_value(round(value) if integer else value + 0.0, skip_validation=True)
    for origin in problem.origins:
        for predictor, _ in origin.rows:
            predictor.unencoded.set_value(0.0)
    StaleFlagManager.mark_all_as_stale(delayed=True)


def _require_valid_options(time_limit: object, gap: object, threads: object) -> None:
    require_time_limit(time_limit)
    if not (isinstance(gap, Real) and 0 <= float(gap) < math.inf):
        raise InputError(f"gap is {gap!r}. Give a share of at least 0, such as 1e-4.")
    if threads is not None:
        require_count("threads", threads)
