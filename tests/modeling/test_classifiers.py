"""Probabilities, required classes, categories and smooth pieces."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import scikit_models
from hosts import SOLVERS, box_model, grid, random_mlp, solve_plainly, values
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf, expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import emlopt
from emlopt.graph.curves import Curve, bands

pytestmark = pytest.mark.filterwarnings("ignore")
POINTS = np.random.default_rng(0).uniform(-2, 2, (300, 2))
SIGNAL = POINTS @ [1.0, 0.6] + np.random.default_rng(1).normal(0, 0.5, 300)
CLASSIFIERS = {
    "logistic": LogisticRegression,
    "perceptron": lambda: MLPClassifier((8,), learning_rate_init=0.03, max_iter=60, random_state=0),
    "boosted": lambda: lgb.LGBMClassifier(n_estimators=12, learning_rate=0.3, num_leaves=5, verbose=-1, n_jobs=1),
    "forest": lambda: RandomForestClassifier(5, max_depth=3, random_state=0),
}


def nearest_model(classifier):
    """Move as little as possible from (-1.5, -1.5)."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-1.5, 2))
    m.classifier = emlopt.Predictor(classifier, m.x)
    m.effort = pyo.Objective(expr=m.x[0] + m.x[1] + 3)
    return m


@pytest.mark.parametrize("formulated", [False, True])
def test_a_floor_on_a_probability_costs_no_approximation(formulated):
    classifier = LogisticRegression().fit(POINTS, SIGNAL > 0)
    m = nearest_model(classifier)
    m.sure = pyo.Constraint(expr=m.classifier.output[1] >= 0.8)
    (first, second), bias = classifier.coef_[0], classifier.intercept_[0]
    effort = (logit(0.8) - bias + 1.5 * second) / first + 1.5
    if formulated:
        emlopt.formulate(m, tolerance=0.2)
    assert (solve_plainly(m) if formulated else emlopt.solve(m).objective) == pytest.approx(effort, abs=1e-7)
    assert classifier.predict_proba([values(m.x)])[0, 1] >= 0.8 - 1e-8 * formulated


def test_a_probability_past_one_is_infeasible():
    m = nearest_model(LogisticRegression().fit(POINTS, SIGNAL > 0))
    m.sure = pyo.Constraint(expr=m.classifier.output[0] >= 1.2)
    assert emlopt.solve(m).status == "infeasible"


@pytest.mark.parametrize("labels", [["no", "yes"], ["no", "yes", "more"]], ids=len)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_nearest_counterfactual_has_the_required_class(name, labels):
    classifier = CLASSIFIERS[name]().fit(POINTS, np.take(labels, np.digitize(SIGNAL, [-0.5, 1][: len(labels) - 1])))
    m, points = nearest_model(classifier), grid(*[np.linspace(-1.5, 2, 201)] * 2)
    m.classifier.require_class("yes")
    result = emlopt.solve(m)
    assert result.status == "optimal"
    assert classifier.predict([values(m.x)])[0] == "yes"
    assert values(m.classifier.output) == pytest.approx(classifier.predict_proba([values(m.x)])[0])
    assert result.objective == pytest.approx(
        points[classifier.predict(points) == "yes"].sum(axis=1).min() + 3, abs=0.04
    )


def test_the_margin_is_in_log_odds_and_an_unknown_class_is_refused():
    classifier = CLASSIFIERS["perceptron"]().fit(POINTS, np.where(SIGNAL > 0, "yes", "no"))
    m = nearest_model(classifier)
    with pytest.raises(emlopt.EmloptError, match=r"'Yes'.*Did you mean 'yes'"):
        m.classifier.require_class("Yes")
    m.classifier.require_class("yes", margin=1.5)
    emlopt.solve(copy := m.clone())
    emlopt.formulate(m)
    solve_plainly(m)
    for solved in (copy, m):
        assert classifier.predict_proba([values(solved.x)])[0, 1] == pytest.approx(expit(1.5))


def shop_pipeline():
    table, target = scikit_models.generated("mixed_gaps")
    table["id"] = [f"row {i}" for i in range(len(table))]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, scikit_models.NUMBERS), (OneHotEncoder(), scikit_models.LABELS))
    return make_pipeline(columns, Ridge()).fit(table, target), table


def test_rows_of_a_data_frame_mix_constants_gaps_and_vars():
    pipeline, table = shop_pipeline()
    rows, m = table.head(30), pyo.ConcreteModel()
    m.price, m.shop = pyo.Var(rows.index, bounds=(1, 5)), pyo.Var(domain=pyo.Integers)
    m.sales = emlopt.Predictor(pipeline, rows.assign(price=list(m.price.values()), shop=[m.shop] * 30).iloc[:, ::-1])
    m.goal = pyo.Objective(expr=sum(m.sales.output.values()))
    totals = {shop: pipeline.predict(rows.assign(price=1.0, shop=shop)).sum() for shop in (10, 20, 35)}
    assert emlopt.solve(m).objective == pytest.approx(min(totals.values()))
    assert m.shop.value == min(totals, key=totals.get)


