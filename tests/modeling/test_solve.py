"""`solve` against grids, enumeration and an independent encoding."""

import itertools
import math
import signal
import threading

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import SOLVERS, assert_feasible, box_model, grid, random_mlp, solve_plainly, textbook_big_m, values

import emlopt
from emlopt import Status

every_solver = pytest.mark.parametrize("solver", SOLVERS)


def pricing(net):
    m = pyo.ConcreteModel()
    m.price, m.sales = pyo.Var(bounds=(0.5, 4)), pyo.Var()
    m.demand = emlopt.NeuralNetwork(net, inputs=m.price, outputs=m.sales)
    m.revenue = pyo.Objective(expr=m.price * m.sales, sense=pyo.maximize)
    return m


@every_solver
@pytest.mark.parametrize("seed", range(4))
def test_price_times_sales_matches_a_fine_grid(solver, seed):
    net, prices = random_mlp([1, 10, 10, 10, 1], seed), np.linspace(0.5, 4, 200_001)
    best = (prices * net.predict(prices[:, None])).max()
    m = pricing(net)
    result = emlopt.solve(m, solver)
    assert result.status is Status.optimal
    assert result.objective == pytest.approx(best, rel=1e-4)
    assert result.bound >= best - 1e-9
    assert m.sales.value == pytest.approx(net.predict([[m.price.value]])[0], abs=1e-9)
    assert result.objective == pytest.approx(pyo.value(m.revenue))
    assert result.max_error < 1e-9
    assert "optimal" in str(result)


