"""scikit-learn's decision trees, forests and boosted trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emlopt.importers.class_rule import ClassRule
from emlopt.importers.overrides import PREDICTING, require_stock
from emlopt.importers.sklearn.dispatch import in_step, predicts, refusal, write_estimator, write_transform
from emlopt.importers.sklearn.linear import inverse_link
from emlopt.importers.table import Table
from emlopt.importers.trees import Tree, onnx_trees
from emlopt.solvers.arrays import Floats

SINGLE_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor")


def _classic_tree(estimator: Any, values: Floats, targets: Sequence[int]) -> Tree:
    require_stock(estimator, PREDICTING)
    tree = estimator.tree_
    links = tree.children_left, tree.children_right, tree.missing_go_to_left.astype(bool)
    return Tree(tree.feature, tree.threshold, *links, values, targets)


def averaged_tree(estimator: Any, count: int) -> Tree:
    """One of `count` trees whose mean is predicted, with the outputs' classes one after the other."""
    tree = estimator.tree_
    values = tree.value[:, np.arange(tree.max_n_classes) < tree.n_classes[:, None]]
    return _classic_tree(estimator, values / count, range(values.shape[1]))


@predicts(*SINGLE_TREES)
@predicts("ExtraTreesClassifier", "ExtraTreesRegressor", "RandomForestClassifier", "RandomForestRegressor")
def _forest(estimator: Any, table: Table) -> Table:
    members = getattr(estimator, "estimators_", [estimator])
    trees = [averaged_tree(member, len(members)) for member in members]
    return onnx_trees(table, trees, len(trees[0].targets), float32=True)


@predicts("GradientBoostingClassifier", "GradientBoostingRegressor")
def _gradient_boosting(estimator: Any, table: Table) -> Table:
    # The exponential loss works in half log-odds.
    unit = 2.0 if estimator.loss == "exponential" else 1.0
    trees = [
        _classic_tree(member, unit * estimator.learning_rate * member.tree_.value[:, 0], [target])
        for (_, target), member in np.ndenumerate(estimator.estimators_)
    ]
    scores = onnx_trees(table, trees, estimator.estimators_.shape[1], float32=True)
    initial = estimator.init_
    if isinstance(initial, str) or (type(initial).__module__ == "sklearn.dummy" and initial.strategy != "stratified"):
        scores = scores.apply("Add", unit * estimator._raw_predict_init(np.zeros((1, table.width), np.float32))[0])
    else:
        scores = scores.apply("Add", _initial_scores(estimator, table))
    if not hasattr(estimator, "classes_"):
        return scores
    return replace(scores.softmax(), score_unit=unit, rule=ClassRule(tie="last" if scores.width == 1 else "first"))


def _initial_scores(estimator: Any, table: Table) -> Table:
    with in_step("init"):
        initial = write_estimator(estimator.init_, table.rounded_to_float32())
    if not hasattr(estimator, "classes_"):
        return initial
    if initial.scores is None:
        cause = f"starts from the logarithm of the probabilities of a {type(estimator.init_).__name__}"
        raise refusal(estimator, cause, "Leave out `init`, or give a LogisticRegression.")
    return initial.scores.take([1]) if initial.width == 2 else initial.scores


@predicts("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def _histogram_boosting(estimator: Any, table: Table) -> Table:
    levels = {}
    if estimator._preprocessor is not None:
        # The trees see the codes of the categories first, and then the numbers.
        categorical, encoder = estimator.is_categorical_, estimator._preprocessor.named_transformers_["encoder"]
        codes = write_transform(encoder, table.take(np.flatnonzero(categorical).tolist()))
        levels = {column: codes.levels(column, ()) for column in range(codes.width)}
        numeric = np.flatnonzero(~categorical).tolist()
        table = Table.beside([codes, table.take(numeric)]) if numeric else codes
    trees = [
        _histogram_tree(predictor, target)
        for iteration in estimator._predictors
        for target, predictor in enumerate(iteration)
    ]
    sums = onnx_trees(table, trees, estimator.n_trees_per_iteration_, levels=levels)
    scores = sums.apply("Add", np.ravel(estimator._baseline_prediction))
    return scores.softmax() if hasattr(estimator, "classes_") else inverse_link(estimator, estimator._loss, scores)


def _histogram_tree(predictor: Any, target: int) -> Tree:
    nodes = predictor.nodes
    leaf = nodes["is_leaf"].astype(bool)
    bits = np.unpackbits(predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    members = {
        node: frozenset(np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist())
        for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~leaf).tolist()
    }
    left, right = (np.where(leaf, -1, nodes[side].astype(np.int64)) for side in ("left", "right"))
    splits = nodes["feature_idx"], nodes["num_threshold"], left, right, nodes["missing_go_to_left"].astype(bool)
    return Tree(*splits, nodes["value"][:, None], [target], members)
