"""`within=` and ensembles, against Delaunay triangulations and the members' own predictions."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hosts import box_model, grid, random_mlp, solve_plainly, values
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import emlopt

RANDOM = np.random.default_rng(0)
BLOBS = np.vstack([RANDOM.normal(centre, 0.15, (60, 2)) for centre in (-0.6, 0.6)])
PLANE = grid(*[np.linspace(-1.2, 1.2, 601)] * 2)


def limited(net, count=2, **trust):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(count))
    m.net = emlopt.Predictor(net, m.x, **trust)
    m.goal = pyo.Objective(expr=m.net.output, sense=pyo.maximize)
    return m


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("within", ["box", "hull", 2])
def test_the_optimum_is_the_best_point_of_the_region(within, seed):
    parts = {
        "box": [grid(*np.transpose([BLOBS.min(axis=0), BLOBS.max(axis=0)]))],
        "hull": [BLOBS],
        2: np.split(BLOBS, 2),
    }
    regions, net = [Delaunay(part) for part in parts[within]], random_mlp([2, 8, 8, 1], seed)
    m = limited(net, within=within, data=BLOBS)
    result = emlopt.solve(pickle.loads(pickle.dumps(m)))
    inside = np.any([region.find_simplex(PLANE) >= 0 for region in regions], axis=0)
    assert 0 <= result.bound - net.predict(PLANE[inside]).max() < 0.03
    emlopt.formulate(m)
    assert solve_plainly(m) == pytest.approx(result.objective, abs=2e-4)
    assert min((ConvexHull(part).equations @ [*values(m.x), 1]).max() for part in parts[within]) <= 1e-6
    assert within == "box" or not result.outside_data


def test_a_linear_model_ends_on_a_training_point_in_many_dimensions():
    points = RANDOM.normal(size=(80, 9)) * 10.0 ** np.arange(-4, 5)
    model = LinearRegression().fit(points, RANDOM.normal(size=80))
    assert emlopt.solve(limited(model, 9, within=points)).objective == pytest.approx(model.predict(points).max())


def test_the_result_says_when_a_solution_leaves_the_data():
    m = limited(LinearRegression().fit(BLOBS, BLOBS @ [1, -1]), data=BLOBS)
    m.x.setlb(-0.5), m.x.setub(0.5)
    assert "outside the training data: net" in str(emlopt.solve(m))
    m.level = pyo.Constraint(expr=m.x[0] == m.x[1])
    assert emlopt.solve(m).outside_data == ()


def test_each_row_is_held_to_the_data_of_its_own_label_and_constants():
    table = pd.DataFrame({"shop": ["a"] * 3 + ["b"] * 3, "heat": [0, 0, 10] * 2, "price": [1, 2, 4, 5, 6, 9.0]})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough"), Ridge())
    model.fit(table, table.price)
    m = pyo.ConcreteModel()
    m.price = pyo.Var(range(3))
    rows = pd.DataFrame({"price": list(m.price.values()), "shop": ["a", "b", "b"], "heat": [5, 0, 99]})
    m.sales = emlopt.Predictor(model, rows, within=table.assign(target=0))
    m.goal = pyo.Objective(expr=sum(m.price.values()), sense=pyo.maximize)
    assert emlopt.solve(m).outside_data == ("sales[2]",)
    assert values(m.price) == pytest.approx([3, 6, 9])


@pytest.mark.parametrize(
    ("trust", "message"),
    [
        ({"within": "hull"}, "needs the training data"),
        ({"within": "ball", "data": BLOBS}, "'ball'"),
        ({"within": BLOBS[:, :1]}, r"shape \(120, 1\)"),
        ({"within": [["a", "b"]]}, "not numeric"),
        ({"within": [[1, np.inf]]}, "infinite"),
    ],
)
def test_a_bad_region_is_refused(trust, message):
    with pytest.raises(emlopt.EmloptError, match=message):
        limited(random_mlp([2, 3, 1]), **trust)


@given(st.integers(1, 9), st.sampled_from(["mean", "min", "max", "median", 0.1, 0.25, 0.9]), st.integers(0, 10**6))
def test_an_ensemble_is_optimised_as_numpy_combines_it(count, combine, seed):
    members, points = [random_mlp([1, 4, 1], seed + i) for i in range(count)], np.linspace(-1, 1, 20001)[:, None]
    each = np.array([member.predict(points) for member in members])
    combined = getattr(np, combine)(each, axis=0) if isinstance(combine, str) else np.quantile(each, combine, axis=0)
    result = emlopt.solve(box_model(emlopt.Ensemble(members, combine), 1))
    assert result.objective == pytest.approx(combined.max(), abs=1e-3)


def test_members_of_different_kinds_and_a_retrained_one():
    target = np.sin(3 * BLOBS).sum(axis=1)
    members = [
        random_mlp([2, 5, 1]),
        GradientBoostingRegressor(n_estimators=8).fit(BLOBS, target),
        Ridge().fit(BLOBS, target),
    ]
    m = box_model(emlopt.Ensemble(members, "min"), 2, -1.2, 1.2).clone()
    for _ in range(2):
        worst = np.min([member.predict(PLANE) for member in members], axis=0).max()
        assert emlopt.solve(m).objective == pytest.approx(worst, abs=0.02)
        members[2].fit(BLOBS, -target - 1)


def test_members_share_the_labels_that_all_know_and_take_missing_values():
    table = pd.DataFrame({"shop": list("abcabc"), "heat": [1, 2, np.nan, 4, 5, 6], "price": [1, 2, 3, 4, 5, 7.0]})
    columns = make_column_transformer((OneHotEncoder(), ["shop"]), remainder=SimpleImputer())
    members = [
        pickle.loads(pickle.dumps(make_pipeline(columns, Ridge()))).fit(t, t.price**2)
        for t in (table, table[table.shop != "a"])
    ]
    m = pyo.ConcreteModel()
    m.price = pyo.Var(bounds=(1, 3))
    m.sales = emlopt.Predictor(emlopt.Ensemble(members), {"shop": "c", "heat": None, "price": m.price})
    m.goal = pyo.Objective(expr=m.sales.output, sense=pyo.maximize)
    assert emlopt.solve(m).objective == pytest.approx(np.mean([member.predict(table[2:3]) for member in members]))
    with pytest.raises(emlopt.EmloptError, match="'a', a label"):
        emlopt.Predictor(emlopt.Ensemble(members), {"shop": "a", "heat": 1, "price": m.price})


def test_a_class_is_required_of_the_mean_probability():
    members = [LogisticRegression(C=strength).fit(BLOBS, BLOBS[:, 0] > 0.5) for strength in (0.3, 30)]
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(-2, 4))
    m.both = emlopt.Predictor(emlopt.Ensemble(members), [m.x, 0])
    m.both.require_class(True)
    m.goal = pyo.Objective(expr=m.x)
    emlopt.solve(m)
    assert 0.5 < np.mean([member.predict_proba([[m.x.value, 0]])[0, 1] for member in members]) < 0.501


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "no members"),
        (([Ridge()], "worst"), "'min' where"),
        (([random_mlp([2, 1]), random_mlp([2, 2])],), "differ"),
    ],
)
def test_a_bad_ensemble_is_refused(arguments, message):
    with pytest.raises(emlopt.EmloptError, match=message):
        box_model(emlopt.Ensemble(*arguments), 2)
