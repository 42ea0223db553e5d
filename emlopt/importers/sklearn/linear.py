"""scikit-learn's linear models and multi-layer perceptrons."""

from dataclasses import replace
from typing import Any

import numpy as np

from emlopt.importers.class_rule import ClassRule
from emlopt.importers.sklearn.dispatch import as_dense, predicts, refusal
from emlopt.importers.table import Table
from emlopt.importers.trees import Tree, onnx_trees

_ACTIVATIONS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "exp": "Exp"}
_INVERSE_LINKS = {"IdentityLink": "Identity", "LogLink": "Exp"}
# Below these log-odds, SciPy's sigmoid is exactly 0. A model of unscaled data gets there on its own training rows.
_UNDERFLOW = -float(np.log(np.finfo(np.float64).max))

LINEAR_REGRESSORS = (
    "ARDRegression",
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "HuberRegressor",
    "Lars",
    "LarsCV",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LassoLarsCV",
    "LassoLarsIC",
    "LinearRegression",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "OrthogonalMatchingPursuit",
    "OrthogonalMatchingPursuitCV",
    "PassiveAggressiveRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
    "TheilSenRegressor",
)

_WITHOUT_PROBABILITIES = (
    "LinearSVC",
    "PassiveAggressiveClassifier",
    "Perceptron",
    "RidgeClassifier",
    "RidgeClassifierCV",
)


@predicts(*LINEAR_REGRESSORS, "LinearSVR")
def _linear(estimator: Any, table: Table) -> Table:
    return table.linear(np.atleast_2d(as_dense(estimator.coef_)).T, estimator.intercept_)


@predicts(*_WITHOUT_PROBABILITIES)
def _linear_classifier(estimator: Any, table: Table) -> Table:
    scores = _linear(estimator, table)
    binarizer = getattr(estimator, "_label_binarizer", None)
    return scores.multilabel(scores) if binarizer and binarizer.y_type_.startswith("multilabel") else scores


def inverse_link(estimator: Any, loss: Any, table: Table) -> Table:
    link = type(loss.link).__name__
    if link not in _INVERSE_LINKS:
        raise refusal(estimator, f"has a loss with a {link}", "Use one of its built-in losses.")
    return table.apply(_INVERSE_LINKS[link])


@predicts("GammaRegressor", "PoissonRegressor", "TweedieRegressor")
def _generalised_linear(estimator: Any, table: Table) -> Table:
    return inverse_link(estimator, estimator._base_loss, _linear(estimator, table))


@predicts("CCA", "PLSCanonical", "PLSRegression")
def _partial_least_squares(estimator: Any, table: Table) -> Table:
    return _linear(estimator, table.apply("Sub", estimator._x_mean))


@predicts("NuSVC", "NuSVR", "SVC", "SVR")
def _support_vectors(estimator: Any, table: Table) -> Table:
    if estimator.kernel != "linear":
        raise refusal(estimator, f"has the kernel {estimator.kernel!r}", "Use kernel='linear', or an MLP.")
    if len(getattr(estimator, "classes_", ())) > 2 or hasattr(estimator, "predict_proba"):
        raise refusal(estimator, "couples pairs of classes", "Use a LinearSVC or a LogisticRegression.")
    # Not `coef_`: the library sums over the support vectors, and the check must see how much of that cancels.
    kernel = table.linear(as_dense(estimator.support_vectors_).T)
    return kernel.linear(as_dense(estimator.dual_coef_).T, estimator.intercept_)


@predicts("LinearDiscriminantAnalysis", "LogisticRegression", "LogisticRegressionCV")
def _logistic(estimator: Any, table: Table) -> Table:
    return _linear(estimator, table).softmax()


def one_versus_rest(log_odds: Table) -> Table:
    """Each class's sigmoid, divided by their sum. If all of them underflow, the classes are equally likely."""
    if log_odds.width == 1:
        return log_odds.softmax()
    # An underflown sigmoid gets one fixed score, so far below any other that its share is lost in rounding.
    shortfall = log_odds.apply("Neg").apply("Add", _UNDERFLOW).apply("Relu")
    scores = log_odds.apply("Add", shortfall).apply("Sub", _at_most(log_odds, _UNDERFLOW).apply("Mul", 40.0))
    shares = scores.apply("Neg").apply("Softplus").apply("Neg").softmax()
    # The highest log-odds decide, also where several sigmoids have reached 1.
    return replace(shares, rule=ClassRule(log_odds.tensor, "first"))


def all_underflow(log_odds: Table) -> Table:
    """1 if every sigmoid is 0 in float64, and else 0."""
    return _at_most(log_odds, _UNDERFLOW).linear(np.ones((log_odds.width, 1)), 1.0 - log_odds.width).apply("Relu")


def _at_most(table: Table, limit: float) -> Table:
    links = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, dtype=bool)
    values = np.array([[0.0], [1.0], [0.0]])
    stumps = [Tree(np.full(3, column), np.full(3, limit), *links, values, [column]) for column in range(table.width)]
    return onnx_trees(table, stumps, table.width)


@predicts("SGDClassifier")
def _stochastic_gradient_classifier(estimator: Any, table: Table) -> Table:
    if estimator.loss == "modified_huber":
        raise refusal(estimator, "has the loss 'modified_huber'", "Use loss='log_loss'.")
    scores = _linear(estimator, table)
    return one_versus_rest(scores) if estimator.loss == "log_loss" else scores


def _last_layer(estimator: Any, table: Table) -> Table:
    for weight, bias in zip(estimator.coefs_[:-1], estimator.intercepts_[:-1], strict=True):
        table = table.linear(weight, bias).apply(_ACTIVATIONS[estimator.activation])
    return table.linear(estimator.coefs_[-1], estimator.intercepts_[-1])


@predicts("MLPRegressor")
def _perceptron(estimator: Any, table: Table) -> Table:
    return _last_layer(estimator, table).apply(_ACTIVATIONS[estimator.out_activation_])


@predicts("MLPClassifier")
def _perceptron_classifier(estimator: Any, table: Table) -> Table:
    scores = _last_layer(estimator, table)
    several_labels = estimator.out_activation_ == "logistic" and scores.width > 1
    return scores.apply("Sigmoid").multilabel(scores) if several_labels else scores.softmax()


@predicts("DummyRegressor")
def _constant(estimator: Any, table: Table) -> Table:
    return table.constants(estimator.constant_)


@predicts("DummyClassifier")
def _constant_classifier(estimator: Any, table: Table) -> Table:
    if estimator.strategy == "stratified":
        raise refusal(estimator, "predicts at random", "Use strategy='prior'.")
    shares = table.constants(np.hstack(estimator.predict_proba(np.zeros((1, table.width)))))
    return replace(shares, rule=ClassRule(obstacle="predicts at random")) if estimator.strategy == "uniform" else shares
