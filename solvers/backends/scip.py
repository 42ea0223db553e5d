"""The SCIP back-end: linear programs with integers, products and ordered sets. It uses one thread."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from itertools import pairwise

import numpy as np
from pyscipopt import Expr, ExprCons, Model, Variable
from pyscipopt.scip import PY_SCIP_EVENTTYPE, PY_SCIP_PARAMSETTING, Term

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats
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
from emlopt.solvers.backends.process import run_in_process
from emlopt.solvers.backends.starts import start_attempts
from emlopt.solvers.backends.watch import Watch
from emlopt.solvers.errors import EmloptError, SolverError
from emlopt.solvers.program.magnitudes import has_faint_entries
from emlopt.solvers.program.program import Program
from emlopt.solvers.program.sparse import canonical

_NEARLY_INFINITE = tolerances.INFINITE / 100
_PROVEN = ("optimal", "gaplimit")
_STOPPED = ("timelimit", "userinterrupt")
_POLLED_EVENTS = [
    PY_SCIP_EVENTTYPE.PRESOLVEROUND,
    PY_SCIP_EVENTTYPE.ROWADDEDSEPA,
    PY_SCIP_EVENTTYPE.LPEVENT,
    PY_SCIP_EVENTTYPE.NODESOLVED,
    PY_SCIP_EVENTTYPE.BESTSOLFOUND,
]


class ScipBackend(BaseBackend):
    name = "scip"
    takes_products = True
    takes_ordered_sets = True

    def _may_miss_rays(self, program: Program) -> bool:
        return bool(program.ordered_sets or program.integer.any())

    def _run(self, program: Program, settings: Settings, watch: Watch) -> Outcome:
        if program.matrix.nnz >= tuning.FEWEST_ENTRIES_FOR_PROCESS:
            return run_in_process(run_scip, program, settings, watch)
        return run_scip(program, settings, watch, None)


def run_scip(
    program: Program, settings: Settings, watch: Watch, on_solution: Callable[[Floats], None] | None
) -> Outcome:
    model = Model()
    try:
        # SCIP's log can be sent to Python's stdout only.
        with redirect_stdout(sys.stderr) if settings.log else nullcontext():
            return _solve(model, program, settings, watch, on_solution)
    except EmloptError:
        raise
    except Exception as error:  # PySCIPOpt raises the bare class.
        raise SolverError(
            f"SCIP failed: {error} Check the model's scaling and the settings, or try another solver."
        ) from error
    finally:
        # The event handler and the model refer to each other, which would keep the search tree alive.
        model.free()


def _solve(
    model: Model, program: Program, settings: Settings, watch: Watch, on_solution: Callable[[Floats], None] | None
) -> Outcome:
    _configure(model, program, settings)
    columns = _add_linear_part(model, program)
    _add_nonlinear_parts(model, columns, program)
    _attach(model, watch)
    if on_solution:
        events = [PY_SCIP_EVENTTYPE.BESTSOLFOUND]
        model.attachEventHandlerCallback(lambda *_: on_solution(_best(model, columns)), events, "solutions")
    for start in start_attempts(program, settings.start):
        if _complete_start(model, columns, start, watch):
            break
    if settings.trust_start and model.getNSols():
        model.setHeuristics(PY_SCIP_PARAMSETTING.OFF)
    _optimise(model, watch)
    return _outcome(model, columns)


def _configure(model: Model, program: Program, settings: Settings) -> None:
    if settings.log:
        model.redirectOutput()
    model.hideOutput(not settings.log)
    model.setParam("randomization/randomseedshift", solver_seed(settings))
    model.setParam("limits/gap", settings.gap)
    model.setParam("limits/absgap", settings.absolute_gap)
    model.setParam("numerics/feastol", tolerance(settings))
    # It can cut off the optimum of a sum of trees over an integer input, and SCIP then calls a worse solution optimal.
    model.setParam("constraints/linear/dualpresolving", False)
    # So can probing, on one continuous input.
    model.setParam("propagating/probing/maxprerounds", 0)
    if not settings.presolve:
        model.setPresolve(PY_SCIP_PARAMSETTING.OFF)
    # SCIP's own handler prints to stdout.
    model.setParam("misc/catchctrlc", False)
    # SCIP drops every coefficient up to its epsilon.
    if has_faint_entries(np.concatenate([program.matrix.data, program.cost])):
        model.setParam("numerics/epsilon", tolerances.TINY_COEFFICIENT)


def _add_linear_part(model: Model, program: Program) -> list[Variable]:
    lowers, uppers = np.clip([program.lower, program.upper], -tolerances.INFINITE, tolerances.INFINITE).tolist()
    kinds = np.where(program.integer, "I", "C").tolist()
    columns = [
        model.addVar(vtype=kind, lb=lower, ub=upper, obj=cost)
        for kind, lower, upper, cost in zip(kinds, lowers, uppers, program.cost.tolist(), strict=True)
    ]
    model.addObjoffset(program.offset)
    # PySCIPOpt takes no matrix. An expression made from its terms at least avoids operator overloading.
    matrix = canonical(program.matrix)
    terms = [Term(column) for column in columns]
    entries = [
        (terms[column], value) for column, value in zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True)
    ]
    sides = np.clip([program.row_lower, program.row_upper], -tolerances.INFINITE, tolerances.INFINITE).T.tolist()
    for (begin, end), (lower, upper) in zip(pairwise(matrix.indptr.tolist()), sides, strict=True):
        model.addCons(ExprCons(Expr(dict(entries[begin:end])), lower, upper))
    return columns


def _add_nonlinear_parts(model: Model, columns: list[Variable], program: Program) -> None:
    for product, left, right, at_least, at_most in product_sides(program):
        if at_least or at_most:
            excess = columns[product] - columns[left] * columns[right]
            model.addCons(ExprCons(excess, 0.0 if at_least else None, 0.0 if at_most else None))
    for ordered_set in program.ordered_sets:
        add_set = model.addConsSOS1 if ordered_set.level == 1 else model.addConsSOS2
        members = [columns[column] for column in ordered_set.columns]
        add_set(members, list(range(1, len(members) + 1)))


def _attach(model: Model, watch: Watch) -> None:
    def callback(model: Model, _: object) -> None:
        watch.report(lambda: (model.getPrimalbound(), model.getDualbound()))
        watch.pace()
        if watch.must_stop:
            model.interruptSolve()

    model.attachEventHandlerCallback(callback, _POLLED_EVENTS)


def _complete_start(model: Model, columns: list[Variable], start: Floats, watch: Watch) -> bool:
    """Solve with the known values fixed. SCIP carries the solutions over to the next solve.

    Its own partial starts are only a hint, and ignored when most values are unknown.
    """
    known = [(columns[column], start[column]) for column in np.flatnonzero(~np.isnan(start))]
    bounds = [(column, column.getLbOriginal(), column.getUbOriginal()) for column, _ in known]
    for column, value in known:
        model.chgVarLb(column, value)
        model.chgVarUb(column, value)
    model.setParam("limits/nodes", tuning.NODES_TO_COMPLETE_START)
    with watch.without_reports():
        _optimise(model, watch)
    found = model.getNSols() > 0
    model.freeTransform()
    model.resetParam("limits/nodes")
    for column, lower, upper in bounds:
        model.chgVarLb(column, lower)
        model.chgVarUb(column, upper)
    return found


def _optimise(model: Model, watch: Watch) -> None:
    model.setParam("limits/time", min(watch.seconds_left, tolerances.INFINITE))
    model.optimize()
    watch.nodes += model.getNTotalNodes()


def _best(model: Model, columns: list[Variable]) -> Floats:
    best = model.getBestSol()
    return np.array([model.getSolVal(best, column) for column in columns])


def _outcome(model: Model, columns: list[Variable]) -> Outcome:
    status = model.getStatus()
    if status == "infeasible":
        return INFEASIBLE
    if status in ("unbounded", "inforunbd"):
        return UNBOUNDED
    if status not in _PROVEN + _STOPPED:
        raise SolverError(f'SCIP ended with "{status}". Check the model\'s scaling, or try another solver.')
    x = None
    if model.getNSols():
        x = _best(model, columns)
        # With products, SCIP follows an endless descent to just short of its infinity, and calls that optimal.
        if max(np.abs(x).max(), -model.getPrimalbound()) >= _NEARLY_INFINITE:
            return UNBOUNDED
    return search_outcome(x, model.getDualbound(), proven=status in _PROVEN)
