"""One run of HiGHS on a linear program, with or without integers."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from highspy import HighsModelStatus, SolutionStatus
from highspy._core.cb import HighsCallbackInput, HighsCallbackOutput, HighsCallbackType

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats
from emlopt.solvers.backends.backend import Outcome, Settings
from emlopt.solvers.backends.base import INFEASIBLE, UNBOUNDED, search_outcome, solver_seed, tolerance
from emlopt.solvers.backends.highs_model import Highs, new_highs, pass_program, require, set_options
from emlopt.solvers.backends.starts import start_attempts, tidy_start
from emlopt.solvers.backends.watch import Watch
from emlopt.solvers.errors import SolverError
from emlopt.solvers.program.magnitudes import has_faint_entries
from emlopt.solvers.program.program import Program

_BOUND_ONLY_OPTIONS = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 1,
    "mip_allow_cut_separation_at_nodes": False,
}
_STOPPED = (HighsModelStatus.kTimeLimit, HighsModelStatus.kInterrupt, HighsModelStatus.kSolutionLimit)
_LOGGING, _MIP_INTERRUPT = HighsCallbackType.kCallbackLogging, HighsCallbackType.kCallbackMipInterrupt
_SOLUTION = HighsCallbackType.kCallbackMipImprovingSolution
_LP_INTERRUPTS = (HighsCallbackType.kCallbackSimplexInterrupt, HighsCallbackType.kCallbackIpmInterrupt)


def run_highs(program: Program, settings: Settings, watch: Watch, on_solution: Callable[[Floats], None]) -> Outcome:
    with _own_scheduler(settings.threads):
        highs = _load(program, settings, watch, on_solution)
        if (start := _start(program, settings, watch)) is not None:
            known = np.flatnonzero(~np.isnan(start)).astype(np.int32)
            require(highs.setSolution(len(known), known, start[known]), "take the start")
        return _optimise(highs, program, watch)


@contextmanager
def _own_scheduler(threads: int | None) -> Iterator[None]:
    """HiGHS keeps the thread pool of its first run, and fails a run that asks for another size."""
    if threads is None:
        yield
        return
    Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        Highs.resetGlobalScheduler(True)


def _load(program: Program, settings: Settings, watch: Watch, on_solution: Callable[[Floats], None]) -> Highs:
    highs = new_highs()
    set_options(
        highs,
        mip_rel_gap=float(settings.gap),
        mip_abs_gap=float(settings.absolute_gap),
        mip_feasibility_tolerance=tolerance(settings),
        primal_feasibility_tolerance=tolerance(settings),
        presolve="choose" if settings.presolve else "off",
        threads=int(settings.threads or 0),
        random_seed=solver_seed(settings),
        mip_heuristic_run_feasibility_jump=bool(program.integer.sum() >= tuning.HIGHS_FEWEST_INTEGERS_TO_JUMP),
    )
    # Told to keep smaller numbers, presolve also keeps its own rounding errors, and cuts off solutions by them.
    if not has_faint_entries(program.matrix.data):
        set_options(highs, small_matrix_value=tolerances.DEFAULT_SMALL_COEFFICIENT)
    if settings.trust_start:
        set_options(highs, **_BOUND_ONLY_OPTIONS)
    _attach(highs, watch, on_solution, log=settings.log)
    pass_program(highs, program)
    return highs


def _attach(highs: Highs, watch: Watch, on_solution: Callable[[Floats], None], *, log: bool) -> None:
    def callback(
        kind: HighsCallbackType, message: str, out: HighsCallbackOutput, reply: HighsCallbackInput, _: object
    ) -> None:
        if kind == _LOGGING:
            sys.stderr.write(message)
            return
        if kind == _SOLUTION:
            on_solution(np.array(out.mip_solution))
            return
        if kind == _MIP_INTERRUPT:
            watch.report(lambda: (out.mip_primal_bound, out.mip_dual_bound))
        watch.pace()
        reply.user_interrupt = watch.must_stop

    require(highs.setCallback(callback, None), "take a callback")
    for kind in (_MIP_INTERRUPT, _SOLUTION, *_LP_INTERRUPTS, *([_LOGGING] if log else [])):
        require(highs.startCallback(kind), "start a callback")
    set_options(highs, log_to_console=False, output_flag=log)


def _start(program: Program, settings: Settings, watch: Watch) -> Floats | None:
    """A start with every integer column, from which HiGHS finds the rest with one LP.

    Given fewer, HiGHS ignores the continuous values, and reports its sub-problem's bound as progress.
    """
    for start in start_attempts(program, settings.start):
        unknown = np.isnan(start)
        if not (unknown & program.integer).any():
            return start
        lower, upper = np.where(unknown, [program.lower, program.upper], start)
        fixed = replace(program, lower=lower, upper=upper)
        highs = _load(fixed, replace(settings, trust_start=False), watch, lambda _: None)
        set_options(highs, mip_max_nodes=tuning.NODES_TO_COMPLETE_START)
        with watch.without_reports():
            if (x := _optimise(highs, fixed, watch).x) is not None:
                return tidy_start(program, x)
    return None


def _optimise(highs: Highs, program: Program, watch: Watch) -> Outcome:
    set_options(highs, time_limit=watch.seconds_left)
    run_status = highs.run()
    status = highs.getModelStatus()
    watch.nodes += max(highs.getInfo().mip_node_count, 0)
    if status == HighsModelStatus.kInfeasible:
        return INFEASIBLE
    if status in (HighsModelStatus.kUnbounded, HighsModelStatus.kUnboundedOrInfeasible):
        return UNBOUNDED
    proven = status == HighsModelStatus.kOptimal
    if not proven and status not in _STOPPED:
        raise SolverError(
            f'HiGHS ended with "{highs.modelStatusToString(status)}". '
            "Check the model's scaling, or try another solver."
        )
    require(run_status, "solve the model")
    info = highs.getInfo()
    found = proven or info.primal_solution_status == int(SolutionStatus.kSolutionStatusFeasible)
    x = np.array(highs.getSolution().col_value) if found else None
    if program.integer.any():
        return search_outcome(x, info.mip_dual_bound, proven=proven)
    return search_outcome(x, info.objective_function_value if proven else -math.inf, proven=proven)
