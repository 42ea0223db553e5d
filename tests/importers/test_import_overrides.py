"""Subclasses and instances that replace a part of a model's prediction code."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from agreement import graph_predictions
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from emlopt import UnsupportedError
from emlopt.importers.trained import load_model

pytestmark = pytest.mark.filterwarnings("ignore")
X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X[:, 0] > 0).astype(int)


def overriding(kind, *methods):
    """No probe could tell these overrides from the real thing."""

    def passing_on(method):
        return lambda *arguments, **options: getattr(kind, method)(*arguments, **options)

    return type("Custom", (kind,), {method: passing_on(method) for method in methods} | {"__module__": __name__})


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (Ridge, "_decision_function"),
        (LogisticRegression, "predict"),
        (DecisionTreeRegressor, "_validate_X_predict"),
        (lgb.LGBMRegressor, "predict"),
        (lgb.LGBMClassifier, "predict_proba"),
        (xgb.XGBClassifier, "predict"),
        (xgb.XGBRegressor, "_get_iteration_range"),
    ],
)
def test_a_subclass_that_overrides_prediction_code_is_refused(kind, method):
    model = overriding(kind, method)().fit(X, Y)
    for whole in (model, make_pipeline(StandardScaler().fit(X), model)):
        with pytest.raises(UnsupportedError, match=f"Custom overrides `{method}`"):
            load_model(whole, 2)


@pytest.mark.parametrize(
    ("model", "part", "method"),
    [
        (lgb.LGBMRegressor(n_estimators=2, verbose=-1), lambda model: model.booster_, "predict"),
        (xgb.XGBRegressor(n_estimators=2), lambda model: model.get_booster(), "inplace_predict"),
        (RandomForestRegressor(2), lambda model: model.estimators_[1], "predict"),
        (BaggingRegressor(n_estimators=2), lambda model: model.estimators_[1], "predict"),
        (VotingRegressor([("a", Ridge())]), lambda model: model, "_predict"),
    ],
)
def test_a_method_that_is_set_on_an_instance_later_is_refused(model, part, method):
    trained = load_model(model.fit(X, Y), 2)
    setattr(part(model), method, getattr(part(model), method))
    with pytest.raises(UnsupportedError, match=f"overrides `{method}`"):
        trained.refreshed()


@pytest.mark.parametrize("kind", [Ridge, RandomForestRegressor, lgb.LGBMRegressor, xgb.XGBRegressor])
def test_a_subclass_that_changes_no_prediction_is_imported(kind):
    scaler = overriding(StandardScaler, "fit", "inverse_transform")()
    model = make_pipeline(scaler, overriding(kind, "fit", "score", "__repr__")())
    model.set_params(**{key: 1 for key in model.get_params() if key.endswith("n_jobs")}).fit(X, Y)
    np.testing.assert_allclose(graph_predictions(model, X[:9])[:, 0], model.predict(X[:9]), atol=1e-5)
