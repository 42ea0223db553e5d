"""Compiling the searches takes many seconds, once for each installation. Another process does it, and no solve waits.

A search is compiled by running it on a tiny problem, so that its kernels get the types that a solve gives them.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.splits import at_most
from emlopt.graph.tensor import Symbolic
from emlopt.methods.budget import Budget
from emlopt.methods.heuristics.annealing import Assignment, load_annealing
from emlopt.methods.jit_cache import compiler
from emlopt.methods.jit_cache.loops import compile_loops, never_compiling
from emlopt.methods.spatial.search import SpatialSearch
from emlopt.methods.spatial.units import Wired
from emlopt.methods.spatial.wiring import wire
from emlopt.methods.state import SolveState
from emlopt.methods.trees.gather import gather
from emlopt.methods.trees.search import TreeSearch
from emlopt.presolve.problem import Problem
from emlopt.solvers.program.builder import box_program


@cache
def compile_now() -> None:
    """Compile and store all that a solve can run, so that no later one goes without. If that is done, only load it."""
    with compiler.sole_compiler():
        compile_all()


def compile_all() -> None:
    """What is quickest to compile comes first, because solves use each part as soon as it is stored."""
    compile_loops()
    problem = _tiny_problem()
    load_annealing(Assignment(np.zeros((1, 1), dtype=np.int64), _wired(problem)), SolveState(problem))
    run_searches()


def searches_are_compiled(*_: object) -> bool:
    """Whether they can start at once. If not, another process compiles them."""
    # The trial run must neither count as work of the solve that asks, nor end with it.
    with never_compiling(), Budget().applied():
        return compiler.runs_compiled(run_searches)


@cache
def run_searches() -> None:
    problem = _tiny_problem()
    SpatialSearch(_wired(problem), SolveState(problem), branches_on_inputs=True).step(Budget())
    gathered = gather(problem.original, problem.presolved, problem.batches)
    assert gathered
    TreeSearch(gathered, SolveState(problem)).step(Budget())


def _tiny_problem() -> Problem:
    """Minimise a step function of one decision."""
    program = replace(box_program(np.array([0.0, -np.inf]), np.array([1.0, np.inf])), cost=np.array([0.0, 1.0]))
    builder = GraphBuilder(1)
    graph = builder.finish(at_most(builder, Symbolic.of_node(0, (1,)), np.full(1, 0.5)))
    one = np.ones((1, 1))
    first = np.zeros(1, dtype=np.int64)
    return Problem(program, program, [Batch(graph, 0 * one, first, first, one, first[None], first[None] + 1)])


def _wired(problem: Problem) -> Wired:
    wired = wire(problem.original, problem.presolved, problem.batches)
    assert wired
    return wired
