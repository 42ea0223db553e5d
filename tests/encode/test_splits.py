"""Exact splits: thresholds, ties, integers and pinned inputs, against the libraries' own predictions."""

import itertools

import lightgbm as lgb
import numpy as np
import pyomo.environ as pyo
import pytest
import xgboost as xgb
from hosts import SOLVERS, assert_feasible, grid, solve_plainly, values
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import emlopt

pytestmark = pytest.mark.filterwarnings("ignore")
LIBRARIES = {
    "forest": lambda n=5: RandomForestRegressor(n, max_depth=4, bootstrap=False, max_features=1, random_state=0),
    "boosting": lambda n=5: GradientBoostingRegressor(n_estimators=n, learning_rate=1.0, random_state=0),
    "histogram": lambda n=5: HistGradientBoostingRegressor(max_iter=n, learning_rate=1.0, min_samples_leaf=1),
    "lightgbm": lambda n=5: lgb.LGBMRegressor(
        n_estimators=n, learning_rate=1.0, min_child_samples=1, min_data_in_bin=1, num_leaves=8, verbose=-1, n_jobs=1
    ),
    "xgboost": lambda n=5: xgb.XGBRegressor(n_estimators=n, learning_rate=1.0, max_depth=3, reg_lambda=0, n_jobs=1),
    "scaled xgboost": lambda n=5: make_pipeline(StandardScaler(), LIBRARIES["xgboost"](n)),
}
each_library = pytest.mark.parametrize("library", LIBRARIES)
# With one decision a row is collapsed to steps, and with two it is written tree by tree.
each_route = pytest.mark.parametrize("free", [1, 2])


def step(library, left=0.7, right=1.9, rising=True):
    """Steps between 0 and 10 in the first feature, and by 1 in the second."""
    points = np.tile(grid([left, right], [0.0, 1.0]), (8, 1))
    return LIBRARIES[library]().fit(points, 10.0 * ((points[:, 0] == right) == rising) + points[:, 1])


def last_left(model, low=0.7, high=1.9):
    """The last float on the left of the step, by bisection on the library's own predictions."""
    start = model.predict([[low, 1.0]])[0]
    while np.nextafter(low, high) < high:
        middle = (low + high) / 2
        low, high = (middle, high) if model.predict([[middle, 1.0]])[0] == start else (low, middle)
    return low


def host(model, free, **first):
    m = pyo.ConcreteModel()
    m.x, m.other, m.y = pyo.Var(**first), pyo.Var(bounds=(0, 1)), pyo.Var()
    m.trees = emlopt.Predictor(model, [m.x, m.other], m.y)
    if free == 1:
        m.other.fix(1)
    return m


def solved(m, model, objective, sense=pyo.maximize, **options):
    m.del_component("goal")
    m.goal = pyo.Objective(expr=objective, sense=sense)
    result = emlopt.solve(m, **options)
    assert result.status == "optimal"
    assert m.y.value == pytest.approx(model.predict([[m.x.value, m.other.value]])[0], abs=1e-5)
    assert_feasible(m)
    return result.objective


@each_route
@each_library
@pytest.mark.parametrize("rising", [False, True])
def test_an_optimum_on_a_threshold_is_at_the_wall_of_its_cell(library, rising, free):
    model = step(library, rising=rising)
    m, edge = host(model, free, bounds=(0, 3)), last_left(model)
    solved(m, model, m.y - m.x if rising else m.y + m.x)
    assert edge < m.x.value < edge + 1e-10 if rising else edge - 1e-10 < m.x.value <= edge


@each_route
@each_library
@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
@pytest.mark.parametrize("pin", ["bounds", "equation", "through another Var"])
def test_an_input_pinned_to_a_threshold(library, pin, sense, free):
    model = step(library)
    # XGBoost's threshold is the first value on the right, and the others' is the last on the left.
    at = 1.9 if "xgboost" in library else last_left(model)
    m = host(model, free, bounds=(at, at) if pin == "bounds" else (0, 3))
    m.twin = pyo.Var(bounds=(0, 3))
    m.pin = pyo.Constraint(expr=(m.twin if pin == "through another Var" else m.x) == at)
    m.same = pyo.Constraint(expr=m.twin == m.x)
    truth = model.predict([[at, 1.0 if free == 1 or sense == pyo.maximize else 0.0]])[0]
    assert solved(m, model, m.y, sense) == pytest.approx(truth, abs=1e-5)


@each_route
@each_library
def test_a_constraint_that_ends_on_a_threshold_does_not_reach_past_it(library, free):
    model = step(library, rising="xgboost" not in library)
    m = host(model, free, bounds=(0, 3))
    m.spare = pyo.Var(bounds=(0, 1))
    reach = m.x - m.spare >= 1.9 if "xgboost" in library else m.x + m.spare <= last_left(model)
    m.limit = pyo.Constraint(expr=reach)
    assert solved(m, model, m.y) == pytest.approx(1, abs=1e-4)


