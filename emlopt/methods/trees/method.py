"""The method "tree search"."""

from emlopt.methods.decomposition.blocks import collapsible_batches
from emlopt.methods.jit_cache.warm_up import searches_are_compiled
from emlopt.methods.method import Fit, Method, Role, Run
from emlopt.methods.state import SolveState
from emlopt.methods.trees.gather import Gathered, gather
from emlopt.methods.trees.search import TreeSearch
from emlopt.presolve.problem import Problem


def _gathered(problem: Problem) -> Gathered | None:
    return gather(problem.original, problem.presolved, problem.batches)


def _fit(problem: Problem, state: SolveState) -> Fit:
    if state.has_ordered_sets or not problem.nonlinear or problem.structure(_gathered) is None:
        return Fit.NONE
    # Trees of one decision are a short list of pieces, which the decomposition prices faster.
    return Fit.RESERVE if problem.structure(collapsible_batches) == problem.nonlinear else Fit.GOOD


def _prepare(problem: Problem, state: SolveState) -> Run | None:
    gathered = problem.structure(_gathered)
    return None if gathered is None else TreeSearch(gathered, state)


TREE_SEARCH = Method("tree search", Role.EXACT, _prepare, _fit, searches_are_compiled)
