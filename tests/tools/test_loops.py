"""`refine`, `pareto` and `solve_many`."""

import itertools
import os
import signal
import time

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp, values

import emlopt


def bowl_model():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(range(2), bounds=(-2, 2)), pyo.Var()
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1)
    m.cost = pyo.Objective(expr=m.y)
    return m


def test_refine_returns_the_best_simulated_decision_and_survives_failures():
    calls, m = [], bowl_model()

    def simulate(x):
        calls.append(x)
        if x[0] < -0.8:
            raise RuntimeError("diverged")
        return np.nan if x[1] < -1.2 else ((x - 1) ** 2).sum()

    before = list(m.component_map())
    found = emlopt.refine(simulate, m, m.x, m.y, budget=30)
    assert len(calls) == len(found.history) == 30 and list(m.component_map()) == before
    assert any("diverged" in (trial.error or "") for trial in found.history)
    assert all(x.sum() <= 1 + 1e-6 for x in calls)
    assert found.best.objective == min(trial.objective for trial in found.history if trial.objective is not None)
    assert m.y.value == pytest.approx(((values(m.x) - 1) ** 2).sum()) == pytest.approx(0.5, abs=0.02)


def test_refine_meets_a_limit_on_a_simulated_output_with_whole_decisions():
    m = pyo.ConcreteModel()
    m.staff, m.wait = pyo.Var(domain=pyo.Integers, bounds=(1, 40)), pyo.Var(bounds=(None, 5))
    m.cost = pyo.Objective(expr=m.staff)
    found = emlopt.refine(lambda x: 62 / x[0], m, m.staff, m.wait, budget=12, data=([40], [62 / 40]))
    assert (found.best.objective, m.staff.value) == (13, 13)


def test_refine_with_a_simulator_that_always_fails_or_is_interrupted():
    m = bowl_model()
    assert emlopt.refine(lambda x: 1 / 0, m, m.x, m.y, budget=4).best is None and m.y.value is None
    count = itertools.count()

    def interrupted(x):
        if next(count) == 3:
            raise KeyboardInterrupt
        return x.sum()

    assert len(emlopt.refine(interrupted, m, m.x, m.y).history) == 3 and m.y.value is not None


def test_refine_refuses_by_name():
    m = bowl_model()
    with pytest.raises(emlopt.EmloptError, match="gives 2 outputs"):
        emlopt.refine(lambda x: x, m, m.x, m.y)
    with pytest.raises(emlopt.EmloptError, match="y, an input of the simulator, lacks a bound"):
        emlopt.refine(np.sum, m, m.y, m.x)
    with pytest.raises(emlopt.EmloptError, match="no component of the model"):
        emlopt.refine(np.sum, m, bowl_model().x, m.y)


def test_the_front_is_that_of_enumeration(tmp_path):
    net, m = random_mlp([2, 8, 2], 5), pyo.ConcreteModel()
    m.x = pyo.Var(range(2), domain=pyo.Integers, bounds=(-3, 3))
    m.net = emlopt.Predictor(net, m.x)
    m.gain, m.harm = pyo.Objective(expr=m.net.output[0], sense=pyo.maximize), pyo.Objective(expr=m.net.output[1])
    front = emlopt.pareto(m, m.gain, m.harm, points=300)
    every = net.predict(list(itertools.product(range(-3, 4), repeat=2)))
    best = sorted((a, b) for a, b in every if not ((every[:, 0] > a + 1e-9) & (every[:, 1] <= b)).any())[::-1]
    assert len(best) > 2 and front.status == "optimal" and m.x[0].value is None and m.gain.active
    assert np.array([(point.first, point.second) for point in front.points]) == pytest.approx(np.array(best))
    front.points[1].load()
    assert net.predict([values(m.x)])[0] == pytest.approx(best[1])
    front.plot().savefig(tmp_path / "front.png")
    m.impossible = pyo.Constraint(expr=m.x[0] >= 9)
    assert "no points: infeasible" in str(emlopt.pareto(m, m.gain, m.harm))


def store(reach):
    if reach == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    return box_model(random_mlp([1, 6, 1]), 1, -reach, reach)


def slow_store(reach):
    time.sleep(0.3)
    return store(reach)


def best_of(reach):
    return random_mlp([1, 6, 1]).predict(np.linspace(-reach, reach, 100001)[:, None]).max()


def test_a_trial_is_scored_even_if_the_time_limit_leaves_no_time_for_that():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 1)), pyo.Var()
    m.goal = pyo.Objective(expr=m.y + m.x)
    found = emlopt.refine(lambda x: x[0], m, m.x, m.y, 1, data=([0.2, 0.6], [0.2, 0.6]), time_limit=0)
    assert found.best.objective == pytest.approx(0.4)


def test_results_come_in_order_and_a_failure_or_crash_costs_only_its_own():
    ticks = []
    solved = emlopt.solve_many([3, None, 1, "crash", 2], store, workers=2, progress=lambda *tick: ticks.append(tick))
    assert [solved[i].result.objective for i in (0, 2, 4)] == pytest.approx([best_of(r) for r in (3, 1, 2)], abs=1e-3)
    assert "TypeError" in solved[1].error and "Terminated" in solved[3].error
    assert ticks == [(done, 5) for done in range(1, 6)] and -3 <= solved[0].values["x[0]"] <= 3


def test_models_get_their_values_back():
    models = [store(reach) for reach in (1, 2)]
    emlopt.solve_many(models, workers=2)
    assert [pyo.value(m.goal) for m in models] == pytest.approx([best_of(1), best_of(2)], abs=1e-3)
    with pytest.raises(emlopt.EmloptError, match="timelimit="):
        emlopt.solve_many(models, timelimit=1)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_that_loses_a_worker_midway():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        reaches = list(range(1, 11))

        def kill_one(done, _):
            if done == 2:
                os.kill(victim, signal.SIGKILL)

        solved = emlopt.solve_many(reaches, slow_store, client=client, progress=kill_one)
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert [one.result.objective for one in solved] == pytest.approx([best_of(reach) for reach in reaches], abs=2e-3)