def test_an_indexed_binary_var_chooses_exactly_one_label():
    pipeline, table = shop_pipeline()
    m = pyo.ConcreteModel()
    m.colour = pyo.Var(["red", "pink", "blue"], domain=pyo.Binary)
    m.sales = emlopt.Predictor(pipeline, {**table.iloc[0], "colour": m.colour})
    m.goal = pyo.Objective(expr=m.sales.output, sense=pyo.maximize)
    best = pipeline.predict(table.iloc[[0] * 3].assign(colour=list(m.colour))).max()
    assert emlopt.solve(m).objective == pytest.approx(best)
    assert values(m.colour).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": "gren"}, "'colour'.*'gren'.*Did you mean 'green'"),
        ({"shop": 11}, "'shop'.*11.*Choose among 10, 20, 35"),
        ({"shop": None}, "'shop'.*not trained on"),
        ({"prize": 1.0}, "no input 'prize'.*Did you mean 'price'"),
        ({"price": "high"}, "'price'.*'high'"),
        ({"colour": {"red": 1}}, "'colour'.*Binary"),
    ],
)
def test_a_bad_entry_is_named(change, message):
    pipeline, table = shop_pipeline()
    with pytest.raises(emlopt.EmloptError, match=message):
        emlopt.Predictor(pipeline, {**table.iloc[0], **change})


def test_a_bare_scaler():
    scaler = StandardScaler().fit(POINTS * [3, 5] + 1)
    assert emlopt.solve(box_model(scaler, 2)).objective == pytest.approx(scaler.transform([[1, 1]])[0, 0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_the_milp_proves_a_smooth_network_on_every_back_end(activation, solver):
    net = random_mlp([2, 3, 1], 3, activation)
    result = emlopt.solve(box_model(net, 2, -3, 3), solver, method="milp")
    assert result.status == "optimal"
    assert result.objective == pytest.approx(net.predict(grid(*[np.linspace(-3, 3, 601)] * 2)).max(), rel=1.1e-4)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(["tanh", "logistic"]), st.sampled_from([0.1, 0.01]))
def test_formulate_states_a_true_error_bound(seed, activation, tolerance):
    net = random_mlp([2, 3, 2, 1], seed, activation)
    m = box_model(net, 2, -3, 3)
    stated = emlopt.formulate(m, tolerance=tolerance)
    assert 0 < stated == m.net.encoding.error_bound[0].value < 30 * tolerance
    point = np.random.default_rng(seed).uniform(-3, 3, 2)
    m.x[0].fix(point[0]), m.x[1].fix(point[1])
    for m.goal.sense in (pyo.minimize, pyo.maximize):
        assert abs(solve_plainly(m) - net.predict([point])[0]) <= stated + 1e-6


TRUTHS = {
    Curve.sigmoid: expit,
    Curve.tanh: np.tanh,
    Curve.softplus: lambda x: np.logaddexp(x, 0),
    Curve.exp: np.exp,
    Curve.elu: lambda x: np.where(x > 0, x, np.expm1(x)),
    Curve.silu: lambda x: x * expit(x),
    Curve.gelu: lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    Curve.gelu_tanh: lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    Curve.square: np.square,
}


@settings(max_examples=400)
@given(st.sampled_from(list(Curve)), st.floats(-30, 30), st.floats(-9, 2))
def test_a_band_holds_its_curve_and_little_more(curve, low, magnitude):
    x = np.linspace(low, low + 10**magnitude, 5001)
    slope, least, most, lowest, highest = bands(curve, x[:1], x[-1:])[:, 0]
    y = TRUTHS[curve](x)
    rest, rounding = y - slope * x, 1e-13 * (1 + np.abs(y).max())
    assert least - rounding <= rest.min() and rest.max() <= most + rounding
    assert lowest - rounding <= y.min() and y.max() <= highest + rounding
    assert most - least <= 1.1 * np.ptp(rest) + 10 * rounding


@pytest.mark.parametrize("name", ["logistic", "perceptron", "boosted"])
def test_enrolment_reaches_the_bound_of_a_priced_grid(name, data_dir):
    history = pd.read_csv(data_dir / "enrolment" / "college_student_enroll-s1-1.csv").head(3000)
    applicants = pd.read_csv(data_dir / "enrolment" / "college_applications6000.csv")[["SAT", "GPA"]].head(100)
    model = make_pipeline(StandardScaler(), CLASSIFIERS[name]()).fit(history[["SAT", "GPA", "merit"]], history.enroll)
    m = pyo.ConcreteModel()
    m.merit = pyo.Var(applicants.index, bounds=(0, 2.5))
    m.enrols = emlopt.Predictor(model, applicants.assign(merit=list(m.merit.values())))
    m.budget = pyo.Constraint(expr=sum(m.merit.values()) <= 20)
    m.expected = pyo.Objective(expr=sum(m.enrols.output[:, 1]), sense=pyo.maximize)
    result = emlopt.solve(m, time_limit=60)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(model.predict_proba(applicants.assign(merit=values(m.merit)))[:, 1].sum())
    offers = np.linspace(0, 2.5, 1001)
    tried = applicants.loc[applicants.index.repeat(len(offers))].assign(merit=np.tile(offers, 100))
    chances = model.predict_proba(tried)[:, 1].reshape(100, -1)
    dual = min((chances - price * offers).max(axis=1).sum() + 20 * price for price in np.linspace(0, 3, 601))
    assert result.objective == pytest.approx(dual, rel=3e-3)
