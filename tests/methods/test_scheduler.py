"""The table and the scheduler, with toy methods; and what `seed=` and `threads=` promise."""

import threading
import time

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp
from test_methods import random_problem
from threadpoolctl import threadpool_info, threadpool_limits

import emlopt
from emlopt.methods.blas import blas_threads
from emlopt.methods.method import Method, Role, Run, Step
from emlopt.methods.milp.graph_relaxation import GraphRelaxation
from emlopt.methods.milp.method import MILP
from emlopt.methods.pausable import PausableRun
from emlopt.methods.table import METHODS
from emlopt.solvers.clock import checkpoint


@pytest.fixture
def table():
    """The table of methods, which is as before afterwards."""
    before = METHODS.copy()
    yield METHODS
    METHODS[:] = before


class Corners(Run):
    """A toy heuristic, which tries the lowest and the highest corner of the box."""

    def __init__(self, problem, state):
        self.program, self.state = problem.presolved, state

    def step(self, budget):
        self.state.submit(self.program.lower.copy())
        self.state.submit(self.program.upper.copy())
        return Step.GAVE_UP


class Stubborn(PausableRun):
    """A toy exact method, which never gets anywhere and never gives up."""

    most_threads, turns = 99, 0

    def __init__(self, problem, state):
        super().__init__(state)

    def work(self):
        while True:
            time.sleep(0.001)
            Stubborn.turns += 1
            checkpoint()


def small_problem():
    return box_model(random_mlp([2, 5, 1]), 2)


def test_a_new_method_needs_only_a_line_in_the_table(table):
    table.insert(0, Method("corners", Role.HEURISTIC, Corners))
    alone = emlopt.solve(m := small_problem(), method="corners")
    corners = [[own.bounds[side] for own in m.x.values()] for side in (0, 1)]
    assert (alone.status, alone.method) == ("feasible", "corners")
    assert alone.objective == pytest.approx(random_mlp([2, 5, 1]).predict(corners).max())
    together = emlopt.solve(small_problem())
    assert together.status == "optimal" and together.method.startswith("corners + ")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_method_that_never_ends_does_not_hold_the_cores(table, threads):
    table.insert(0, Method("stubborn", Role.EXACT, Stubborn))
    result = emlopt.solve(small_problem(), time_limit=20, threads=threads)
    assert result.status == "optimal" and result.method.startswith("stubborn + ")
    turns = Stubborn.turns
    time.sleep(0.05)
    assert Stubborn.turns == turns > 0


def failing(problem, state):
    class Failing(Run):
        def step(self, budget):
            raise emlopt.SolverError("The toy failed.")

    return Failing()


def test_a_methods_error_counts_only_if_no_other_method_succeeds(table):
    table.insert(0, Method("failing", Role.EXACT, failing))
    assert emlopt.solve(small_problem()).status == "optimal"
    del table[1:]
    with pytest.raises(emlopt.SolverError, match="toy failed"):
        emlopt.solve(small_problem())


@pytest.mark.parametrize("method", ["auto", "milp"])
def test_an_encoding_that_would_not_end_in_time_is_no_error(table, method, monkeypatch):
    table[:] = [MILP]
    monkeypatch.setattr(GraphRelaxation, "write", lambda *_: checkpoint(seconds_needed=100))
    assert emlopt.solve(small_problem(), time_limit=50, method=method).status == "no_solution"


def test_a_method_that_is_unknown_or_does_not_apply_is_refused_by_name():
    with pytest.raises(emlopt.InputError, match="box search"):
        emlopt.solve(small_problem(), method="boxes")
    with pytest.raises(emlopt.UnsupportedError, match='"tree search" does not apply'):
        emlopt.solve(small_problem(), method="tree search")
    with pytest.raises(emlopt.InputError, match="seed"):
        emlopt.solve(small_problem(), seed=-1)


def slow_problem():
    """It takes several slices, so that the MILP joins the search."""
    m = box_model(random_mlp([14, 22, 22, 1]), 14)
    m.limit = pyo.Constraint(expr=sum(m.x.values()) <= 1)
    return m


@pytest.mark.parametrize("make", [slow_problem, lambda: random_problem(3, "coupled", "trees")[0]])
def test_one_thread_and_one_seed_take_one_path_however_busy_the_machine(make):
    def path():
        result = emlopt.solve(m := make(), threads=1, seed=7)
        return result.status, result.objective, result.bound, result.method, result.nodes, [x() for x in m.x.values()]

    quiet, is_done = path(), threading.Event()

    def disturb():
        while not is_done.is_set():
            sum(range(20_000))
            time.sleep(0.001)

    (noise := threading.Thread(target=disturb)).start()
    try:
        assert path() == quiet and quiet[0] == "optimal"
    finally:
        is_done.set()
        noise.join()


def test_one_thread_uses_one_core():
    m = box_model(random_mlp([30, 50, 50, 1]), 30)
    emlopt.solve(m, time_limit=0.1, threads=1)
    started = time.process_time()
    result = emlopt.solve(m, time_limit=2, threads=1)
    assert "MILP" in result.method and time.process_time() - started < 1.15 * result.seconds


def test_overlapping_solves_leave_the_threads_of_blas_as_they_were():
    with threadpool_limits(2):
        before, first, second = threadpool_info(), blas_threads(1), blas_threads(1)
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threadpool_info() != before
        second.__exit__(None, None, None)
        assert threadpool_info() == before


def test_neighbourhoods_alone_get_a_first_solution():
    assert emlopt.solve(small_problem(), time_limit=0.3, method="neighbourhoods").status == "feasible"


def test_the_seed_changes_the_random_starts():
    net = random_mlp([30, 20, 20, 1])
    found = [emlopt.solve(box_model(net, 30), method="gradient descent", seed=seed).objective for seed in (0, 0, 1)]
    assert found[0] == found[1] != found[2] and np.isfinite(found).all()
