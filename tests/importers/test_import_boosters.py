"""LightGBM and XGBoost imports against each library's own predictions."""

import json
import pickle
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from agreement import graph_predictions
from booster_models import COLOURS, LGB, MODELS, XGB, data, lgb_regressor, predict, squared_error, xgb_regressor
from sklearn.pipeline import Pipeline

from emlopt import EmloptError
from emlopt.graph.evaluate import evaluate
from emlopt.importers.trained import load_model


def assert_agrees(model, table):
    last = model[-1] if isinstance(model, Pipeline) else model
    tolerance = 3e-6 if isinstance(last, xgb.Booster | xgb.XGBModel) else 1e-11
    np.testing.assert_allclose(graph_predictions(model, table), predict(model, table), tolerance, tolerance)


def thresholds(model):
    """(column, threshold) of each split on a number, from a dump that the import does not use."""
    if isinstance(model, lgb.LGBMModel | lgb.Booster):
        dump = json.dumps(getattr(model, "booster_", model).dump_model())
        found = re.findall(r'"split_feature": (\d+), [^{]*"threshold": ([^,]+), "decision_type": "<="', dump)
        return sorted({(int(column), float(value)) for column, value in found if abs(float(value)) < 1e30})
    saved = json.loads((model if isinstance(model, xgb.Booster) else model.get_booster()).save_raw("json"))
    booster = saved["learner"]["gradient_booster"]
    keys = ("split_indices", "split_conditions", "left_children", "split_type")
    nodes = [
        node
        for tree in booster.get("gbtree", booster)["model"].get("trees", ())
        for node in zip(*map(tree.get, keys), strict=True)
    ]
    return sorted({(column, float(np.float32(value))) for column, value, left, kind in nodes if left > 0 and not kind})


def around(value):
    """The value, its neighbours in both precisions, and the floats at which a cast to float32 changes sides."""
    narrow = np.nextafter(np.float32(value), np.float32([-np.inf, np.inf])).astype(float)
    centres = np.array([value, *(narrow + float(np.float32(value))) / 2])
    return [*narrow, *centres, *np.nextafter(centres, -np.inf), *np.nextafter(centres, np.inf)]


def edge_rows(model, table):
    frame = pd.DataFrame(table)
    numeric = [i for i, kind in enumerate(frame.dtypes) if pd.api.types.is_float_dtype(kind)]
    edges = [*thresholds(model), *((column, 0.0) for column in numeric[:4])]
    cells = [(column, value) for column, edge in edges if column in numeric for value in around(edge)]
    rows = frame.dropna().sample(len(cells), replace=True, random_state=0)
    values = rows.iloc[:, numeric].to_numpy(copy=True)
    for row, (column, value) in enumerate(cells):
        values[row, numeric.index(column)] = value
    rows.iloc[:, numeric] = values
    return rows if isinstance(table, pd.DataFrame) else rows.to_numpy()


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_equals_the_library(name):
    model, table = MODELS[name]()
    assert_agrees(model, table[:40])
    random = np.random.default_rng(1)
    fresh = pd.DataFrame(table).apply(lambda column: column.sample(40, random_state=random, ignore_index=True))
    fresh.iloc[:, 0] *= 1.7
    fresh.iloc[:2, 0] = np.nan
    assert_agrees(model, fresh if isinstance(table, pd.DataFrame) else fresh.to_numpy())
    if not isinstance(model, Pipeline):
        assert_agrees(model, edge_rows(model, table))


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_reads_a_tiny_value_as_zero(zero_as_missing):
    x = np.repeat([-1.0, 0.0, 1.0], 30)[:, None]
    model = lgb.LGBMRegressor(n_estimators=3, zero_as_missing=zero_as_missing, **LGB).fit(x, x[:, 0] ** 2 + x[:, 0] / 2)
    zero = float(np.float32(1e-35))
    rows = np.array([*around(-zero), *around(zero), 0, np.nan])[:, None]
    assert len(np.unique(model.predict(rows))) > 1
    assert_agrees(model, rows)


def test_a_value_that_rounds_to_zero_is_present_in_a_sparse_matrix():
    model, table = MODELS["xgb after sparse one-hot"]()
    zeros, tiny = (table[:30].assign(count=value, flag=value) for value in (0.0, 1e-60))
    assert np.abs(predict(model, zeros) - predict(model, tiny)).max() > 0.1
    assert_agrees(model, pd.concat([zeros, tiny]))


def test_only_a_wrapper_of_xgboost_stops_at_the_best_iteration():
    model, table = MODELS["xgb stopped"]()
    assert np.abs(graph_predictions(model, table) - graph_predictions(model.get_booster(), table)).max() > 0.1
    booster, _ = MODELS["lgb booster stopped"]()
    assert 0 < booster.best_iteration < booster.current_iteration()


@pytest.mark.parametrize("name", ["lgb binary", "lgb classes", "xgb binary", "xgb softmax"])
def test_a_classifier_ends_in_a_softmax_of_its_scores(name):
    model, table = MODELS[name]()
    trained = load_model(model, table.shape[1])
    assert trained.export.model.graph.node[-1].op_type == "Softmax"
    shares, scores = np.split(evaluate(trained.scored, np.ones((1, trained.graph.input_size)))[0], 2)
    np.testing.assert_allclose(shares, np.exp(scores) / np.exp(scores).sum())


