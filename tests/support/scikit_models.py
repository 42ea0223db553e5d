"""Small fitted scikit-learn models of every kind that emlopt imports, each with its generated training table."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import ensemble, linear_model, svm, tree
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor, RegressorChain
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union

ROWS = 200
NUMBERS, LABELS = ["price", "size", "age"], ["colour", "shop"]


def generated(kind, seed=0):
    """A table, and a number for each row that depends on all of its columns."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform([1, -2, 0], [5, 2, 30], (ROWS, 3)), columns=NUMBERS)
    signal = frame.price - frame["size"].abs() + frame["size"] * frame.age / 20 + random.normal(0, 0.3, ROWS)
    if kind in ("mixed", "mixed_gaps", "pandas", "codes"):
        colour, shop = random.choice(4, ROWS, p=[0.4, 0.3, 0.24, 0.06]), random.choice(3, ROWS)
        signal += np.take([0, 2, -1, 1], colour) + np.take([1, -1, 0], shop)
        frame.insert(1, "colour", colour if kind == "codes" else np.take(["red", "green", "blue", "pink"], colour))
        frame["shop"] = np.take([10, 20, 35], shop)
    for column in frame.columns.intersection(["age", "colour"]) if kind.endswith("gaps") else ():
        gone = random.random(ROWS) < 0.15
        frame[column], signal = frame[column].mask(gone), signal + 3 * gone
    if kind == "pandas":
        frame["colour"] = frame.colour.astype("category")
    return frame.to_numpy(float) if kind in ("array", "gaps", "codes") else frame, signal.to_numpy()


def _thirds(y):
    return np.take(["low", "middle", "high"], np.digitize(y, np.quantile(y, [0.33, 0.67])))


TARGETS = {
    "number": lambda y: y,
    "positive": lambda y: np.exp(y / 3),
    "share": lambda y: expit(y / 3),
    "numbers": lambda y: np.column_stack([y, np.abs(y - 2), -y]),
    "binary": lambda y: np.where(y > np.median(y), "yes", "no"),
    "classes": _thirds,
    "labels": lambda y: np.column_stack([y > 1, y > 2, y < 3]).astype(int),
    "class_lists": lambda y: np.column_stack([np.where(y > 2, "yes", "no"), _thirds(y)]),
}


def fitted(estimator, target="number", kind="array"):
    table, signal = generated(kind)
    estimator = clone(estimator)
    estimator.set_params(**{name: 0 for name in estimator.get_params() if name.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(table, TARGETS[target](signal)), table


def scaled(estimator):
    return make_pipeline(pre.StandardScaler(), estimator)


def prepared(numbers, labels, estimator, **settings):
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (labels, LABELS), **settings), estimator)


FEW = {"n_estimators": 4, "max_depth": 3}
boosted = partial(ensemble.GradientBoostingRegressor, learning_rate=0.4, **FEW)
boosted_classifier = partial(ensemble.GradientBoostingClassifier, learning_rate=0.4, **FEW)
histogram = partial(ensemble.HistGradientBoostingRegressor, max_iter=5, max_depth=3, learning_rate=0.4)
histogram_classifier = partial(ensemble.HistGradientBoostingClassifier, max_iter=4, max_depth=3, learning_rate=0.4)
net = partial(MLPRegressor, hidden_layer_sizes=(5,), max_iter=30, learning_rate_init=0.03)
net_classifier = partial(MLPClassifier, hidden_layer_sizes=(5,), max_iter=30, learning_rate_init=0.03)
one_tree = partial(tree.DecisionTreeRegressor, max_depth=4)
one_tree_classifier = partial(tree.DecisionTreeClassifier, max_depth=3)