@each_route
@each_library
def test_a_cell_thinner_than_any_tolerance_is_not_lost(library, free):
    points = np.tile(grid(1e-4 + np.array([-1e-4, -3e-7, 0, 3e-7, 5]), [0.0, 1.0]), (8, 1))
    model = LIBRARIES[library](8).fit(points, 10.0 * (points[:, 0] == 1e-4) + points[:, 1])
    m = host(model, free, bounds=(0, 5))
    assert solved(m, model, m.y) == pytest.approx(model.predict(points).max(), abs=1e-5)


@each_route
def test_lightgbm_splits_a_binary_feature_at_1e_35(free):
    model = step("lightgbm", 0.0, 1.0)
    assert "1.0000000180025095e-35" in model.booster_.model_to_string()
    for domain in (pyo.Binary, pyo.UnitInterval):
        m = host(model, free, domain=domain)
        assert solved(m, model, m.y - 100 * m.x) == pytest.approx(1 if domain is pyo.Binary else 11)
        assert solved(m, model, m.y + 100 * m.x, pyo.minimize) == pytest.approx(2 - free, abs=1e-6)


@each_route
@pytest.mark.parametrize("solver", SOLVERS)
def test_xgboost_goes_left_only_below_an_integer(free, solver):
    model = step("xgboost", 3.0, 4.0, rising=False)
    m = host(model, free, domain=pyo.Integers, bounds=(0, 9))
    assert solved(m, model, m.y + m.x, solver=solver) == pytest.approx(14)
    assert m.x.value == 3


@each_route
@each_library
def test_two_models_cannot_take_opposite_sides_of_one_threshold(library, free):
    rising, falling = step(library), step(library, rising=False)
    m = host(rising, free, bounds=(0, 3))
    m.second = emlopt.Predictor(falling, [m.x, m.other])
    assert solved(m, rising, m.y + m.second.output) == pytest.approx(12, abs=1e-4)


@each_route
def test_two_trees_cannot_take_opposite_sides_of_one_threshold(free):
    model = step("forest")
    model.estimators_ = [model.estimators_[0], step("forest", rising=False).estimators_[0]]
    model.n_estimators = 2
    m = host(model, free, bounds=(0, 3))
    assert solved(m, model, m.y) == pytest.approx(6)


@each_route
@each_library
def test_an_input_with_no_bounds(library, free):
    model = step(library)
    m = host(model, free)
    assert solved(m, model, m.y) == pytest.approx(11, abs=1e-4)
    m.floor = pyo.Constraint(expr=m.x >= 1000 + m.other)
    assert solved(m, model, m.y + m.x, pyo.minimize) == pytest.approx(1014 - 2 * free, abs=0.2)
    with pytest.raises(emlopt.EmloptError, match="x, an input of trees, is unbounded"):
        solved(m, model, m.y + m.x)


def test_a_constant_tree_and_a_feature_that_no_tree_uses():
    points = grid([0.0, 1.0], [0.0, 1.0])
    for targets, best in ((np.full(4, 7.0), 7), (points[:, 1], 1)):
        model = DecisionTreeRegressor().fit(points, targets)
        m = host(model, 2)
        assert solved(m, model, m.y) == best


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(list(LIBRARIES)), st.sampled_from([1e-3, 1.0, -250.0]), st.booleans())
def test_whole_decisions_under_a_budget_match_enumeration(seed, library, unit, formulated):
    random = np.random.default_rng(seed)
    counts = np.array(list(itertools.product(range(5), repeat=3)))
    model = LIBRARIES[library]().fit(unit * counts + 2, random.normal(size=len(counts)))
    prices = random.integers(1, 4, 3)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), domain=pyo.Integers, bounds=(0, 4))
    m.trees = emlopt.Predictor(model, [unit * x + 2 for x in m.x.values()])
    m.budget = pyo.Constraint(expr=sum(int(price) * x for price, x in zip(prices, m.x.values(), strict=True)) <= 9)
    m.goal = pyo.Objective(expr=m.trees.output + 0.1 * m.x[0], sense=pyo.maximize)
    best = (model.predict(unit * counts + 2) + 0.1 * counts[:, 0])[counts @ prices <= 9].max()
    if formulated:
        assert emlopt.formulate(m) == 0
    assert (solve_plainly(m) if formulated else emlopt.solve(m, gap=1e-7).objective) == pytest.approx(best, abs=1e-5)


@each_library
@pytest.mark.parametrize("solver", ["highs", "gurobi_direct"])
def test_formulated_trees_are_true_at_the_plain_solvers_point(library, solver):
    random = np.random.default_rng(0)
    points = random.uniform(0, 10, (60, 3))
    model = LIBRARIES[library]().fit(points, points.sum(axis=1) + random.normal(size=60))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 10))
    m.trees = emlopt.Predictor(model, m.x)
    m.goal = pyo.Objective(expr=m.trees.output - sum(m.x.values()), sense=pyo.maximize)
    exact = emlopt.solve(m).objective
    emlopt.formulate(m)
    assert solve_plainly(m, solver) == pytest.approx(exact, abs=2e-3)
    assert m.trees.output.value == pytest.approx(model.predict([values(m.x)])[0], abs=1e-4)
