"""The two methods of spatial branch and bound: on the inputs ("box search"), and on the neurons ("neuron search")."""

from functools import partial

from emlopt import tuning
from emlopt.methods.jit_cache.warm_up import searches_are_compiled
from emlopt.methods.method import Fit, Method, Role, Run
from emlopt.methods.spatial.search import SpatialSearch
from emlopt.methods.spatial.units import Wired
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.spatial.workers import prefers_input_branching
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem


def _wired(problem: Problem) -> Wired | None:
    if problem.original.size + problem.neurons > tuning.SPATIAL_MOST_UNITS:
        return None
    return wire(problem.original, problem.presolved, problem.batches)


def _fit(branches_on_inputs: bool, problem: Problem, state: SolveState) -> Fit:
    if state.has_ordered_sets or not problem.nonlinear or (wired := problem.structure(_wired)) is None:
        return Fit.NONE
    return Fit.GOOD if prefers_input_branching(wired.circuit) == branches_on_inputs else Fit.ON_REQUEST


def _prepare(branches_on_inputs: bool, problem: Problem, state: SolveState) -> Run | None:
    wired = problem.structure(_wired)
    return None if wired is None else SpatialSearch(wired, state, branches_on_inputs)


BOX_SEARCH = Method("box search", Role.EXACT, partial(_prepare, True), partial(_fit, True), searches_are_compiled)
NEURON_SEARCH = Method(
    "neuron search", Role.EXACT, partial(_prepare, False), partial(_fit, False), searches_are_compiled
)
