"""Claims that the last bits decide, against enumeration with `pyo.value` and the models' own `predict`."""

from itertools import product
from operator import eq, ge

import lightgbm
import numpy as np
import pyomo.environ as pyo
import pytest
import torch
import xgboost
from hosts import SOLVERS, random_mlp, solve_plainly, values
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import emlopt
from emlopt import tuning
from emlopt.modeling.expressions import evaluate

METHODS = ["auto", "milp"]
SUMS = {
    "two terms": lambda a, b: 0.05 * a + 0.05 * b - 0.3,
    "nested": lambda a, b: (a - 3) / 10 + 0.35,
    "cancelling": lambda a, b: 0.15 * a - 0.05 * b,
    "whole": lambda a, b: (a + b) * 1.0,
}


def stepped(seed, whole=False):
    """Its thresholds are halfway between tenths, or between odd numbers."""
    random = np.random.default_rng(seed)
    points = 2.0 * random.integers(0, 12, (80, 1)) + 1 if whole else random.uniform(0, 1.5, (80, 1)).round(1)
    model = HistGradientBoostingRegressor(max_iter=4, learning_rate=1, min_samples_leaf=2)
    return model.fit(points, random.normal(size=80))


def lattice_model(kind, seed):
    model, m = stepped(seed, kind == "whole"), pyo.ConcreteModel()
    m.a, m.b = (pyo.Var(domain=pyo.Integers, bounds=(0, 12)) for _ in range(2))
    entry = SUMS[kind](m.a, m.b)
    m.p = emlopt.Predictor(model, [entry])
    m.goal = pyo.Objective(expr=m.p.output + (-1) ** seed * (0.02 * m.a + 0.011 * m.b))
    points, inputs = list(product(range(13), repeat=2)), []
    for m.a.value, m.b.value in points:
        inputs.append([pyo.value(entry)])
    m.a.value = m.b.value = None
    best = (model.predict(inputs) + (-1) ** seed * np.array(points) @ [0.02, 0.011]).min()
    return m, best, lambda: model.predict([[pyo.value(entry)]])[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", SUMS)
@pytest.mark.parametrize("listed", [True, False])
def test_a_sum_of_integers_on_a_threshold_goes_where_pyomo_puts_it(listed, kind, method, monkeypatch):
    if not listed:
        monkeypatch.setattr(tuning, "SUM_TABLE_MOST_POINTS", 0)
    for seed in range(3):
        m, best, predicted = lattice_model(kind, seed)
        result = emlopt.solve(m, gap=1e-9, method=method)
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-9))
        assert m.p.output.value == pytest.approx(predicted(), abs=1e-12)


@pytest.mark.parametrize("kind", SUMS)
def test_formulate_is_exact_on_such_a_sum_or_says_how_far_it_can_be(kind):
    for seed in range(4):
        m, best, predicted = lattice_model(kind, seed)
        error = emlopt.formulate(m)
        assert best - error - 1e-6 <= solve_plainly(m) <= best + 1e-6
        assert abs(m.p.output.value - predicted()) <= error + 1e-6
        assert error == 0 or kind in ("two terms", "cancelling")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_a_network_that_feeds_trees_stays_on_the_side_that_it_claims(seed, method):
    net, trees, m = random_mlp([2, 5, 1], seed), stepped(seed), pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-2, 2))
    m.first = emlopt.Predictor(net, m.x)
    m.second = emlopt.Predictor(trees, [m.first.output])
    m.goal = pyo.Objective(expr=m.second.output + 0.1 * m.first.output)
    result = emlopt.solve(m, method=method)
    sampled = net.predict(np.random.default_rng(0).uniform(-2, 2, (5000, 2)))
    assert result.status == "optimal"
    assert result.bound <= (trees.predict(sampled[:, None]) + 0.1 * sampled).min()
    assert m.second.output.value == pytest.approx(trees.predict(net.predict([values(m.x)])[:, None])[0])


