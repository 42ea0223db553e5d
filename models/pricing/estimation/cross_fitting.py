"""Nonlinear effects of the context, taken out by double machine learning (Chernozhukov and others, 2018)."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from emlopt.models.pricing.estimation.observations import Observations
from emlopt.solvers.arrays import Floats, Ints

FOLDS, FEWEST_ROWS, MOST_ROWS = 4, 60, 10_000
# A prediction counts if it goes with its target by so many standard errors.
SIGNIFICANCE = 2.5


def nonlinear_controls(rows: Observations, price: Floats, sales: Floats, random: np.random.Generator) -> Floats:
    """What trees predict from the context of the `price` and `sales` that the linear controls left unexplained.

    Each row is predicted by trees that never saw its period, so no control holds the row's own noise. A context that
    says nothing more about the price cannot bias its effect, and then there are no columns.
    """
    if len(rows) < FEWEST_ROWS or not rows.context.shape[1] or _is_one_flag(rows):
        return np.empty((len(rows), 0))
    group = rows.period if len(np.unique(rows.period)) >= 2 * FOLDS else np.arange(len(rows))
    group = np.unique(group, return_inverse=True)[1]
    fold = (random.permutation(group.max() + 1) % FOLDS)[group]
    expected = _out_of_fold(rows.context, price, fold, random)
    if expected @ price <= SIGNIFICANCE * np.linalg.norm(expected * price):
        return np.empty((len(rows), 0))
    controls = np.column_stack([expected, _out_of_fold(rows.context, sales, fold, random)])
    return np.asarray(controls / np.maximum(controls.std(axis=0), 1e-12))


def _is_one_flag(rows: Observations) -> bool:
    return rows.context.shape[1] == 1 and len(np.unique(rows.context)) <= 2


def _out_of_fold(features: Floats, target: Floats, fold: Ints, random: np.random.Generator) -> Floats:
    predicted = np.zeros(len(target))
    for held_out in range(FOLDS):
        training = random.permutation(np.flatnonzero(fold != held_out))[:MOST_ROWS]
        trees = HistGradientBoostingRegressor(
            learning_rate=0.2, max_iter=25, max_leaf_nodes=8, min_samples_leaf=10, max_bins=63, early_stopping=False
        )
        predicted[fold == held_out] = trees.fit(features[training], target[training]).predict(
            features[fold == held_out]
        )
    return predicted
