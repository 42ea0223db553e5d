"""Random small problems: every method, the plain MILP and a second back-end must agree."""

from contextlib import suppress

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import assert_feasible, random_mlp, values
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

import emlopt
from emlopt import tuning
from emlopt.methods.decomposition import method as decomposition
from emlopt.methods.heuristics.neighbourhoods import Neighbourhoods
from emlopt.methods.jit_cache import compiler

pytestmark = pytest.mark.filterwarnings("ignore")

# Rows, and decisions in each.
SHAPES = {"row": (1, 3), "shared": (2, 2), "chain": (3, 1), "coupled": (4, 2), "catalogue": (4, 1), "labelled": (3, 3)}


def random_model(random, kind, inputs):
    seed = int(random.integers(10**6))
    if kind == "relu":
        return random_mlp([inputs, *random.integers(3, 7, random.integers(1, 3)), 1], seed)
    if kind == "tanh":
        return random_mlp([inputs, 2, 1], seed, "tanh")
    points = random.uniform(-2, 2, (60, inputs)).round(int(random.integers(3)))
    trees = GradientBoostingRegressor if seed % 2 else RandomForestRegressor
    return trees(n_estimators=5, max_depth=3, random_state=seed).fit(points, points[:, 0] + 3 * random.normal(size=60))


def random_problem(seed, shape, kind):
    """One of the shapes of problem that has a method of its own, with a random choice of side features."""
    random, m = np.random.default_rng(seed), pyo.ConcreteModel()
    rows, width = SHAPES[shape]
    count = width if shape == "shared" else rows * width
    m.x, m.y, m.rules = pyo.Var(range(count), bounds=(-2, 2)), pyo.Var(range(rows)), pyo.ConstraintList()
    x, model = list(m.x.values()), random_model(random, kind, width + 1)
    if random.random() < 0.4:
        x[0].domain = pyo.Integers
    for first in range(0, count if shape == "labelled" else 0, width):
        pair = [own for place, own in enumerate(x[first : first + width]) if place != seed % width]
        for variable in pair:
            variable.domain, variable.bounds = pyo.Integers, (0, 1) if seed % 4 else (-1, 2)
        if seed % 2:
            m.rules.add(sum(pair) == 1)
    inputs = [[*x[row * width % count :][:width], float(random.normal())] for row in range(rows)]
    for row in range(1, rows if shape == "chain" else 0):
        inputs[row][-1] = 0.5 * m.y[row - 1] + 0.1
    if shape == "shared":
        inputs[1][:2] = x[1], 1 - 0.7 * x[0]
    m.learned = emlopt.Predictor(model, inputs, m.y)

    def mix(variables):
        return sum(float(random.normal()) * variable for variable in variables)

    objective = mix(m.y.values()) + 0.3 * (random.random() < 0.6) * mix(x) + 20
    if random.random() < 0.6:
        m.rules.add(mix(x) <= float(random.normal()))
    if random.random() < 0.2 and count > 1:
        m.rules.add(mix(x) == 0.3)
    if random.random() < 0.4:
        typical = model.predict(random.uniform(-2, 2, (rows, width + 1))).sum()
        m.rules.add(sum(m.y.values()) >= float(typical + 0.3 * random.normal()))
    if random.random() < 0.25:
        m.open, m.extra = pyo.Var(domain=pyo.Binary), pyo.Var(bounds=(0, None))
        m.rules.add(m.extra >= x[-1] - 3 * m.open)
        objective += 0.4 * m.open + m.extra
    if random.random() < 0.25:
        objective += x[0] * m.y[0] + 0.2 * x[-1] ** 2
    if random.random() < 0.9:
        m.goal = pyo.Objective(expr=objective)
    return m, model, inputs


def assert_methods_agree(seed, shape, kind):
    def solved(**options):
        m, model, inputs = random_problem(seed, shape, kind)
        result = emlopt.solve(m, gap=1e-5, time_limit=60, **options)
        assert result.status in ("optimal", "infeasible"), options
        if result.status == "optimal":
            assert_feasible(m)
            assert values(m.y) == pytest.approx(model.predict([[pyo.value(e) for e in row] for row in inputs]))
        return result

    # SCIP is slow on the many rounds that a curve takes, but the coupled case is too large for Gurobi's free licence.
    second = "gurobi" if kind == "tanh" and shape != "coupled" else "scip"
    results = [solved(), solved(method="milp"), solved(method="milp", solver=second)]
    assert len({result.status for result in results}) == 1
    for name in ("tree search", "decomposition", "box search", "neuron search"):
        with suppress(emlopt.UnsupportedError):
            # Alone, a method may leave a gap, but what it claims must hold.
            m = random_problem(seed, shape, kind)[0]
            results.append(emlopt.solve(m, gap=1e-5, time_limit=0.3, method=name))
            assert results[-1].method in (name, "bounds")
    objectives = [result.objective for result in results if result.objective is not None]
    assert bool(objectives) == (results[0].status == "optimal")
    assert max(result.bound for result in results) <= min(objectives, default=np.inf) + 2e-5


