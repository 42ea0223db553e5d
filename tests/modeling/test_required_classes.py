"""`require_class` against the model's own `predict`, by enumeration."""

import lightgbm as lgb
import numpy as np
import pyomo.environ as pyo
import pytest
import xgboost as xgb
from hosts import grid, values
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import emlopt
from emlopt.modeling.predictor.classes import misclassified_rows

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)
X, POINTS, COSTS = RANDOM.uniform(0, 9, (200, 2)), grid(*[np.arange(10.0)] * 2), np.array([1.0, 0.37])
SIGNAL = X @ [1.0, 0.5] + RANDOM.normal(0, 1.5, 200)
BINARY, THREE = (SIGNAL > 7).astype(int), np.digitize(SIGNAL, [5, 8])
CORNERS = np.argmax(X @ [[1, 0, 0], [0, 1, 0]] + [0, 0, 5], axis=1)
SEVERAL = np.column_stack([X[:, 1] > 4, X[:, 0] > 6, X[:, 1] > 7]).astype(int)
XGB, LGB = {"n_estimators": 4, "max_depth": 2, "n_jobs": 1}, {"n_estimators": 9, "verbose": -1, "n_jobs": 1}


def forest(count=4):
    return RandomForestClassifier(count, random_state=0)


def on_decision(member):
    return FixedThresholdClassifier(member, threshold=0.4, response_method="decision_function")


MODELS = {
    "tied forest": (forest(), BINARY),
    "tied forest of three classes": (forest(), THREE),
    "tied voters": (VotingClassifier([("a", forest(1)), ("b", DecisionTreeClassifier())], voting="soft"), BINARY),
    "tiny steps": (GradientBoostingClassifier(n_estimators=2, learning_rate=1e-6, init="zero"), BINARY),
    "hinge": (xgb.XGBClassifier(objective="binary:hinge", **XGB), BINARY),
    "saturated sigmoids": (OneVsRestClassifier(SGDClassifier(loss="log_loss", random_state=0)), CORNERS),
    "labels of one versus rest": (OneVsRestClassifier(LogisticRegression()), SEVERAL),
    "labels of forests": (OneVsRestClassifier(forest(2)), SEVERAL),
    "labels of ridge": (RidgeClassifier(), SEVERAL),
    "labels of a network": (MLPClassifier((), solver="lbfgs", max_iter=60, random_state=1), SEVERAL),
    "labels of XGBoost": (xgb.XGBClassifier(**XGB), SEVERAL),
    "threshold": (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), BINARY),
    "threshold on the first": (FixedThresholdClassifier(LinearSVC(), threshold=0.5, pos_label=0), BINARY),
    "threshold on a vote": (FixedThresholdClassifier(forest(), threshold=0.75), BINARY),
    "threshold on half log-odds": (on_decision(GradientBoostingClassifier(loss="exponential", n_estimators=9)), BINARY),
    "threshold on raw scores": (on_decision(lgb.LGBMClassifier(sigmoid=2.0, **LGB)), BINARY),
    "tuned": (make_pipeline(StandardScaler(), TunedThresholdClassifierCV(forest(), scoring="f1", cv=2)), BINARY),
}


def assert_optima(model, label, is_predicted):
    for sense, best in ((pyo.minimize, min), (pyo.maximize, max)):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(2), domain=pyo.Integers, bounds=(0, 9))
        m.p = emlopt.Predictor(model, m.x)
        m.p.require_class(label)
        m.goal = pyo.Objective(expr=sum(COSTS[i] * m.x[i] for i in m.x), sense=sense)
        result = emlopt.solve(m)
        assert (result.status, result.objective) == ("optimal", pytest.approx(best(POINTS[is_predicted] @ COSTS)))
        assert is_predicted[(values(m.x) == POINTS).all(axis=1)].all()
    m = pyo.ConcreteModel()
    m.p = emlopt.Predictor(model, POINTS)
    m.p.require_class(label)
    rows, trained = list(range(len(POINTS))), m.p.declaration.trained
    assert misclassified_rows(m.clone().p, rows, POINTS, trained) == np.flatnonzero(~is_predicted).tolist()
    m.p.leads.deactivate()
    assert misclassified_rows(m.p, rows, POINTS, trained) == []


@pytest.mark.parametrize("name", MODELS)
def test_the_required_class_is_the_predicted_one(name):
    model, target = MODELS[name]
    predicted = model.fit(X, target).predict(POINTS)
    for label in range(2 if target is BINARY else 3):
        assert_optima(model, label, predicted[:, label] == 1 if target is SEVERAL else predicted == label)


@pytest.mark.parametrize("objective", ["binary:hinge", "binary:logitraw", "reg:logistic"])
@pytest.mark.parametrize("label", [0, 1])
def test_the_classes_of_a_booster(objective, label):
    booster = xgb.train({"objective": objective, "max_depth": 2, "nthread": 1}, xgb.DMatrix(X, BINARY), 4)
    assert_optima(booster, label, (booster.predict(xgb.DMatrix(POINTS), output_margin=True) > 0) == label)


@pytest.mark.parametrize("method", ["auto", "milp"])
@pytest.mark.parametrize("excess", [0, 1e-5, -1e-5, 1e-7, -1e-7])
def test_a_tie_and_the_leads_next_to_it(excess, method):
    tree = DecisionTreeClassifier().fit([[0], [1], [1], [2]], [0, 0, 1, 1], [1, 1, 1 + excess, 1])
    for label, sense in ((0, pyo.maximize), (1, pyo.minimize)):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(domain=pyo.Integers, bounds=(0, 2))
        m.p = emlopt.Predictor(tree, m.x)
        m.p.require_class(label)
        m.goal = pyo.Objective(expr=m.x, sense=sense)
        result = emlopt.solve(m, method=method)
        assert (result.status, result.objective) == ("optimal", 1 if tree.predict([[1]])[0] == label else 2 * label)


@pytest.mark.parametrize(
    ("model", "target", "cause"),
    [
        (Ridge(), BINARY, "a number, not a class"),
        (lgb.LGBMRegressor(objective="cross_entropy_lambda", **LGB), BINARY, "a number, not a class"),
        (forest(), SEVERAL, "each of several targets"),
    ],
)
def test_a_model_without_one_class_is_refused(model, target, cause):
    m = pyo.ConcreteModel()
    m.p = emlopt.Predictor(model.fit(X, target), [1.0, 2.0])
    with pytest.raises(emlopt.InputError, match=cause):
        m.p.require_class(1)
