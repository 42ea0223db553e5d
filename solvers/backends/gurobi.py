"""The Gurobi back-end: linear programs with integers, products and ordered sets."""

import math
import sys
import threading

import gurobipy as gp
import numpy as np
from gurobipy import GRB

from emlopt.solvers.backends.backend import Outcome, Settings
from emlopt.solvers.backends.base import (
    INFEASIBLE,
    UNBOUNDED,
    BaseBackend,
    product_sides,
    search_outcome,
    solver_seed,
    tolerance,
)
from emlopt.solvers.backends.starts import start_attempts
from emlopt.solvers.backends.watch import Watch, reclaim_interrupts
from emlopt.solvers.errors import SolverError, UnsupportedError
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.propagate import propagated
from emlopt.solvers.program.sparse import canonical

_STOPPED = (
    *(GRB.TIME_LIMIT, GRB.INTERRUPTED, GRB.SUBOPTIMAL),
    # A `gurobi.env` file in the working folder can set these limits.
    *(GRB.ITERATION_LIMIT, GRB.NODE_LIMIT, GRB.SOLUTION_LIMIT, GRB.USER_OBJ_LIMIT, GRB.WORK_LIMIT, GRB.MEM_LIMIT),
)
_SENSES = {(True, True): GRB.EQUAL, (True, False): GRB.GREATER_EQUAL, (False, True): GRB.LESS_EQUAL}


class _PerThread(threading.local):
    """Starting an environment checks the licence, so it is kept. Threads must not share one."""

    environment: gp.Env | None = None


_per_thread = _PerThread()


