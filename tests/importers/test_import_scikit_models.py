"""The graph of every kind of scikit-learn model against the model's own predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from agreement import graph_predictions
from scikit_models import (
    FEW,
    LABELS,
    MODELS,
    boosted,
    boosted_classifier,
    fitted,
    fresh_table,
    generated,
    histogram,
    library_outputs,
    net,
    one_tree,
    prepared,
    scaled,
)
from sklearn import ensemble, linear_model, svm
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline

import emlopt
from emlopt.graph.evaluate import evaluate
from emlopt.importers.trained import load_model

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_agrees(model, table, tolerance=1e-9):
    expected = library_outputs(model, table)
    np.testing.assert_allclose(graph_predictions(model, table), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_equals_the_library(name):
    model, table = MODELS[name]()
    trained = load_model(model, table.shape[1])
    for rows in (table[:60], fresh_table(name)[:60]):
        # Boosting hands its initial estimator float32 numbers.
        assert_agrees(model, rows, 1e-6 if "from_l" in name else 1e-9)
    assert [column for column, _ in trained.input_names or ()] == list(getattr(table, "columns", ()))
    assert trained.refreshed() is trained


@pytest.mark.parametrize("scaler", [pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler])
@pytest.mark.parametrize("trees", [one_tree, histogram])
def test_splits_behind_a_scaler_fall_between_the_same_two_floats(scaler, trees):
    model, table = fitted(make_pipeline(scaler(), trees()))
    low, high = table[:100].copy(), table[:100].copy()
    low[:, 0], high[:, 0] = 1, 5
    for _ in range(60):
        middle = (low + high) / 2
        same = model.predict(middle) == model.predict(low)
        low[same], high[~same] = middle[same], middle[~same]
    assert (model.predict(low) != model.predict(high)).sum() > 50
    assert_agrees(model, np.vstack([low, high]))


@pytest.mark.parametrize(
    "name", ["logistic", "sgd_classes", "mlp_classes", "boosting_classes", "forest_classifier", "svc", "linear_svc"]
)
def test_the_highest_score_is_the_predicted_class(name):
    model, table = MODELS[name]()
    trained = load_model(model, table.shape[1])
    scores = evaluate(trained.scored, table)[:, trained.graph.output_size :]
    assert np.take(trained.export.classes, scores.argmax(axis=1)).tolist() == model.predict(table).tolist()


@pytest.mark.parametrize("name", ["mlp_labels", "forest_classifier_outputs", "multi_output_classifier", "bare_scaler"])
def test_a_model_that_does_not_choose_one_class_has_no_classes(name):
    assert load_model(MODELS[name]()[0], 3).export.classes is None


@pytest.mark.parametrize("kind", ["LGBMRegressor", "LGBMClassifier", "XGBRegressor", "XGBClassifier"])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_another_library_as_the_last_step(kind, sparse_threshold):
    library = pytest.importorskip("lightgbm" if kind.startswith("LGBM") else "xgboost")
    last = getattr(library, kind)(n_jobs=1, verbosity=0 if kind.startswith("XGB") else -1, **FEW)
    table, signal = generated("mixed_gaps")
    table.loc[::5, "size"] = 0.0
    model = prepared(pre.MaxAbsScaler(), pre.OneHotEncoder(), last, sparse_threshold=sparse_threshold)
    assert_agrees(model.fit(table, signal > 3 if "Classifier" in kind else signal), table, 1e-5)


@pytest.mark.parametrize("imputer", ["passthrough", SimpleImputer(missing_values=None, strategy="most_frequent")])
def test_none_as_the_missing_label(imputer):
    table = np.array([["a"], ["b"], [None], ["a"]], dtype=object)
    assert_agrees(make_pipeline(imputer, pre.OneHotEncoder(), Ridge()).fit(table, [1, 2, 7, 1]), table)


def test_booleans_as_labels_and_a_constant_label_as_the_fill():
    table = pd.DataFrame({"on": [True, False, True, False], "word": ["a", np.nan, "b", "a"]})
    filled = make_pipeline(SimpleImputer(strategy="constant", fill_value="?"), pre.OneHotEncoder())
    columns = make_column_transformer((pre.OneHotEncoder(drop="if_binary"), ["on"]), (filled, ["word"]))
    assert_agrees(make_pipeline(columns, Ridge()).fit(table, [1, 5, 2, 0]), table)


@pytest.mark.parametrize("keep", [False, True])
def test_a_column_that_was_always_missing(keep):
    table, signal = generated("gaps")
    table[:, 1] = np.nan
    model = make_pipeline(SimpleImputer(keep_empty_features=keep), Ridge()).fit(table, signal)
    assert_agrees(model, np.vstack([table[:20], generated("gaps", 1)[0][:20]]))


@pytest.mark.parametrize("estimator", [make_pipeline(PCA(2, whiten=True), net()), scaled(boosted()), Ridge()])
def test_a_model_that_was_trained_in_float32(estimator):
    table, signal = generated("array")
    assert_agrees(estimator.fit(table.astype(np.float32), signal.astype(np.float32)), table)


@pytest.mark.parametrize("name", ["sgd_classes", "one_versus_rest"])
def test_one_versus_rest_where_the_sigmoids_underflow(name):
    model, table = MODELS[name]()
    members = [model[-1]] if name == "sgd_classes" else model.estimators_
    for member in members:
        member.intercept_ = member.intercept_ - 711
    underflown = (model.decision_function(table) < -709.79).sum(axis=1)
    assert {2, 3} <= set(underflown)
    assert_agrees(model, table)


@pytest.mark.parametrize("kind", ["LGBMRegressor", "XGBClassifier"])
@pytest.mark.parametrize("names", [(), ("price", "size", "age")])
def test_the_column_names_of_another_library(kind, names):
    library = pytest.importorskip("lightgbm" if kind.startswith("LGBM") else "xgboost")
    table, signal = generated("array")
    table = pd.DataFrame(table, columns=names) if names else table
    model = getattr(library, kind)(n_jobs=1, verbosity=0 if kind.startswith("XGB") else -1, **FEW).fit(
        table, signal > 2
    )
    assert [name for name, _ in load_model(model, 3).input_names or ()] == list(names)
    assert_agrees(model, table, 1e-5)


def test_a_frozen_step():
    scaler, table = fitted(pre.StandardScaler())
    assert_agrees(make_pipeline(FrozenEstimator(scaler), Ridge()).fit(table, table[:, 0]), table)


def test_the_prediction_code_can_be_pickled():
    trained = load_model(MODELS["search"]()[0], 5)
    points = trained.predict.representable(np.ones((3, trained.graph.input_size)))
    assert pickle.loads(pickle.dumps(trained.predict))(points) == pytest.approx(evaluate(trained.graph, points))


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("standard_tree", lambda model: model[0]),
        ("standard_tree", lambda model: model[1]),
        ("minmax_histogram", lambda model: model[1]),
        ("voting", lambda model: model.estimators_[1]),
        ("multi_output", lambda model: model.estimators_[2]),
    ],
)
def test_a_refit_of_a_nested_part_is_noticed(name, part):
    model, table = MODELS[name]()
    before = load_model(model, 3)
    other, signal = generated("array", seed=5)
    part(model).fit(other, -signal)
    assert load_model(model, 3) is not before
    assert_agrees(model, table[:40])


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ((scaled(KNeighborsRegressor()),), "step 'kneighborsregressor': The KNeighborsRegressor is not an estimator"),
        ((make_pipeline(Doubler(), Ridge()),), "step 'doubler': The Doubler is not a transformer"),
        (
            (prepared(KNNImputer(), pre.OneHotEncoder(), Ridge()), "number", "mixed"),
            "step 'columntransformer__knnimputer': The KNNImputer",
        ),
        ((make_pipeline(pre.FunctionTransformer(np.sin), Ridge()),), "FunctionTransformer calls `sin`"),
        ((TransformedTargetRegressor(transformer=pre.PowerTransformer()),), "step 'transformer': The PowerTransformer"),
        ((make_pipeline(SimpleImputer(missing_values=-1), Ridge()),), "takes -1 as the missing value"),
        ((make_pipeline(pre.StandardScaler(), pre.OneHotEncoder()), "number", "codes"), "'onehotencoder'.*raw column"),
        ((svm.SVR(),), "SVR has the kernel 'rbf'"),
        ((svm.SVC(kernel="linear"), "classes"), "SVC couples pairs of classes"),
        ((linear_model.SGDClassifier(loss="modified_huber"), "binary"), "modified_huber"),
        ((ensemble.VotingClassifier([("a", LogisticRegression())]), "binary"), "hard votes"),
        ((ensemble.BaggingClassifier(svm.LinearSVC(), 2), "binary"), "labels of a LinearSVC"),
        ((CalibratedClassifierCV(method="isotonic", cv=2), "binary"), "method 'isotonic'"),
        ((ensemble.AdaBoostRegressor(n_estimators=2),), "AdaBoostRegressor"),
        ((boosted_classifier(init=ensemble.RandomForestClassifier(**FEW)), "binary"), "RandomForestClassifier"),
        ((GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, refit=False),), "refit=False"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(recipe, message):
    model, table = fitted(*recipe)
    with pytest.raises(emlopt.UnsupportedError, match=message):
        load_model(model, table.shape[1])


def test_two_spellings_of_a_missing_label_are_refused():
    encoder = pre.OneHotEncoder().fit(np.array([["a"], [None], [np.nan]], dtype=object))
    with pytest.raises(emlopt.UnsupportedError, match="both None and NaN"):
        load_model(encoder, 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble.RandomForestClassifier(), "RandomForestClassifier is not fitted"),
        (scaled(Ridge()), "step 'standardscaler': The StandardScaler is not fitted"),
        (Pipeline([("first", fitted(pre.MinMaxScaler())[0]), ("last", boosted())]), "step 'last'.*not fitted"),
        (make_column_transformer((pre.OneHotEncoder(), LABELS)), "ColumnTransformer is not fitted"),
        (GridSearchCV(Ridge(), {"alpha": [1]}), "GridSearchCV is not fitted"),
        (ensemble.VotingRegressor([("a", Ridge())]), "VotingRegressor is not fitted"),
    ],
)
def test_an_unfitted_part_is_named(model, message):
    with pytest.raises(emlopt.InputError, match=message):
        load_model(model, 3)
