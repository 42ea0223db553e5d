"""The deadline, Ctrl-C and the process. How closely the deadline holds at full size is `benchmarks.deadlines`."""

import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import pyomo.environ as pyo
import pytest
import xgboost
from hosts import box_model, random_mlp

import emlopt
from emlopt import tuning
from emlopt.methods import budget
from emlopt.modeling import solving
from emlopt.solvers import clock
from emlopt.solvers.backends import highs, process
from emlopt.solvers.backends.backend import Settings
from emlopt.solvers.program.builder import box_program


def knapsack(count=30):
    weights, m = np.random.default_rng(0).integers(1, 100, (4, count)).tolist(), pyo.ConcreteModel()
    m.x = pyo.Var(range(count), domain=pyo.Binary)
    m.cap = pyo.Constraint(range(3), rule=lambda m, i: sum(weights[i][j] * m.x[j] for j in m.x) <= 20 * count)
    m.goal = pyo.Objective(expr=sum(weights[3][j] * m.x[j] for j in m.x), sense=pyo.maximize)
    return m


def test_the_clock_can_run_out_at_any_checkpoint(monkeypatch):
    """Whichever look at the clock is the last, the result is true as far as it goes."""
    model = xgboost.XGBRegressor(n_estimators=3, max_depth=2, n_jobs=1).fit(np.eye(4)[:, :2], np.arange(4))

    def problem():
        m = box_model(random_mlp([2, 4, 4, 1]), 2)
        m.trees = emlopt.Predictor(model, [m.net.output, m.x[0] + m.x[1]])
        m.cap = pyo.Constraint(expr=m.trees.output <= 1.9)
        return m

    best, until, statuses = emlopt.solve(problem(), method="milp").objective, clock.until, set()
    for allowed in range(0, 200, 7):
        looks = iter(range(allowed))
        for module in (clock, budget):
            monkeypatch.setattr(module, "until", lambda end, *_, own=looks: until(end, lambda: next(own, None) is None))
        result = emlopt.solve(m := problem(), method="milp")
        statuses.add(result.status)
        assert result.bound >= best - 1e-4
        assert result.objective is None or emlopt.check(m) < 1e-6
    assert {"no_solution", "optimal"} <= statuses <= {"no_solution", "feasible", "optimal"}


def test_ctrl_c_while_reading_gives_a_result(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(solving, "compile_model", interrupt)
    result = emlopt.solve(knapsack())
    assert (result.status, result.interrupted, result.bound) == ("no_solution", True, np.inf)


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_process_gives_the_same_optimum_and_the_log(solver, monkeypatch, capsys):
    expected = emlopt.solve(knapsack(), solver, gap=0).objective
    monkeypatch.setattr(tuning, "FEWEST_ENTRIES_FOR_PROCESS", 0)
    result = emlopt.solve(knapsack(), solver, gap=0, log=True)
    assert (result.status, result.objective) == ("optimal", expected)
    assert "resolving" in capsys.readouterr().err


def report_and_hang(program, settings, watch, on_solution):
    on_solution(np.zeros(program.size))
    watch.report(lambda: (0.0, -1.0))
    time.sleep(600)


def test_a_solver_that_ignores_the_clock_is_ended_and_its_solution_kept(monkeypatch):
    started, popen = [], process.subprocess.Popen

    def noted(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(process.subprocess, "Popen", noted)
    monkeypatch.setattr(tuning, "FEWEST_ENTRIES_FOR_PROCESS", 0)
    monkeypatch.setattr(highs, "run_highs", report_and_hang)
    reports = []
    settings = Settings(should_stop=lambda: bool(reports), on_progress=lambda *figures: reports.append(figures))
    outcome = highs.HighsBackend().solve(box_program(np.zeros(2), np.ones(2)), settings)
    assert (outcome.status, outcome.x.tolist(), outcome.bound) == ("feasible", [0, 0], -1)
    assert [own.poll() is None for own in started] == [False]


def solve_into(queue, solver):
    queue.put(emlopt.solve(knapsack(), solver).objective)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("solver", ["highs", "gurobi", "scip"])
def test_a_forked_child_can_solve(solver):
    expected, context = emlopt.solve(knapsack(), solver).objective, multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=solve_into, args=(queue, solver))
    child.start()
    try:
        assert queue.get(timeout=60) == expected
    finally:
        child.kill()
        child.join()


FORK_AFTER_OPENMP = """
import multiprocessing, numpy as np, pyomo.environ as pyo, emlopt
from sklearn.ensemble import HistGradientBoostingRegressor

points = np.linspace(0, 4, 400)[:, None]
model = HistGradientBoostingRegressor(max_iter=3).fit(points, np.sin(points[:, 0]))

def solve():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 4))
    m.p = emlopt.Predictor(model, m.x)
    m.goal = pyo.Objective(expr=m.p.output)
    return emlopt.solve(m).objective

assert abs(solve() - model.predict(points).min()) < 1e-9
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(solve).get(60) == solve()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_ask_a_model_that_predicts_on_several_threads():
    subprocess.run([sys.executable, "-c", FORK_AFTER_OPENMP], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)