CASES = [
    (shape, kind, seed)
    for shape in SHAPES
    for kind, n in (("relu", 20), ("trees", 18), ("tanh", 1))
    for seed in range(n)
]


@pytest.mark.parametrize(("shape", "kind", "seed"), CASES)
def test_all_methods_find_the_same_optimum(shape, kind, seed):
    assert_methods_agree(seed, shape, kind)


@pytest.mark.parametrize(
    ("shape", "kind", "seed", "method"),
    [
        ("labelled", "trees", 1, "decomposition"),
        ("row", "relu", 0, "box search"),
        ("chain", "relu", 0, "box search"),
        ("coupled", "relu", 1, "decomposition"),
    ],
)
def test_the_result_names_its_method_and_where_the_time_went(shape, kind, seed, method):
    result = emlopt.solve(random_problem(seed, shape, kind)[0])
    assert result.method == method
    assert {"reading", method, "checking"} <= result.times.keys()
    assert sum(result.times.values()) <= result.seconds
    assert emlopt.solve(random_problem(seed, shape, kind)[0], method="milp").method == "MILP"


def test_the_milp_stands_in_until_the_search_is_compiled(monkeypatch):
    compiled = emlopt.solve(random_problem(0, "row", "relu")[0])
    monkeypatch.setattr(compiler, "runs_compiled", lambda _: False)
    result = emlopt.solve(random_problem(0, "row", "relu")[0])
    assert (result.method, result.objective) == ("MILP", pytest.approx(compiled.objective, rel=1e-4))


def test_a_second_solve_reuses_the_graph_and_starts_from_the_last_solution(monkeypatch):
    net, m = random_mlp([12, 20, 20, 1]), pyo.ConcreteModel()
    m.x, m.budget = pyo.Var(range(12), bounds=(0, 1)), pyo.Param(initialize=3, mutable=True)
    m.net = emlopt.Predictor(net, m.x)
    m.limit = pyo.Constraint(expr=sum(m.x.values()) <= m.budget)
    m.goal = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    first = emlopt.solve(m)
    m.budget = 4
    monkeypatch.setattr("emlopt.importers.trained.read_onnx", None)
    assert emlopt.solve(m, time_limit=0).objective == pytest.approx(first.objective)
    assert emlopt.solve(m).objective > first.objective


def test_neighbourhoods_improve_a_solution_that_cannot_be_proven(monkeypatch):
    net, m = random_mlp([40, 60, 60, 60, 1]), pyo.ConcreteModel()
    m.x = pyo.Var(range(40), domain=pyo.Binary, initialize=0)
    m.net = emlopt.Predictor(net, m.x)
    m.goal = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    sampled, run = net.predict(np.random.default_rng(0).integers(2, size=(100_000, 40))).max(), Neighbourhoods.step

    # Ending on the solution, and not on the clock, keeps a busy machine from deciding the test.
    def until_better_than_sampled(self, budget):
        outcome = run(self, budget)
        if -self.state.objective > sampled:
            self.state.budget.stop()
        return outcome

    monkeypatch.setattr(Neighbourhoods, "step", until_better_than_sampled)
    result = emlopt.solve(m, time_limit=30)
    assert "neighbourhoods" in result.method
    assert result.bound > result.objective > sampled


@pytest.mark.parametrize("case", [(0, "labelled", "relu"), (4, "labelled", "trees"), (8, "catalogue", "trees")])
def test_a_milp_over_the_best_cells_leaves_the_optimum_as_it_is(case, monkeypatch):
    cores, refine = [], decomposition.refine_until_proven
    monkeypatch.setattr(decomposition, "refine_until_proven", lambda *a, **k: (cores.append(1), refine(*a, **k))[1])
    monkeypatch.setattr(tuning, "CORE_FEWEST_PIECES", 0)
    monkeypatch.setattr(tuning, "PRICE_FIRST_NODES", 1)
    monkeypatch.setattr(tuning, "PRICE_NODES_IF_EXACT", 1)
    assert_methods_agree(*case)
    assert cores