def float32_model(kind, size, seed):
    """The model and its predictions on a grid of 6 by 6 integers."""
    points = np.array(list(product(range(6), repeat=2)), dtype=float)
    if kind == "xgboost":
        target = size * (2 + np.sin(points @ np.random.default_rng(seed).normal(size=2)))
        model = xgboost.XGBRegressor(n_estimators=8, max_depth=3, n_jobs=1).fit(points, target)
        return model, points, model.predict(points).astype(float)
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(2, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1)).requires_grad_(False)
    model[2].weight *= size
    return model, points, np.array([model(row[None]).item() for row in torch.tensor(points).float()])


def cheapest(model, relation, level, domain=pyo.Integers):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), domain=domain, bounds=(0, 5))
    m.p = emlopt.Predictor(model, m.x)
    m.keep = pyo.Constraint(expr=relation(m.p.output, level))
    m.cost = pyo.Objective(expr=m.x[0] + 1.1 * m.x[1])
    return m


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kind", "size"), [("xgboost", 1), ("xgboost", 1e5), ("torch", 1e4)])
def test_a_level_is_met_exactly_where_the_float32_prediction_meets_it(kind, size, method):
    for seed in range(2):
        model, points, predicted = float32_model(kind, size, seed)
        top, middle = float(predicted.max()), float(np.sort(predicted)[24])
        # Only the model's own sum can tell that a level is this much too high for a point.
        hair, costs = max(1e-8 * size, 2e-6), points @ [1, 1.1]
        for relation, level in ((ge, top), (eq, middle), (ge, middle + hair), (ge, top + hair)):
            result, met = emlopt.solve(cheapest(model, relation, level), method=method), relation(predicted, level)
            if met.any():
                assert (result.status, result.objective) == ("optimal", pytest.approx(costs[met].min()))
            else:
                assert result.status == "infeasible"


def test_formulate_leaves_room_for_a_float32_sum():
    for seed in range(3):
        model, points, predicted = float32_model("xgboost", 1e5, seed)
        m = cheapest(model, eq, float(predicted.max()))
        assert 0 < emlopt.formulate(m) < 1
        assert solve_plainly(m) == pytest.approx((points @ [1, 1.1])[predicted == predicted.max()].min())


@pytest.mark.parametrize("seed", range(3))
def test_a_float32_network_meets_an_active_limit_by_its_own_prediction(seed):
    model, _, predicted = float32_model("torch", 1e5, seed)
    level = float(predicted[0] + predicted.max()) / 2
    m = cheapest(model, ge, level, pyo.Reals)
    assert emlopt.solve(m).status == "optimal"
    assert model(torch.tensor(values(m.x)[None]).float()).item() >= level - 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_xgboost_on_xgboost_splits_at_the_first_ones_own_predictions(method):
    for seed in range(3):
        first, _, middle = float32_model("xgboost", 1, seed)
        second = xgboost.XGBRegressor(n_estimators=4, learning_rate=1, n_jobs=1)
        second.fit(middle[:, None], np.random.default_rng(seed).normal(size=len(middle)))
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(2), domain=pyo.Integers, bounds=(0, 5))
        m.first = emlopt.Predictor(first, m.x)
        m.second = emlopt.Predictor(second, [m.first.output])
        m.goal = pyo.Objective(expr=m.second.output)
        result = emlopt.solve(m, method=method)
        assert (result.status, result.objective) == ("optimal", pytest.approx(second.predict(middle[:, None]).min()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("origin", [0, 10**7])
def test_a_side_that_rounding_has_moved_is_still_met(origin, method):
    net, m = random_mlp([2, 8, 1]), pyo.ConcreteModel()
    m.x, m.count = pyo.Var(bounds=(-1, 1)), pyo.Var(domain=pyo.Integers, bounds=(origin, origin + 1))
    m.used = pyo.Param(initialize=0.1 + 0.2, mutable=True)
    m.p = emlopt.Predictor(net, [m.x, m.count - origin])
    m.stock = pyo.Constraint(expr=3402.617 * m.count + m.used == 3402.617 * origin + 0.3)
    m.goal = pyo.Objective(expr=m.p.output)
    result = emlopt.solve(m, method=method)
    best = net.predict(np.column_stack([np.linspace(-1, 1, 20001), np.zeros(20001)])).min()
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-3))