class GurobiBackend(BaseBackend):
    name = "gurobi"
    takes_products = True
    takes_ordered_sets = True
    is_parallel = True

    def _run(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        try:
            with _linear_model(program) as model:
                _add_nonlinear_parts(model, program)
                _add_starts(model, program, settings)
                _configure(model, program, settings)
                _optimise(model, watch, log=settings.log)
                return _outcome(model)
        except gp.GurobiError as error:
            if error.errno == GRB.Error.SIZE_LIMIT_EXCEEDED:
                raise _too_large(program) from error
            raise SolverError(
                f'Gurobi failed with error {error.errno}: {error}. Remove the cause, or use solver="highs".'
            ) from error


def _too_large(program: Program) -> UnsupportedError:
    constraints = len(program.row_lower) + len(program.ordered_sets)
    return UnsupportedError(
        f"The model has {program.size:,} variables, {constraints:,} constraints and "
        f"{len(program.products):,} quadratic terms, which is too large for Gurobi's size-limited licence. "
        "That allows 2,000 variables and 2,000 constraints (each SOS counts, and a two-sided row counts "
        'twice), or 200 variables with any quadratic term. Use solver="highs", or a full Gurobi licence.'
    )


def _linear_model(program: Program) -> gp.Model:
    if _per_thread.environment is None:
        _per_thread.environment = gp.Env(params={"OutputFlag": 0})
    # A Gurobi row has one side, so a two-sided row is passed twice.
    equal = program.row_lower == program.row_upper
    floored = np.flatnonzero(np.isfinite(program.row_lower) & ~equal)
    capped = np.flatnonzero(np.isfinite(program.row_upper))
    matrix = canonical(program.matrix)[np.concatenate([floored, capped])].tocsc()
    senses = [np.full(len(floored), GRB.GREATER_EQUAL), np.where(equal[capped], GRB.EQUAL, GRB.LESS_EQUAL)]
    return gp.loadModel(
        env=_per_thread.environment,
        numvars=program.size,
        numconstrs=matrix.shape[0],
        objcon=program.offset,
        obj=program.cost,
        lb=program.lower,
        ub=program.upper,
        vtype=np.where(program.integer, GRB.INTEGER, GRB.CONTINUOUS),
        constr_csc=(matrix.data, matrix.indices, matrix.indptr),
        sense=np.concatenate(senses),
        rhs=np.concatenate([program.row_lower[floored], program.row_upper[capped]]),
    )


def _add_nonlinear_parts(model: gp.Model, program: Program) -> None:
    columns = model.getVars()
    for product, left, right, at_least, at_most in product_sides(program):
        if at_least or at_most:
            excess = columns[product] - columns[left] * columns[right]
            model.addQConstr(excess, _SENSES[at_least, at_most], 0.0)
    for ordered_set in program.ordered_sets:
        members = [columns[column] for column in ordered_set.columns]
        model.addSOS(ordered_set.level, members, list(range(1, len(members) + 1)))


def _add_starts(model: gp.Model, program: Program, settings: Settings) -> None:
    if attempts := start_attempts(program, settings.start):
        model.NumStart = len(attempts)
        model.update()
    for number, start in enumerate(attempts):
        model.Params.StartNumber = number
        model.setAttr("Start", model.getVars(), np.nan_to_num(start, nan=GRB.UNDEFINED).tolist())


def _configure(model: gp.Model, program: Program, settings: Settings) -> None:
    parameters = {
        "MIPGap": settings.gap,
        "MIPGapAbs": settings.absolute_gap,
        "FeasibilityTol": tolerance(settings),
        "IntFeasTol": tolerance(settings),
        "Presolve": -1 if settings.presolve else 0,
        "Threads": settings.threads or 0,
        "Seed": solver_seed(settings),
    }
    # Given an unbounded integer, the heuristics can end the search at a worse solution, and call it optimal.
    if settings.trust_start or _has_unbounded_integer(program):
        parameters |= {"Heuristics": 0.0}
    if settings.log:
        # The console is stdout, so the callback carries the log instead.
        parameters |= {"LogToConsole": 0, "OutputFlag": 1}
    for name, value in parameters.items():
        model.setParam(name, value)


def _has_unbounded_integer(program: Program) -> bool:
    if np.isfinite(program.upper - program.lower)[program.integer].all():
        return False
    implied = propagated(program)
    return bool(np.isinf(implied.upper - implied.lower)[program.integer].any())


def _optimise(model: gp.Model, watch: Watch, *, log: bool) -> None:
    reclaimed = terminated = False

    def callback(model: gp.Model, where: int) -> None:
        nonlocal reclaimed, terminated
        if not reclaimed:
            # `optimize` installs a handler of its own, which prints to stdout.
            reclaim_interrupts()
            reclaimed = True
        if where == GRB.Callback.MIP:
            watch.report(lambda: (model.cbGet(GRB.Callback.MIP_OBJBST), model.cbGet(GRB.Callback.MIP_OBJBND)))
        elif log and where == GRB.Callback.MESSAGE:
            sys.stderr.write(model.cbGet(GRB.Callback.MSG_STRING))
        if where != GRB.Callback.POLLING:
            # Only the polling calls come by the clock, and not by the work done.
            watch.pace()
        if watch.must_stop:
            terminated = True
            model.terminate()

    model.Params.TimeLimit = watch.seconds_left
    model.optimize(callback)
    watch.nodes += round(model.NodeCount)
    # That handler has the signal until the first callback, and throughout off the main thread.
    # `terminate` gives the same status as the signal.
    if model.Status == GRB.INTERRUPTED and not terminated:
        watch.interrupted = True


def _outcome(model: gp.Model) -> Outcome:
    if model.Status == GRB.INFEASIBLE:
        return INFEASIBLE
    if model.Status in (GRB.UNBOUNDED, GRB.INF_OR_UNBD):
        return UNBOUNDED
    proven = model.Status == GRB.OPTIMAL
    if not proven and model.Status not in _STOPPED:
        raise SolverError(f"Gurobi ended with status {model.Status}. Check the model's scaling, or try another solver.")
    x = np.array(model.getAttr("X")) if model.SolCount else None
    return search_outcome(x, _bound(model, proven=proven), proven=proven)


def _bound(model: gp.Model, *, proven: bool) -> float:
    try:
        return model.ObjBound
    except (AttributeError, gp.GurobiError):
        return model.ObjVal if proven else -math.inf
