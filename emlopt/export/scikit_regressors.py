"""The ONNX nodes of scikit-learn's linear regressors and multi-layer perceptron."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from emlopt.export.table import Table

_ACTIVATIONS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "exp": "Exp"}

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


def write_linear(estimator: Any, table: Table) -> Table:
    weight = np.atleast_2d(estimator.coef_.toarray() if issparse(estimator.coef_) else estimator.coef_)
    bias = np.broadcast_to(estimator.intercept_, len(weight))
    return table.computed(table.writer.dense(table.tensor, weight.T, bias), len(weight))


def write_perceptron(estimator: Any, table: Table) -> Table:
    writer, tensor = table.writer, table.tensor
    activations = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
    for weight, bias, activation in zip(estimator.coefs_, estimator.intercepts_, activations, strict=True):
        tensor = writer.node(_ACTIVATIONS[activation], writer.dense(tensor, weight, bias))
    return table.computed(tensor, len(estimator.intercepts_[-1]))