@pytest.mark.parametrize(("solver", "relu"), [*((s, "bigm") for s in SOLVERS), ("gurobi", "sos1"), ("scip", "sos1")])
@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
@pytest.mark.parametrize("inputs", [2, 9])
def test_side_constraints_match_the_textbook_encoding(solver, relu, sense, inputs):
    net, optima = random_mlp([inputs, 7, 6, 2], seed=inputs), []
    for own in (True, False):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(inputs), bounds=(-1, 2))
        m.net = emlopt.Predictor(net, m.x) if own else pyo.Block()
        y = m.net.output if own else textbook_big_m(m.net, net, m.x.values())
        m.budget = pyo.Constraint(expr=sum(m.x.values()) <= 1)
        m.floor = pyo.Constraint(expr=y[1] >= float(net.predict(np.zeros((1, inputs)))[0, 1]))
        m.goal = pyo.Objective(expr=y[0] + 0.1 * m.x[0] + 3, sense=sense)
        optima.append(emlopt.solve(m, solver, relu=relu).objective if own else solve_plainly(m))
        assert_feasible(m)
    assert optima[0] == pytest.approx(optima[1], rel=1.1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_rows_with_a_shared_limit_match_the_textbook_encoding(seed):
    net, rng, optima = random_mlp([2, 5, 4, 2], seed), np.random.default_rng(seed), []
    features = rng.normal(size=4).tolist()
    limit = float(net.predict([[0.3, f] for f in features])[:, 1].sum())
    for own in (True, False):
        m = pyo.ConcreteModel()
        m.x, m.extra = pyo.Var(range(4), bounds=(-2, 2)), pyo.Var(domain=pyo.Binary)
        rows = [[m.x[i], features[i]] for i in range(4)]
        if own:
            m.net = emlopt.Predictor(net, rows)
            y = [[m.net.output[i, j] for j in range(2)] for i in range(4)]
        else:
            m.net = pyo.Block(range(4))
            y = [textbook_big_m(m.net[i], net, rows[i]) for i in range(4)]
        m.supply = pyo.Constraint(expr=sum(row[1] for row in y) <= limit + 0.5 * m.extra * (seed % 2))
        m.order = pyo.Constraint(expr=m.x[0] <= m.x[1] + 4 * (seed % 3 > 0))
        m.goal = pyo.Objective(expr=10 + sum(row[0] for row in y) - 0.1 * m.extra, sense=pyo.maximize)
        optima.append(emlopt.solve(m).objective if own else solve_plainly(m))
        assert_feasible(m)
    assert optima[0] == pytest.approx(optima[1], rel=1.1e-4)


@every_solver
@pytest.mark.parametrize("count", [1, 3])
def test_integer_decisions_match_enumeration_and_load_as_integers(solver, count):
    net = random_mlp([count, 8, 8, 1], seed=3)
    m = box_model(net, count, -3, 4)
    for x in m.x.values():
        x.domain = pyo.Integers
    m.goal.expr = m.net.output - 0.3 * (m.x[0] - 0.6) ** 2
    points = np.array(list(itertools.product(range(-3, 5), repeat=count)))
    best = (net.predict(points) - 0.3 * (points[:, 0] - 0.6) ** 2).max()
    assert emlopt.solve(m, solver).objective == pytest.approx(best, rel=1e-4)
    assert all(type(x.value) is int for x in m.x.values())


def test_a_chain_takes_its_bounds_from_the_link_before():
    net = random_mlp([2, 6, 1], seed=5)
    m = pyo.ConcreteModel()
    m.state, m.push = pyo.Var(range(3)), pyo.Var(range(2), bounds=(-1, 1))
    m.state[0].fix(0.2)
    m.step = emlopt.Predictor(net, [[m.state[t], m.push[t]] for t in range(2)], [m.state[1], m.state[2]])
    m.goal = pyo.Objective(expr=m.state[2])
    pushes = grid(*[np.linspace(-1, 1, 301)] * 2)
    middle = net.predict(np.column_stack([np.full(len(pushes), 0.2), pushes[:, 0]]))
    best = net.predict(np.column_stack([middle, pushes[:, 1]])).min()
    assert best - 1e-2 <= emlopt.solve(m).objective <= best + 1e-4 * abs(best)


def test_input_bounds_come_from_the_constraints():
    net = random_mlp([2, 6, 1])
    m = box_model(net, 2, None, None)
    m.diamond = pyo.ConstraintList()
    for a, b in itertools.product((-1, 1), repeat=2):
        m.diamond.add(a * m.x[0] + b * m.x[1] <= 1)
    points = grid(*[np.linspace(-1, 1, 401)] * 2)
    best = net.predict(points[np.abs(points).sum(axis=1) <= 1 + 1e-12]).max()
    assert best - 1e-4 * abs(best) <= emlopt.solve(m).objective <= best + 1e-2


@every_solver
@pytest.mark.parametrize("count", [1, 2])
def test_infeasible_is_a_status_and_loads_nothing(solver, count):
    m = box_model(random_mlp([count, 6, 1]), count)
    m.x[0].value = 0.25
    m.never = pyo.Constraint(expr=m.net.output >= emlopt.solve(m.clone()).bound + 0.01)
    result = emlopt.solve(m, solver)
    assert (result.status, result.objective, result.bound) == (Status.infeasible, None, -math.inf)
    assert (m.x[0].value, m.net.output.value) == (0.25, None)


@every_solver
@pytest.mark.parametrize("count", [1, 2])
def test_unbounded_is_a_status_and_loads_nothing(solver, count):
    m = box_model(random_mlp([count, 6, 1]), count)
    m.free = pyo.Var()
    m.goal.expr = m.goal.expr + m.free
    result = emlopt.solve(m, solver)
    assert (result.status, result.objective, m.x[0].value) == (Status.unbounded, None, None)


@pytest.mark.parametrize("count", [1, 3])
def test_no_objective_is_optimal_once_a_solution_is_found(count):
    net = random_mlp([count, 6, 6, 1])
    m, target = box_model(net, count), float(net.predict(np.full((1, count), 0.4))[0])
    m.goal.deactivate()
    m.hit = pyo.Constraint(expr=m.net.output == target)
    assert emlopt.solve(m).status is Status.optimal
    assert net.predict([values(m.x)])[0] == pytest.approx(target, abs=1e-6)


def hard_model():
    net = random_mlp([30, 60, 60, 60, 1])
    return net, box_model(net, 30)


def assert_stopped_with_a_true_solution(result, net, m):
    assert result.status is Status.feasible
    assert result.objective == pytest.approx(net.predict([values(m.x)])[0])
    assert result.objective < result.bound < math.inf


def test_the_time_limit_keeps_the_best_solution_and_a_bound():
    net, m = hard_model()
    assert_stopped_with_a_true_solution(emlopt.solve(m, time_limit=1.5), net, m)


def test_ctrl_c_keeps_the_best_solution():
    net, m = hard_model()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(2.0, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        result = emlopt.solve(m, time_limit=30)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert result.seconds < 15
    assert_stopped_with_a_true_solution(result, net, m)


def test_a_terminal_gets_progress_and_the_log_comes_on_request(monkeypatch, capfd):
    m = hard_model()[1]
    emlopt.solve(box_model(random_mlp([9, 8, 8, 1]), 9))
    assert capfd.readouterr() == ("", "")
    emlopt.solve(box_model(random_mlp([9, 8, 8, 1]), 9), log=True)
    assert "regions open" in capfd.readouterr().err
    emlopt.solve(box_model(random_mlp([9, 8, 8, 1]), 9), method="milp", log=True)
    assert "HiGHS" in capfd.readouterr().err
    monkeypatch.setattr("emlopt.solvers.progress.QUIET_SECONDS", 0.1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    emlopt.solve(m, time_limit=1)
    assert "best" in capfd.readouterr().err


def test_solve_leaves_the_structure_as_it_was():
    m = pricing(random_mlp([1, 6, 1]))

    def structure():
        parts = [(part.name, part.active) for part in m.component_data_objects()]
        return parts, [(v.bounds, v.fixed) for v in m.component_data_objects(pyo.Var)]

    before = structure()
    emlopt.solve(m)
    assert structure() == before
