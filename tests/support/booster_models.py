"""Small LightGBM and XGBoost models of every kind, trained on generated data."""

from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

ROWS = 200
LGB = {"num_leaves": 5, "min_child_samples": 5, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}
LGB |= {"min_data_per_group": 5, "cat_smooth": 1, "cat_l2": 1}
XGB = {"max_depth": 3, "learning_rate": 0.4, "n_jobs": 1}
COLOURS = ["red", "green", "blue", "black", "white", "grey"]


def data(form="array", target="real", seed=0):
    """Columns: two reals, a 0/1 flag, an integer from -2 to 3, and two more in the forms that have categories."""
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(size=(ROWS, 2)), random.integers(0, 2, ROWS), random.integers(-2, 4, ROWS)])
    colour, size = random.integers(0, 6, ROWS), random.integers(0, 3, ROWS)
    z = x[:, 0] + np.sin(2 * x[:, 1]) + 1.5 * x[:, 2] - 0.4 * x[:, 3] + 1.5 * (x[:, 3] == 0) - 0.7
    gaps = random.random(x.shape) < 0.12
    if form in ("gaps", "marked"):
        x[gaps], z = np.nan if form == "gaps" else -999, z + gaps @ [3, -3, 2, 0]
    if form in ("codes", "categories", "ordered", "strings"):
        z += np.array([2, -2, 0, 3, -1, 1])[colour] + np.array([1.5, -1.5, 0])[size] + 3 * gaps[:, 0]
        colour = np.where(gaps[:, 0], -1, colour)
    if form == "codes":
        x = np.column_stack([x, np.where(colour < 0, np.nan, colour), 20 * size])
    elif form in ("named", "categories", "ordered", "strings"):
        x = pd.DataFrame(x, columns=["price", "heat", "flag", "count"])
        if form != "named":
            x.insert(1, "colour", pd.Categorical.from_codes(colour, COLOURS))
            x["size"] = pd.Categorical.from_codes(size, [30, 10, 20], ordered=form == "ordered")
        if form == "strings":
            x = x.astype({"colour": object, "size": int})
    targets = {
        "real": z,
        "positive": np.exp(z / 3),
        "share": 1 / (1 + np.exp(-z)),
        "binary": (z > 0.8).astype(int),
        "classes": np.digitize(z, [-0.5, 1.0]),
        "words": np.array(["low", "middle", "high"])[np.digitize(z, [-0.5, 1.0])],
        "two": np.column_stack([z, np.abs(z - 1)]),
        "labels": np.column_stack([z > 0, np.abs(z) > 1, z > 1]).astype(int),
        "constant": np.full(ROWS, 2.5),
    }
    return x, targets[target]


def predict(model, table):
    """The library's own outputs, one line for each row."""
    if isinstance(model, xgb.Booster):
        types = model.feature_types if isinstance(table, np.ndarray) else None
        outputs = model.predict(xgb.DMatrix(table, feature_types=types, enable_categorical=True, nthread=1))
    elif isinstance(model, lgb.Booster):
        outputs = model.predict(table, num_threads=1)
    else:
        outputs = model.predict_proba(table) if is_classifier(model) else model.predict(table)
    return np.asarray(outputs, dtype=float).reshape(len(table), -1)


def fitted(kind, form="array", target="real", fit=None, **settings):
    x, y = data(form, target)
    defaults = LGB if issubclass(kind, lgb.LGBMModel) else XGB
    if settings.get("booster") == "gblinear":
        defaults = {"n_jobs": 1}
    return kind(**{"n_estimators": 5, **defaults, **settings}).fit(x, y, **(fit or {})), x


def booster(make):
    model, x = make()
    return (model.booster_ if isinstance(model, lgb.LGBMModel) else model.get_booster()), x


def lgb_stopped():
    """Its Booster keeps the trees past the best iteration."""
    x, y = data()
    train = lgb.Dataset(x, y)
    valid, stop = train.create_valid(x, y / 2), lgb.early_stopping(3, verbose=False)
    return lgb.train(LGB, train, 30, valid_sets=[valid], callbacks=[stop], keep_training_booster=True), x