# The estimator, then its target and its table if they are not a number and an array.
RECIPES = {
    "tree": (one_tree(),),
    "tree_gaps": (one_tree(), "number", "gaps"),
    "tree_constant": (one_tree(min_samples_split=999),),
    "tree_outputs": (one_tree(), "numbers"),
    "tree_classifier": (one_tree_classifier(), "classes"),
    "extra_tree": (tree.ExtraTreeRegressor(max_depth=4), "number", "frame"),
    "forest": (ensemble.RandomForestRegressor(**FEW), "number", "frame"),
    "forest_gaps": (ensemble.RandomForestRegressor(**FEW), "number", "gaps"),
    "forest_classifier": (ensemble.RandomForestClassifier(**FEW), "binary"),
    "forest_classifier_outputs": (ensemble.RandomForestClassifier(**FEW), "class_lists"),
    "extra_trees_outputs": (ensemble.ExtraTreesRegressor(**FEW), "numbers"),
    "extra_trees_classifier": (ensemble.ExtraTreesClassifier(**FEW), "classes"),
    **{f"boosting_{loss}": (boosted(loss=loss),) for loss in ("squared_error", "absolute_error", "huber", "quantile")},
    "boosting_from_zero": (boosted(init="zero"),),
    "boosting_from_linear": (boosted(init=Ridge()),),
    "boosting_binary": (boosted_classifier(), "binary"),
    "boosting_exponential": (boosted_classifier(loss="exponential"), "binary"),
    "boosting_classes": (boosted_classifier(), "classes"),
    "boosting_from_logistic": (boosted_classifier(init=LogisticRegression(), loss="exponential"), "binary"),
    "histogram": (histogram(),),
    "histogram_poisson": (histogram(loss="poisson"), "positive"),
    "histogram_gamma": (histogram(loss="gamma"), "positive"),
    "histogram_gaps": (histogram(), "number", "gaps"),
    "histogram_stopped": (histogram(max_iter=50, early_stopping=True, n_iter_no_change=1, tol=0.05),),
    "histogram_pandas": (histogram(), "number", "pandas"),
    "histogram_codes": (histogram(categorical_features=[1, 4]), "number", "codes"),
    "histogram_missing_label": (histogram(categorical_features=LABELS), "number", "mixed_gaps"),
    "histogram_binary": (histogram_classifier(), "binary", "pandas"),
    "histogram_classes": (histogram_classifier(), "classes"),
    "linear": (linear_model.LinearRegression(), "numbers", "frame"),
    "ransac": (linear_model.RANSACRegressor(),),
    "poisson": (linear_model.PoissonRegressor(), "positive"),
    "gamma": (linear_model.GammaRegressor(), "positive"),
    "tweedie_identity": (linear_model.TweedieRegressor(power=0),),
    "pls": (PLSRegression(), "numbers"),
    "linear_svr": (svm.LinearSVR(),),
    "svr": (svm.SVR(kernel="linear"),),
    "linear_svc": (svm.LinearSVC(), "classes"),
    "svc": (svm.SVC(kernel="linear"), "binary"),
    "ridge_classifier": (linear_model.RidgeClassifier(), "binary"),
    "logistic": (LogisticRegression(), "binary"),
    "logistic_classes": (LogisticRegression(), "classes"),
    "logistic_cv": (linear_model.LogisticRegressionCV(Cs=2, cv=2), "binary"),
    "lda": (LinearDiscriminantAnalysis(), "classes"),
    "sgd": (scaled(linear_model.SGDClassifier(loss="log_loss", alpha=0.05)), "binary"),
    "sgd_classes": (scaled(linear_model.SGDClassifier(loss="log_loss", alpha=0.05)), "classes"),
    "dummy": (DummyRegressor(),),
    "dummy_classifier": (DummyClassifier(), "classes"),
    **{f"mlp_{name}": (scaled(net(activation=name)),) for name in ("identity", "relu", "tanh", "logistic")},
    "mlp_poisson": (scaled(net(loss="poisson")), "positive"),
    **{f"mlp_{target}": (scaled(net_classifier()), target) for target in ("binary", "classes", "labels")},
    "bare_scaler": (pre.StandardScaler(),),
    "bare_pipeline": (make_pipeline(pre.MinMaxScaler(), PCA(2, whiten=True)), "number", "frame"),
    "bare_encoder": (make_column_transformer((pre.OneHotEncoder(), LABELS), sparse_threshold=1), "number", "mixed"),
    "standard_tree": (scaled(one_tree()),),
    "minmax_histogram": (make_pipeline(pre.MinMaxScaler((-1, 3)), histogram()), "number", "gaps"),
    "maxabs_forest": (make_pipeline(pre.MaxAbsScaler(), ensemble.RandomForestRegressor(**FEW)),),
    "robust_boosting": (make_pipeline(pre.RobustScaler(), boosted()),),
    "uncentred": (make_pipeline(pre.StandardScaler(with_mean=False), pre.RobustScaler(with_scaling=False), Ridge()),),
    "clipped": (make_pipeline(pre.MinMaxScaler(clip=True), Ridge()),),
    "clipped_gaps": (make_pipeline(pre.MaxAbsScaler(clip=True), SimpleImputer(), Ridge()), "number", "gaps"),
    "clipped_tree": (make_pipeline(pre.MinMaxScaler(clip=True), one_tree()),),
    "pca_tree": (make_pipeline(pre.StandardScaler(), PCA(2), one_tree()),),
    "svd": (make_pipeline(TruncatedSVD(2), Ridge()),),
    "projections": (make_pipeline(LinearDiscriminantAnalysis(), LogisticRegression()), "classes"),
    "nested": (
        make_pipeline("passthrough", scaled(pre.FunctionTransformer()), scaled(Ridge())),
        "number",
        "frame",
    ),
    "union": (
        make_pipeline(
            FeatureUnion([("pca", PCA(1)), ("all", "passthrough"), ("no", "drop")], transformer_weights={"pca": 3}),
            Ridge(),
        ),
    ),
    "selectors": (make_pipeline(VarianceThreshold(), SelectKBest(f_regression, k=2), one_tree()),),
    "selected_by_model": (make_pipeline(make_union(SelectFromModel(Ridge()), RFE(Ridge())), RFE(Ridge())),),
    "polynomial": (make_pipeline(pre.StandardScaler(), pre.PolynomialFeatures(2), Ridge()),),
    "polynomial_cubes": (scaled(make_pipeline(pre.PolynomialFeatures((3, 3), include_bias=False), Ridge())),),
    "imputer": (make_pipeline(pre.StandardScaler(), SimpleImputer(add_indicator=True), Ridge()), "number", "gaps"),
    "imputer_tree": (make_pipeline(SimpleImputer(strategy="median"), scaled(boosted())), "number", "gaps"),
    "one_hot": (prepared(pre.StandardScaler(), pre.OneHotEncoder(), net()), "number", "mixed"),
    "one_hot_dropped": (prepared("passthrough", pre.OneHotEncoder(drop="first"), boosted()), "number", "mixed"),
    "one_hot_infrequent": (
        prepared(pre.MinMaxScaler(), pre.OneHotEncoder(max_categories=3), LogisticRegression()),
        "binary",
        "pandas",
    ),
    "one_hot_missing": (prepared(SimpleImputer(), pre.OneHotEncoder(), Ridge()), "number", "mixed_gaps"),
    "one_hot_sparse": (
        prepared(
            "passthrough",
            pre.OneHotEncoder(),
            make_pipeline(pre.StandardScaler(with_mean=False), one_tree()),
            sparse_threshold=1,
        ),
        "number",
        "mixed",
    ),
    "imputed_labels": (
        prepared(
            SimpleImputer(add_indicator=True),
            make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), pre.OneHotEncoder()),
            Ridge(),
        ),
        "number",
        "mixed_gaps",
    ),
    "ordinal": (prepared("passthrough", pre.OrdinalEncoder(), scaled(boosted())), "number", "mixed"),
    "ordinal_missing": (prepared("passthrough", pre.OrdinalEncoder(), scaled(one_tree())), "number", "mixed_gaps"),
    "ordinal_imputed": (
        prepared("passthrough", pre.OrdinalEncoder(), make_pipeline(SimpleImputer(add_indicator=True), Ridge())),
        "number",
        "mixed_gaps",
    ),
    "ordinal_native": (
        prepared("passthrough", pre.OrdinalEncoder(), histogram(categorical_features=[3, 4])),
        "number",
        "mixed_gaps",
    ),
    "target_encoder": (prepared("passthrough", pre.TargetEncoder(), histogram()), "number", "mixed"),
    "target_encoder_classes": (prepared("drop", pre.TargetEncoder(), LogisticRegression()), "classes", "mixed"),
    "column_selections": (
        make_pipeline(
            make_column_transformer(
                (pre.OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")),
                (pre.RobustScaler(), [True, False, False, False, False]),
                (pre.MinMaxScaler(), slice(2, 3)),
                (pre.StandardScaler(), []),
                remainder="passthrough",
            ).set_params(transformer_weights={"onehotencoder": 2.0, "minmaxscaler": -0.3}),
            boosted(),
        ).set_output(transform="pandas"),
        "number",
        "mixed",
    ),
    "column_numbers": (
        make_pipeline(make_column_transformer((pre.OneHotEncoder(), [1, -1]), remainder=pre.StandardScaler()), Ridge()),
        "number",
        "codes",
    ),
    "target_scaled": (
        TransformedTargetRegressor(one_tree(), transformer=make_pipeline(pre.RobustScaler(), pre.MinMaxScaler())),
        "numbers",
    ),
    "target_log": (TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp), "positive", "frame"),
    "target_log1p": (TransformedTargetRegressor(boosted(), func=np.log1p, inverse_func=np.expm1), "positive"),
    "target_logit": (TransformedTargetRegressor(Ridge(), func=logit, inverse_func=expit), "share"),
    "target_root": (TransformedTargetRegressor(Ridge(), func=np.sqrt, inverse_func=np.square), "positive"),
    "voting": (
        ensemble.VotingRegressor([("a", Ridge()), ("b", "drop"), ("c", one_tree())], weights=[1, 5, 2]),
        "number",
        "frame",
    ),
    "voting_classifier": (
        ensemble.VotingClassifier([("a", LogisticRegression()), ("b", one_tree_classifier())], voting="soft"),
        "binary",
    ),
    "stacking": (ensemble.StackingRegressor([("a", Ridge()), ("b", one_tree())], cv=2, passthrough=True),),
    "stacking_classifier": (
        ensemble.StackingClassifier([("a", svm.LinearSVC()), ("b", one_tree_classifier())], cv=2),
        "binary",
    ),
    "multi_output": (MultiOutputRegressor(boosted()), "numbers"),
    "multi_output_classifier": (MultiOutputClassifier(one_tree_classifier()), "class_lists"),
    "chain": (RegressorChain(Ridge(), order=[2, 0, 1]), "numbers"),
    "one_versus_rest": (OneVsRestClassifier(LogisticRegression()), "classes"),
    "calibrated": (CalibratedClassifierCV(svm.LinearSVC(), cv=2, ensemble=False), "binary"),
    "calibrated_boosting": (CalibratedClassifierCV(boosted_classifier(), cv=2), "binary"),
    "calibrated_tree": (CalibratedClassifierCV(one_tree_classifier(), cv=2), "binary", "frame"),
    "bagging": (ensemble.BaggingRegressor(one_tree(), 4, max_features=2),),
    "bagging_linear": (ensemble.BaggingRegressor(Ridge(), 3, bootstrap_features=True),),
    "bagging_classifier": (ensemble.BaggingClassifier(one_tree_classifier(), 4, max_features=2), "classes"),
    "bagging_logistic": (ensemble.BaggingClassifier(LogisticRegression(), 2), "binary"),
    "search": (
        GridSearchCV(
            prepared(pre.StandardScaler(), pre.OneHotEncoder(), LogisticRegression()),
            {"logisticregression__C": [0.01, 1]},
            cv=2,
        ),
        "binary",
        "mixed",
    ),
}
MODELS = {name: partial(fitted, *recipe) for name, recipe in RECIPES.items()}


def fresh_table(name):
    """Other rows of the kind that the model was trained on."""
    return generated(RECIPES[name][2] if len(RECIPES[name]) > 2 else "array", seed=1)[0]


def library_outputs(model, table):
    """The outputs by the model's own code, one line for each row."""
    methods = ("predict_proba", "decision_function", "predict", "transform")
    result = next(getattr(model, name) for name in methods if hasattr(model, name))(table)
    result = np.hstack(result) if isinstance(result, list) else result
    return np.reshape(result.toarray() if hasattr(result, "toarray") else np.asarray(result), (len(table), -1))