@pytest.mark.parametrize("solver", SOLVERS)
def test_products_of_a_point_and_of_large_values(solver):
    m = pyo.ConcreteModel()
    m.point, m.large, m.y = pyo.Var(bounds=(0.3, 0.3)), pyo.Var(bounds=(1.9e7, 2.1e7)), pyo.Var(bounds=(0, 9))
    m.cap = pyo.Constraint(expr=m.y + 2 * m.point * m.point + 1e-15 * m.large * m.large <= 1)
    m.goal = pyo.Objective(expr=m.y, sense=pyo.maximize)
    assert emlopt.solve(m, solver).objective == pytest.approx(1 - 0.18 - 0.361, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_small_excess_counts_among_large_weights(solver):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(4), domain=pyo.Binary)
    m.cap = pyo.Constraint(expr=sum((1e10 + extra) * m.x[i] for i, extra in enumerate([2, 4, -1, 6])) <= 2e10 + 1)
    m.goal = pyo.Objective(expr=sum(gain * m.x[i] for i, gain in enumerate([5, 6, 2, 6.5])), sense=pyo.maximize)
    assert emlopt.solve(m, solver).objective == 7


def test_scip_neither_stops_at_its_infinity_nor_probes_an_optimum_away():
    m = pyo.ConcreteModel()
    m.y = pyo.Var(bounds=(0, None))
    m.goal = pyo.Objective(expr=m.y**2, sense=pyo.maximize)
    assert emlopt.solve(m, "scip", 5).status == "unbounded"
    random, m = np.random.default_rng(56), pyo.ConcreteModel()
    points = 0.1 * random.uniform(-1, 1, (60, 2)).round(3)
    model = GradientBoostingRegressor(n_estimators=5, learning_rate=0.5, random_state=0)
    model.fit(points, 200 + 10 * random.normal(size=60))
    m.x = pyo.Var(bounds=(-0.1, 0.1))
    m.p = emlopt.Predictor(model, [m.x, 0.0])
    m.goal = pyo.Objective(expr=m.p.output, sense=pyo.maximize)
    best = model.predict(np.column_stack([np.linspace(-0.1, 0.1, 2001), np.zeros(2001)])).max()
    assert emlopt.solve(m, "scip", method="milp").objective == pytest.approx(best)


@pytest.mark.parametrize(("low", "high"), [(2e7, 4e7), (1.7e9, 1.7e9 + 86400), (1e9, 3e9), (1e-6, 3e-6)])
def test_formulate_holds_for_an_input_of_any_size(low, high):
    net, m = random_mlp([2, 8, 1], 3), pyo.ConcreteModel()
    net.coefs_[0][0] *= 2 / (high - low)
    net.intercepts_[0] -= net.coefs_[0][0] * (low + high) / 2
    m.when, m.x = pyo.Var(bounds=(low, high)), pyo.Var(bounds=(0.5, 0.5))
    m.p = emlopt.Predictor(net, [m.when, m.x])
    m.goal = pyo.Objective(expr=m.p.output)
    assert emlopt.formulate(m) == 0
    best = net.predict(np.column_stack([np.linspace(low, high, 20001), np.full(20001, 0.5)])).min()
    assert solve_plainly(m) == pytest.approx(best, abs=1e-3)
    assert emlopt.check(m) < 1e-6