def xgb_stopped(**settings):
    x, y = data()
    fit = {"eval_set": [(x, y / 2)], "verbose": False}
    return fitted(xgb.XGBRegressor, fit=fit, n_estimators=30, early_stopping_rounds=3, **settings)


def xgb_survival():
    x, y = data(target="positive")
    rows = xgb.DMatrix(x, label_lower_bound=y, label_upper_bound=y + 1)
    return xgb.train({**XGB, "objective": "survival:aft"}, rows, 4), x


def piped(encoder, last, target="real", **fit):
    x, y = data("strings", target)
    columns = make_column_transformer((encoder, ["colour", "size"]), remainder=StandardScaler(), sparse_threshold=0)
    return make_pipeline(columns, last).fit(x, y, **fit), x


def sparse(last):
    """XGBoost takes each zero of a sparse matrix as a missing value."""
    x, y = data("strings")
    columns = make_column_transformer(
        (OneHotEncoder(), ["colour", "size"]), remainder="passthrough", sparse_threshold=1
    )
    return make_pipeline(columns, last).fit(x, y), x


def squared_error(truth, predicted):
    return predicted - truth, np.ones(len(truth))


lgb_regressor, lgb_classifier = partial(fitted, lgb.LGBMRegressor), partial(fitted, lgb.LGBMClassifier)
xgb_regressor, xgb_classifier = partial(fitted, xgb.XGBRegressor), partial(fitted, xgb.XGBClassifier)
_CODES = {"feature_types": ["q"] * 4 + ["c"] * 2, "enable_categorical": True}
_FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}