@pytest.mark.parametrize("name", ["lgb booster categories", "xgb booster categories"])
def test_a_saved_booster_keeps_its_names_and_labels(name, tmp_path):
    booster, table = MODELS[name]()
    booster.save_model(path := str(tmp_path / "model.json"))
    loaded = type(booster)(model_file=path)
    trained = load_model(loaded, 6)
    assert [column for column, _ in trained.input_names] == list(table)
    assert [category.labels for category in trained.export.categories] == [(*COLOURS, None), (30, 10, 20, None)]
    assert_agrees(loaded, table[:20])
    points = trained.predict.representable(np.ones((3, trained.graph.input_size)))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(trained.predict))(points), trained.predict(points))


@pytest.mark.parametrize("name", ["lgb", "lgb booster", "xgb", "xgb booster stopped"])
def test_automatic_names_are_no_names(name):
    assert load_model(MODELS[name]()[0], 4).input_names is None


def test_lightgbm_finds_pandas_categories_among_codes_and_constants():
    x, y = data("categories")
    x.insert(0, "country", pd.Categorical(["only"] * len(x)))
    x.insert(2, "shop", np.arange(len(x)) % 9)
    model = lgb.LGBMRegressor(n_estimators=5, **LGB).fit(
        x, y, categorical_feature=["country", "shop", "colour", "size"]
    )
    assert_agrees(model, x[:40])


@pytest.mark.parametrize("kind", ["int8", "int32", "uint8", "int64"])
def test_xgboost_takes_integer_labels_of_any_type(kind):
    x, y = data("categories")
    x["size"] = x["size"].astype(kind).astype("category")
    model = xgb.XGBRegressor(n_estimators=5, enable_categorical=True, **XGB).fit(x, y)
    assert_agrees(model, x[:40])
    assert_agrees(model.get_booster(), x[:40])


@pytest.mark.parametrize("missing", [0, -1])
def test_a_code_of_xgboost_may_be_its_missing_value(missing):
    x, y = data("codes")
    x = np.nan_to_num(x, nan=missing)
    types = ["q"] * 4 + ["c"] * 2
    model = xgb.XGBRegressor(n_estimators=5, missing=missing, feature_types=types, enable_categorical=True, **XGB)
    assert_agrees(model.fit(x, y), x[:60])


@pytest.mark.parametrize("make", [lgb_regressor, xgb_regressor])
def test_a_refit_is_noticed(make):
    model, table = make()
    before = load_model(model, 4)
    assert load_model(model, 4) is before
    assert before.refreshed() is before
    model.fit(*data(seed=1))
    assert load_model(model, 4) is not before
    assert_agrees(model, table[:20])


def test_continued_training_and_an_edited_leaf_are_noticed():
    x, y = data()
    rows, light = xgb.DMatrix(x, y), lgb.train(LGB, lgb.Dataset(x, y), 3, keep_training_booster=True)
    extreme = xgb.train(XGB, rows, 3)
    before = [load_model(light, 4), load_model(extreme, 4)]
    light.update()
    extreme.update(rows, 3)
    assert load_model(light, 4) is not before[0]
    assert load_model(extreme, 4) is not before[1]
    trained = load_model(light, 4)
    light.set_leaf_output(1, 2, np.nextafter(light.get_leaf_output(1, 2), 9))
    assert trained.refreshed() is not trained


def _accented():
    x, y = data("categories")
    x["colour"] = x["colour"].cat.rename_categories({"green": "grün"})
    return xgb.XGBRegressor(n_estimators=1, enable_categorical=True, **XGB).fit(x, y)


def _classifier(kind, **settings):
    return kind(n_estimators=1, **settings).fit(*data(target="binary"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lgb.LGBMRegressor, "LGBMRegressor is not fitted"),
        (lgb.LGBMClassifier, "LGBMClassifier is not fitted"),
        (xgb.XGBClassifier, "XGBClassifier is not fitted"),
        (xgb.Booster, "Booster is not trained"),
        (lambda: lgb.Booster(LGB, lgb.Dataset(*data(), params=LGB)), "has no trees"),
        (lambda: MODELS["xgb softmax"]()[0].get_booster(), "multi:softmax.*multi:softprob"),
        (lambda: _classifier(xgb.XGBClassifier, objective="binary:logitraw"), "logitraw.*not give probabilities"),
        (lambda: _classifier(lgb.LGBMClassifier, objective=squared_error, **LGB), "custom.*not give probabilities"),
        (lambda: _classifier(lgb.LGBMClassifier, pred_early_stop=True, **LGB), "pred_early_stop"),
        (lambda: xgb_regressor(booster="gblinear", missing=-999)[0], "gblinear model with missing=-999"),
        (_accented, "column 1 that are not ASCII"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(make, message):
    with pytest.raises(EmloptError, match=message):
        load_model(make(), 4)
