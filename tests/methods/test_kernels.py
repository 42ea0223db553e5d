"""The compiled kernels on their own: symbolic bounds against sampling, and the evaluators against each other."""

from itertools import pairwise

import numpy as np
import pyomo.environ as pyo
import pytest
from hosts import box_model, random_mlp
from scipy.sparse import csr_array
from sklearn.ensemble import GradientBoostingRegressor

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.methods.heuristics.annealing import CoolingSchedule, _flow
from emlopt.methods.heuristics.annealing_kernel import ALLOWED, Moves, anneal
from emlopt.methods.spatial import method as spatial
from emlopt.methods.spatial.circuit import DECISION, PRODUCT, TREES, true_cost
from emlopt.methods.spatial.symbolic_bounds import Region, blank_symbolic_bounds, narrow_region
from emlopt.methods.spatial.wiring import wire
from emlopt.solvers.clock import WorkClock

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = ["relu", "tanh", "logistic", "trees"]
GROUPS = 4
PLACES = 3


class WiredError(Exception):
    """Ends a solve once its circuit is known."""


def random_circuit(monkeypatch, kind, seed, domain, has_budget=False):
    """Two blocks of one model, whose outputs the cost multiplies. Returns the wired circuit and the batches."""
    random = np.random.default_rng(seed)
    width = GROUPS * PLACES // 2
    if kind == "trees":
        points = random.uniform(-1, 1, (80, width))
        model = GradientBoostingRegressor(n_estimators=5, random_state=seed).fit(points, random.normal(size=80))
    else:
        model = random_mlp([width, 8, 6, 1], seed, kind)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2 * width), domain=domain, bounds=(-1, 1))
    m.y = pyo.Var(range(2))
    x = list(m.x.values())
    m.learned = emlopt.Predictor(model, [x[:width], x[width:]], m.y)
    if has_budget:
        m.budget = pyo.Constraint(expr=sum(x) <= 0)
    m.cost = pyo.Objective(expr=m.y[0] - 2 * m.y[1] + m.y[0] * m.y[1] + 0.1 * x[0])

    def stop(original, presolved, batches):
        raise WiredError(wire(original, presolved, batches), batches)

    monkeypatch.setattr(spatial, "wire", stop)
    with pytest.raises(WiredError) as stopped:
        emlopt.solve(m, method="box search")
    return stopped.value.args


def unit_values(circuit, decisions):
    """None if the decisions are infeasible."""
    value = np.zeros(len(circuit.kind))
    value[: circuit.decisions] = decisions
    return value if true_cost(circuit, value) < np.inf else None


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_symbolic_bounds_hold_at_samples_and_are_exact_at_a_point(kind, seed, monkeypatch):
    circuit = random_circuit(monkeypatch, kind, seed, pyo.Reals, has_budget=seed == 1)[0].circuit
    count = len(circuit.kind)
    weights = csr_array((circuit.weight, circuit.source, circuit.first), (count, count))
    random = np.random.default_rng(seed)
    for radius in (2.0, 0.5, 0.1, 0.0):
        centre = random.uniform(-1, 1, circuit.decisions)
        centre *= -np.sign(centre.sum())
        lower, upper = np.clip([centre - radius, centre + radius], -1, 1)
        region = Region(
            circuit.least.copy(), circuit.most.copy(), np.isfinite(circuit.least) | np.isfinite(circuit.most)
        )
        region.lower[: circuit.decisions] = lower
        region.upper[: circuit.decisions] = upper
        assert narrow_region(circuit, region, blank_symbolic_bounds(circuit))
        # Clipping puts most coordinates at an end, where the bounds are tightest.
        shares = np.clip(random.uniform(-1, 2, (300, circuit.decisions)), 0, 1)
        samples = [unit_values(circuit, lower + share * (upper - lower)) for share in shares]
        values = np.array([value for value in samples if value is not None])
        is_own_argument = np.isin(circuit.kind, (DECISION, PRODUCT, TREES))
        arguments = np.where(is_own_argument, values, values @ weights.T + circuit.bias)
        assert (region.lower - 1e-9 <= arguments).all() and (arguments <= region.upper + 1e-9).all()
        assert radius > 0 or region.upper - region.lower == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_the_circuit_and_the_incremental_evaluator_agree(kind, seed, monkeypatch):
    wired, batches = random_circuit(monkeypatch, kind, seed, pyo.Binary)
    circuit = wired.circuit._replace(width=np.ones(len(wired.circuit.kind)))
    moves = Moves(np.arange(GROUPS * PLACES).reshape(GROUPS, PLACES), np.arange(GROUPS), 0.5)
    places = np.zeros(GROUPS, dtype=np.int64)
    incremental = np.zeros(len(circuit.kind))
    # A cold walk refuses moves, and so must undo them.
    for walk, temperature in enumerate((np.inf, 0.0, np.inf, 0.01)):
        best, best_cost = places.copy(), np.full(1, np.inf)
        _, counts = anneal(circuit, _flow(circuit), moves, places, incremental, best, best_cost, 200, temperature, walk)
        assert counts[:, ALLOWED].sum() > 0
        value = unit_values(circuit, np.eye(PLACES)[places].ravel())
        assert incremental == pytest.approx(value, abs=1e-9)
        assert best_cost[0] == pytest.approx(unit_values(circuit, np.eye(PLACES)[best].ravel())[-1], abs=1e-9)
        columns = value[wired.units]
        for batch in batches:
            assert columns[batch.outputs] == pytest.approx(evaluate(batch.graph, columns[batch.inputs]), abs=1e-9)


def cooling(stage_seconds, pause_seconds, deadline):
    """The progress after each stage of a walk of 100, and the time at its end."""
    schedule = CoolingSchedule(1000, 0.0, deadline, is_counted=True)
    now = pause_seconds
    path = []
    while schedule.progress < 1:
        schedule.advance(10, now, now + stage_seconds)
        now += stage_seconds
        path.append(schedule.progress)
    return path, now


def test_counted_cooling_ignores_the_wall_clock_unless_the_deadline_would_cut_it_short():
    assert cooling(0.001, 0.0, 10.0)[0] == cooling(0.05, 3.0, 10.0)[0] == cooling(1.0, 0.0, np.inf)[0]
    path, ended = cooling(0.5, 0.0, 10.0)
    assert ended <= 10.5 and all(0 < later - earlier < 0.06 for earlier, later in pairwise(path))


@pytest.mark.parametrize("method", ["box search", "neuron search"])
def test_a_search_charges_the_same_work_in_every_run(method, monkeypatch):
    charges = []
    charge = WorkClock.charge
    monkeypatch.setattr(WorkClock, "charge", lambda clock, work: (charges.append(work), charge(clock, work)))
    runs = []
    for _ in range(3):
        emlopt.solve(box_model(random_mlp([4, 20, 20, 1]), 4), method=method, threads=1)
        runs.append(charges.copy())
        charges.clear()
    # The first solve may also load the kernels.
    assert runs[1] == runs[2]