MODELS = {
    "lgb": lgb_regressor,
    "lgb named": partial(lgb_regressor, "named"),
    "lgb categories": partial(lgb_regressor, "categories"),
    "lgb ordered categories": partial(lgb_regressor, "ordered", num_leaves=12),
    "lgb codes": partial(lgb_regressor, "codes", fit={"categorical_feature": [4, 5]}),
    "lgb gaps": partial(lgb_regressor, "gaps"),
    "lgb gaps as zeros": partial(lgb_regressor, "gaps", use_missing=False),
    "lgb zeros as gaps": partial(lgb_regressor, "gaps", zero_as_missing=True, num_leaves=10),
    "lgb linear": partial(lgb_regressor, linear_tree=True, n_estimators=3),
    "lgb linear gaps": partial(lgb_regressor, "gaps", linear_tree=True, n_estimators=3),
    "lgb linear categories": partial(lgb_regressor, "ordered", linear_tree=True, n_estimators=3, num_leaves=8),
    "lgb linear classes": partial(lgb_classifier, target="classes", linear_tree=True, n_estimators=2, num_leaves=3),
    "lgb forest": partial(lgb_regressor, **_FOREST),
    "lgb forest classes": partial(lgb_classifier, target="classes", n_estimators=3, **_FOREST),
    "lgb dart": partial(lgb_regressor, boosting_type="dart", drop_rate=0.5, skip_drop=0),
    "lgb sqrt": partial(lgb_regressor, reg_sqrt=True),
    "lgb constant": partial(lgb_regressor, target="constant"),
    "lgb constant linear": partial(lgb_regressor, target="constant", linear_tree=True),
    "lgb custom objective": partial(lgb_regressor, objective=squared_error),
    **{
        f"lgb {objective}": partial(lgb_regressor, target="positive", objective=objective)
        for objective in ("l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie")
    },
    "lgb cross entropy": partial(lgb_regressor, target="share", objective="cross_entropy"),
    "lgb softplus": partial(lgb_regressor, target="share", objective="cross_entropy_lambda"),
    "lgb binary": partial(lgb_classifier, "categories", "binary", sigmoid=0.7),
    "lgb classes": partial(lgb_classifier, target="words", n_estimators=3),
    "lgb one against all": partial(lgb_classifier, target="classes", objective="multiclassova", sigmoid=1.5),
    "lgb ranker": partial(fitted, lgb.LGBMRanker, target="classes", fit={"group": [20] * 10}),
    "lgb booster": partial(booster, lgb_regressor),
    "lgb booster categories": partial(booster, partial(lgb_classifier, "categories", "binary")),
    "lgb booster stopped": lgb_stopped,
    "lgb after one-hot": lambda: piped(OneHotEncoder(), lgb.LGBMRegressor(n_estimators=5, **LGB)),
    "lgb after sparse one-hot": lambda: sparse(lgb.LGBMRegressor(n_estimators=5, **LGB)),
    "lgb after ordinal": lambda: piped(
        OrdinalEncoder(), lgb.LGBMRegressor(n_estimators=5, **LGB), lgbmregressor__categorical_feature=[0, 1]
    ),
    "xgb": xgb_regressor,
    "xgb named": partial(xgb_regressor, "named"),
    "xgb categories": partial(xgb_regressor, "categories", enable_categorical=True),
    "xgb codes": partial(xgb_regressor, "codes", **_CODES),
    "xgb gaps": partial(xgb_regressor, "gaps"),
    "xgb marked gaps": partial(xgb_regressor, "marked", missing=-999),
    "xgb zeros as gaps": partial(xgb_regressor, missing=0),
    "xgb pruned": partial(xgb_regressor, tree_method="exact", gamma=8, max_depth=5),
    "xgb dart": partial(xgb_regressor, booster="dart", rate_drop=0.5),
    "xgb linear": partial(xgb_regressor, "gaps", "two", booster="gblinear"),
    "xgb linear classes": partial(xgb_classifier, target="classes", booster="gblinear"),
    "xgb forest": partial(fitted, xgb.XGBRFRegressor),
    "xgb forest classes": partial(fitted, xgb.XGBRFClassifier, target="classes", n_estimators=2),
    "xgb two outputs": partial(xgb_regressor, target="two", base_score=[0.5, 2.0]),
    "xgb vector leaves": partial(xgb_regressor, target="two", multi_strategy="multi_output_tree"),
    "xgb quantiles": partial(xgb_regressor, objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]),
    "xgb constant": partial(xgb_regressor, target="constant"),
    "xgb custom objective": partial(xgb_regressor, objective=squared_error),
    "xgb stopped": partial(xgb_stopped, num_parallel_tree=2, subsample=0.7),
    **{
        f"xgb {objective}": partial(xgb_regressor, target="positive", objective=objective)
        for objective in (
            *("reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror"),
            *("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"),
        )
    },
    "xgb logistic": partial(xgb_regressor, target="share", objective="reg:logistic", base_score=0.9),
    "xgb raw logit": partial(xgb_regressor, target="binary", objective="binary:logitraw"),
    "xgb binary": partial(xgb_classifier, "categories", "binary", enable_categorical=True),
    "xgb hinge": partial(xgb_classifier, target="binary", objective="binary:hinge"),
    "xgb classes": partial(xgb_classifier, target="classes", n_estimators=3),
    "xgb softmax": partial(xgb_classifier, target="classes", n_estimators=3, objective="multi:softmax"),
    "xgb labels": partial(xgb_classifier, target="labels", n_estimators=3),
    "xgb ranker": partial(fitted, xgb.XGBRanker, target="classes", fit={"group": [20] * 10}),
    "xgb booster": partial(booster, partial(xgb_classifier, "named", "binary")),
    "xgb booster categories": partial(booster, partial(xgb_regressor, "categories", enable_categorical=True)),
    "xgb booster codes": partial(booster, partial(xgb_regressor, "codes", **_CODES)),
    "xgb booster stopped": partial(booster, xgb_stopped),
    "xgb booster survival": xgb_survival,
    "xgb after one-hot": lambda: piped(OneHotEncoder(), xgb.XGBClassifier(n_estimators=5, **XGB), "binary"),
    "xgb after sparse one-hot": lambda: sparse(xgb.XGBRegressor(n_estimators=8, **XGB)),
    "xgb after ordinal": lambda: piped(
        OrdinalEncoder(),
        xgb.XGBRegressor(n_estimators=5, feature_types=["c"] * 2 + ["q"] * 4, enable_categorical=True, **XGB),
    ),
}