@pytest.mark.parametrize("solver", ["highs", "gurobi_direct"])
@pytest.mark.parametrize("low", [0, -1])
def test_formulate_keeps_lightgbms_cell_of_zero(low, solver):
    for seed in range(5):
        random, m = np.random.default_rng(seed), pyo.ConcreteModel()
        points = random.uniform(low, 1, (600, 2)) * (random.random((600, 2)) < 0.4)
        model = lightgbm.LGBMRegressor(n_estimators=10, num_leaves=6, verbose=-1, n_jobs=1)
        model.fit(points, 3 * (points[:, 0] == 0) + (points[:, 1] > 0) - points.sum(axis=1))
        m.x = pyo.Var(range(2), bounds=(low, 1))
        m.p = emlopt.Predictor(model, m.x)
        m.goal = pyo.Objective(expr=m.p.output + 0.1 * (-1) ** seed * m.x[0], sense=pyo.maximize)
        assert emlopt.formulate(m) == 0
        assert solve_plainly(m, solver) >= model.predict(points[points[:, 0] == 0]).max() - 1e-6
        assert emlopt.check(m) < 1e-6


def test_formulate_keeps_every_price_of_a_ladder_that_an_equation_gives():
    prices, m = np.arange(1, 16) / 4, pyo.ConcreteModel()
    model = xgboost.XGBRegressor(n_estimators=3, learning_rate=1, reg_lambda=0, n_jobs=1)
    model.fit(prices[:, None], -((prices - 2) ** 2))
    m.price, m.chosen = pyo.Var(bounds=(0, 4)), pyo.Var(range(15), domain=pyo.Binary)
    m.one = pyo.Constraint(expr=sum(m.chosen.values()) == 1)
    m.ladder = pyo.Constraint(expr=m.price == sum(float(price) * m.chosen[i] for i, price in enumerate(prices)))
    m.p = emlopt.Predictor(model, m.price)
    m.goal = pyo.Objective(expr=m.p.output, sense=pyo.maximize)
    emlopt.formulate(m)
    assert solve_plainly(m) == pytest.approx(0, abs=1e-5)
    assert m.price.value == pytest.approx(2)


@given(st.lists(st.floats(-1e3, 1e3), min_size=6, max_size=6), st.integers(-99, 99))
def test_an_expression_has_pyomos_value_to_the_last_bit(numbers, whole):
    m = pyo.ConcreteModel()
    m.x, m.k = pyo.Var(initialize=numbers[0]), pyo.Var(domain=pyo.Integers, initialize=whole)
    m.share = pyo.Param(initialize=numbers[1], mutable=True)
    m.part = pyo.Expression(expr=numbers[2] * m.x + m.share * m.k + numbers[3])
    expression = (m.part - numbers[4]) / 7 + numbers[5] * m.k + m.part
    expected = pyo.value(expression)
    assert evaluate(expression) == expected
    m.x.value = m.k.value = None
    assert evaluate(expression, {id(m.x): numbers[0], id(m.k): float(whole)}) == expected


def test_many_sums_beside_xgboosts_thresholds_match_a_dynamic_programme():
    """XGBoost splits at values of its data, so each sum that equals one is a float32 step from the threshold."""
    random, rows, m = np.random.default_rng(4), 30, pyo.ConcreteModel()
    points = random.integers(0, 12, (200, 1)) / 10
    model = xgboost.XGBRegressor(n_estimators=6, max_depth=3, n_jobs=1).fit(points, np.sin(9 * points[:, 0]))
    m.x = pyo.Var(range(rows), range(2), domain=pyo.Integers, bounds=(0, 2))
    m.p = emlopt.Predictor(model, [[0.1 * m.x[i, 0] + 0.3 * m.x[i, 1] + i % 4 / 10] for i in range(rows)])
    m.budget = pyo.Constraint(expr=sum(m.x.values()) <= rows)
    m.goal = pyo.Objective(expr=sum(m.p.output.values()), sense=pyo.maximize)
    best, choices = np.zeros(rows + 1), np.array(list(product(range(3), repeat=2)))
    for i in range(rows):
        gains = zip(choices.sum(axis=1), model.predict((choices @ [0.1, 0.3] + i % 4 / 10)[:, None]), strict=True)
        best = np.max([np.append(np.full(used, -np.inf), best[: rows + 1 - used]) + gain for used, gain in gains], 0)
    result = emlopt.solve(m, gap=1e-6)
    assert (result.status, result.objective) == ("optimal", pytest.approx(best[-1]))


