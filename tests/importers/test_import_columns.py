"""Which columns are categories, and labels that the model has not seen, against the model's own `predict`."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

import emlopt

pytestmark = pytest.mark.filterwarnings("ignore")
FIRST, SECOND = np.random.default_rng(0).integers(0, 4, (2, 300))
TABLES = {
    "an ordered category with a level to spare": (
        {"stars": pd.Categorical(FIRST + 1, range(1, 6), ordered=True), "day": SECOND + FIRST % 2},
        "auto",
    ),
    "declared integers beside a category": ({"store": FIRST, "pack": pd.Categorical(SECOND + 1)}, ["store"]),
    "and a level to spare": ({"store": FIRST, "pack": pd.Categorical(SECOND % 3 + 1, range(1, 5))}, ["store"]),
    "a category beside a count": ({"pack": pd.Categorical(FIRST + 1), "count": SECOND}, "auto"),
}


def boosted(columns, declared="auto"):
    table = pd.DataFrame(columns)
    model = lgb.LGBMRegressor(n_estimators=10, learning_rate=0.5, min_data_per_group=5, verbose=-1, n_jobs=1)
    return model.fit(table, 10 * FIRST + SECOND, categorical_feature=declared), table


def predictions(model, inputs, **options):
    m = pyo.ConcreteModel()
    m.p = emlopt.Predictor(model, inputs, **options)
    m = pickle.loads(pickle.dumps(m))
    emlopt.solve(m)
    return [output.value for output in m.p.output.values()]


@pytest.mark.parametrize("name", TABLES)
def test_dtypes_settle_which_columns_were_categories(name):
    model, table = boosted(*TABLES[name])
    rows = table[(table.astype(int) >= 1).all(axis=1) & (table.astype(int) <= 3).all(axis=1)].head(6)
    lists, expected = rows.astype(int).to_numpy().tolist(), pytest.approx(model.predict(rows))
    assert predictions(model, rows) == expected
    assert predictions(model.booster_, rows.iloc[:, ::-1]) == expected
    with pytest.raises(emlopt.EmloptError, match=r"which of its columns.*training DataFrame.*`data`"):
        emlopt.Predictor(model, lists)
    assert predictions(model, lists, data=table) == expected
    assert predictions(emlopt.Ensemble([model, model.booster_]), rows) == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"flag": FIRST % 2, "size": pd.Categorical(np.take(["S", "L"], SECOND % 2), ["S", "L"], ordered=True)},
        {"size": pd.Categorical(10 * FIRST + 10), "count": SECOND},
        {"code": pd.Categorical(FIRST), "count": SECOND},
        {"pack": pd.Categorical(FIRST + 1), "share": SECOND / 3},
    ],
    ids=["text", "no label", "labels that are their codes", "fractions"],
)
def test_the_entries_or_the_model_settle_it_without_dtypes(columns):
    model, table = boosted(columns)
    for rows in (table[:1], table[1:2], table[:8]):
        assert predictions(model, rows.astype(object).to_numpy().tolist()) == pytest.approx(model.predict(rows))


def test_a_binary_decision_is_no_month():
    model, table = boosted({"month": pd.Categorical(FIRST + 1), "promotion": SECOND % 2})
    m = pyo.ConcreteModel()
    m.promotion = pyo.Var(domain=pyo.Binary)
    m.p = emlopt.Predictor(model, [2, m.promotion])
    m.goal = pyo.Objective(expr=m.p.output)
    assert emlopt.solve(m).objective == pytest.approx(model.predict(table[table.month == 2]).min())


LABELS = pd.DataFrame({"colour": np.take(["red", "green", "blue", "grey"], FIRST), "shop": 10 * SECOND})
UNSEEN = pd.DataFrame({"colour": ["pink", "red", "teal", np.nan], "shop": [10, 15, 99, 20]})
TOLERANT = {
    "ignore": lambda: OneHotEncoder(handle_unknown="ignore", drop="first"),
    "infrequent": lambda: OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
    "ordinal": lambda: OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    "target": lambda: TargetEncoder(target_type="continuous"),
}


@pytest.mark.parametrize("name", [*TOLERANT, "histogram"])
def test_an_unseen_label_means_what_the_encoder_makes_of_it(name):
    if name in TOLERANT:
        model = make_pipeline(TOLERANT[name](), Ridge())
    else:
        model = HistGradientBoostingRegressor(max_iter=3, categorical_features=[0, 1])
    model.fit(LABELS, 10 * FIRST + SECOND)
    assert predictions(model, UNSEEN) == pytest.approx(model.predict(UNSEEN))


def test_a_decision_does_not_choose_another_rows_unseen_label():
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(LABELS, SECOND)
    m = pyo.ConcreteModel()
    m.shop, m.new = pyo.Var(), pyo.Param(initialize=99, mutable=True)
    m.p = emlopt.Predictor(model, [["red", m.shop], ["red", m.new]])
    m.goal = pyo.Objective(expr=m.shop, sense=pyo.maximize)
    assert emlopt.solve(m).objective == pytest.approx(30)
    assert m.p.output[1].value == pytest.approx(model.predict(pd.DataFrame({"colour": ["red"], "shop": [99]}))[0])


def test_an_unseen_label_is_named_if_any_encoder_refuses_it():
    members = [(how, make_pipeline(OneHotEncoder(handle_unknown=how), Ridge())) for how in ("ignore", "error")]
    with pytest.raises(emlopt.InputError, match=r"'pink'.*not trained on"):
        emlopt.Predictor(VotingRegressor(members).fit(LABELS, SECOND), UNSEEN)


@pytest.mark.parametrize("last", [Ridge(), xgb.XGBRegressor(n_estimators=5, n_jobs=1)], ids=["linear", "trees"])
@pytest.mark.parametrize(
    "steps",
    [
        [OneHotEncoder(dtype=np.float32, sparse_output=False), StandardScaler()],
        [OneHotEncoder(dtype=np.float32), StandardScaler(with_mean=False)],
        [make_column_transformer((OrdinalEncoder(dtype=np.float32), [0, 1])), MinMaxScaler(), StandardScaler()],
    ],
    ids=["dense", "sparse", "ordinal"],
)
def test_an_encoder_in_float32(steps, last):
    model, rows = make_pipeline(*steps, last).fit(LABELS, 10 * FIRST + SECOND), LABELS.drop_duplicates()
    assert predictions(model, rows) == pytest.approx(model.predict(rows), abs=1e-4)
