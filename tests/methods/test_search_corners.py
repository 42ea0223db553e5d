"""Hosts at the edge of what the searches assume: rounding noise, open bounds, extreme scales."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp

import emlopt
from emlopt.methods.jit_cache import compiler, warm_up


def agree(make):
    auto, plain = emlopt.solve(make(), time_limit=30), emlopt.solve(make(), method="milp", time_limit=30)
    seen = [(str(r.status), r.objective, r.bound, r.method) for r in (auto, plain)]
    assert auto.status == plain.status and auto.objective == pytest.approx(plain.objective, rel=1e-3), seen


def test_a_row_that_holds_up_to_rounding_is_no_constraint():
    def make():
        m = box_model(random_mlp([2, 6, 1]), 2)
        m.a, m.b, m.c, m.rules = pyo.Var(), pyo.Var(), pyo.Var(), pyo.ConstraintList()
        for rule in (m.a == m.x[0] + 0.1, m.b == m.a + 0.2, m.c == m.x[0] + 0.3, m.b == m.c):
            m.rules.add(rule)
        return m

    agree(make)


def test_shares_that_sum_to_one_pin_nothing():
    def make():
        m = box_model(random_mlp([2, 6, 1]), 2)
        m.part, m.rules = pyo.Var(range(3)), pyo.ConstraintList()
        for i, share in enumerate((0.7, 0.2, 0.1)):
            m.rules.add(m.part[i] == share * m.x[0])
        m.rules.add(sum(m.part.values()) == m.x[0])
        return m

    agree(make)


def test_one_probability_is_maximised_while_another_is_capped():
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(np.eye(3), [0, 1, 1])
    model.coef_, model.intercept_ = np.array([[1.0, 1.0, 0.5]]), np.zeros(1)

    def make():
        m = pyo.ConcreteModel()
        m.x, m.p = pyo.Var(range(2), bounds=(-2, 2)), pyo.Var(range(2), range(2))
        rows = [[m.x[0], m.x[1], float(row)] for row in range(2)]
        m.learned = emlopt.Predictor(model, rows, [[m.p[row, 0], m.p[row, 1]] for row in range(2)])
        m.cap = pyo.Constraint(expr=m.p[1, 1] <= 0.9)
        m.goal = pyo.Objective(expr=m.p[0, 1], sense=pyo.maximize)
        return m

    agree(make)


def test_an_open_slack_beside_large_outputs():
    net = random_mlp([2, 6, 1])
    net.coefs_[-1], net.intercepts_[-1] = net.coefs_[-1] * 1e9, net.intercepts_[-1] * 1e9
    sample = net.predict(np.random.default_rng(0).uniform(-1, 1, (5000, 2)))
    cap = float(np.median(sample))
    m = box_model(net, 2)
    m.extra = pyo.Var(domain=pyo.NonNegativeReals)
    m.soft = pyo.Constraint(expr=m.net.output[0] <= cap + m.extra)
    m.goal.expr = m.net.output[0] - 0.1 * m.extra
    result, known = emlopt.solve(m, time_limit=30), sample.max() - 0.1 * (sample.max() - cap)
    assert result.bound >= known - 1e-6 * abs(known), (result, known)


def test_a_loose_bound_does_not_make_a_stopped_solve_optimal():
    m = box_model(random_mlp([2, 6, 1]), 2)
    m.extra = pyo.Var(bounds=(0, 1e9))
    m.soft = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1 + m.extra)
    m.goal.expr = m.net.output[0] - 100 * m.extra
    for variable in m.component_data_objects(pyo.Var):
        variable.set_value(0.0, skip_validation=True)
    result = emlopt.solve(m, time_limit=0)
    assert result.status != "optimal" or result.bound - result.objective <= 1e-3, (result.objective, result.bound)


def test_rows_of_many_binaries_take_little_memory():
    m, rows, width = pyo.ConcreteModel(), 4, 16
    m.x, m.y = pyo.Var(range(rows), range(width), domain=pyo.Binary), pyo.Var(range(rows))
    m.net = emlopt.Predictor(random_mlp([width, 4, 1]), [[m.x[r, c] for c in range(width)] for r in range(rows)], m.y)
    m.one = pyo.Constraint(range(rows), rule=lambda m, r: sum(m.x[r, :]) == 1)
    m.goal = pyo.Objective(expr=sum(m.y.values()))
    tracemalloc.start()
    emlopt.solve(m, time_limit=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6, f"{peak / 1e6:.0f} MB"


def test_unbounded_integers_that_define_an_input():
    from sklearn.tree import DecisionTreeRegressor

    points = np.array([[z, x] for z in range(11) for x in range(4)], dtype=float)
    tree = DecisionTreeRegressor(random_state=0).fit(points, -1.0 * (abs(points[:, 0] - 7) <= 1) * (points[:, 1] < 2))

    def make():
        m = pyo.ConcreteModel()
        m.buy, m.sell = pyo.Var(domain=pyo.NonNegativeIntegers), pyo.Var(domain=pyo.NonNegativeIntegers)
        m.z, m.x, m.y = pyo.Var(bounds=(0, 10)), pyo.Var(bounds=(0, 3)), pyo.Var()
        m.tree = emlopt.Predictor(tree, [m.z, m.x], m.y)
        m.net = pyo.Constraint(expr=m.z == m.buy - m.sell)
        m.need = pyo.Constraint(expr=m.z + m.x >= 3)
        m.goal = pyo.Objective(expr=m.y + 0.01 * (m.buy + m.sell) + 0.05 * m.x)
        return m

    agree(make)


def test_rows_that_must_each_hit_a_smooth_target():
    m, rows, net = pyo.ConcreteModel(), 3, random_mlp([4, 6, 1], 0, "tanh")
    m.x, m.y = pyo.Var(range(rows), range(4), bounds=(-2, 2)), pyo.Var(range(rows))
    m.net = emlopt.Predictor(net, [[m.x[r, c] for c in range(4)] for r in range(rows)], m.y)
    target = float(net.predict([[0.3, -0.7, 0.1, 0.9]])[0])
    m.hit = pyo.Constraint(range(rows), rule=lambda m, r: m.y[r] == target)
    m.budget = pyo.Constraint(expr=sum(m.x.values()) <= 5)
    result = emlopt.solve(m, time_limit=15)
    assert result.status == "optimal", (result.status, result.times)


def test_another_thread_may_compile_while_readiness_is_checked():
    inside, leave = threading.Event(), threading.Event()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warm_up, "run_searches", lambda: (inside.set(), leave.wait(20)))
        asking = threading.Thread(target=warm_up.searches_are_compiled)
        asking.start()
        inside.wait()
        try:
            assert numba.njit(lambda x: x + 1)(1) == 2
        finally:
            leave.set()
            asking.join()


def test_asking_whether_the_search_is_ready_compiles_nothing_on_its_worker_threads(monkeypatch):
    started, fresh = [], numba.njit(lambda: 1)
    monkeypatch.setattr(warm_up, "run_searches", lambda: ThreadPoolExecutor(1).submit(fresh).result())
    monkeypatch.setattr(compiler, "start", lambda: started.append(True))
    assert not warm_up.searches_are_compiled() and started and not fresh.signatures