def test_formulate_keeps_the_thin_cell_between_the_thresholds_of_two_models():
    rising, falling = (
        HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1).fit([[1.0], [end]], heights)
        for end, heights in ((2.0, [0, 1]), (2.0 + 4e-7, [1, 0]))
    )
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(1, 2))
    m.p, m.q = emlopt.Predictor(rising, [m.x]), emlopt.Predictor(falling, [m.x])
    m.goal = pyo.Objective(expr=m.p.output + m.q.output, sense=pyo.maximize)
    assert emlopt.formulate(m) == 0
    pyo.SolverFactory("highs").solve(m)
    assert [pyo.value(m.goal), rising.predict([[m.x.value]])[0], falling.predict([[m.x.value]])[0]] == pytest.approx(
        [2, 1, 1]
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_time_stamp_leaves_a_threshold_without_breaking_another_models_equation(method):
    start, day = 1.7e9, 86400.0
    step = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)
    step.fit([[0.0], [1.0]], [0, 1])
    line = LinearRegression().fit([[start, 0], [start + day, 0], [start, 1]], [0, 3, 0.1])
    m = pyo.ConcreteModel()
    m.time, m.other = pyo.Var(bounds=(start, start + day)), pyo.Var(bounds=(0, 10))
    m.p, m.q = emlopt.Predictor(step, [(m.time - start) / day]), emlopt.Predictor(line, [m.time, m.other])
    m.late, m.level = pyo.Constraint(expr=m.p.output == 1), pyo.Constraint(expr=m.q.output == 2)
    m.goal = pyo.Objective(expr=m.time)
    result = emlopt.solve(m, method=method)
    assert (result.status, (m.time.value - start) / day) == ("optimal", pytest.approx(0.5, abs=1e-2))
    assert step.predict([[(m.time.value - start) / day]]) == pytest.approx([1])
    assert line.predict([[m.time.value, m.other.value]]) == pytest.approx([2])


@pytest.mark.parametrize("shift", range(6))
def test_a_sum_whose_large_terms_cancel_clears_a_threshold_at_zero(shift):
    step = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1).fit([[-1.0], [1.0]], [1, 0])
    m = pyo.ConcreteModel()
    m.a, m.b = pyo.Var(domain=pyo.Integers, bounds=(2e5, 4e5)), pyo.Var(bounds=(1900, 2100))
    entry = 111.43 * m.a - 133448.5 * m.b + 233467812.3 + shift / 7
    m.p = emlopt.Predictor(step, [entry])
    m.low = pyo.Constraint(expr=m.p.output >= 0.5)
    m.goal = pyo.Objective(expr=m.b - m.a)
    result = emlopt.solve(m, gap=1e-8, method="milp")
    assert (result.status, m.a.value) == ("optimal", 4e5)
    assert -1e-2 < pyo.value(entry) <= 0


@pytest.mark.parametrize("method", METHODS)
def test_an_equation_is_met_as_closely_as_an_input_far_from_zero_allows(method):
    far, m = 3e7, pyo.ConcreteModel()
    line = LinearRegression().fit([[far, 0], [far + 1, 0], [far, 1]], [0, 0.7, 0.003])
    m.k, m.x = pyo.Var(domain=pyo.Integers, bounds=(far - 1, far + 1)), pyo.Var(bounds=(0, 100))
    m.p = emlopt.Predictor(line, [m.k, m.x])
    m.level = pyo.Constraint(expr=m.p.output == 0.1234567891)
    m.goal = pyo.Objective(expr=m.x * m.p.output)
    result = emlopt.solve(m, method=method)
    assert (result.status, m.k.value, m.x.value) == ("optimal", far, pytest.approx(0.1234567891 / 0.003, rel=1e-5))
