"""scikit-learn's estimators that are made of other estimators."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emlopt.importers.class_rule import HIGHEST_SCORE
from emlopt.importers.sklearn.dispatch import (
    in_step,
    inverts,
    predicts,
    refusal,
    transforms,
    write_estimator,
    write_inverse,
    write_transform,
)
from emlopt.importers.sklearn.linear import all_underflow, one_versus_rest
from emlopt.importers.sklearn.transformers import by_column
from emlopt.importers.sklearn.trees import SINGLE_TREES, averaged_tree
from emlopt.importers.table import Table
from emlopt.importers.trees import onnx_trees

_SEARCHES = ("GridSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV", "RandomizedSearchCV")


def _through(steps: Iterable[tuple[str, Any]], table: Table) -> Table:
    for name, step in steps:
        with in_step(name):
            table = write_transform(step, table)
    return table


def _member(name: str, estimator: Any, table: Table) -> Table:
    with in_step(name):
        return write_estimator(estimator, table)


@predicts("Pipeline")
def _pipeline(pipeline: Any, table: Table) -> Table:
    name, last = pipeline.steps[-1]
    return _member(name, last, _through(pipeline.steps[:-1], table))


@transforms("Pipeline")
def _transforming_pipeline(pipeline: Any, table: Table) -> Table:
    return _through(pipeline.steps, table)


@inverts("Pipeline")
def _inverse_pipeline(pipeline: Any, table: Table) -> Table:
    for name, step in reversed(pipeline.steps):
        with in_step(name):
            table = write_inverse(step, table)
    return table


def _side_by_side(union: Any, branches: Iterable[tuple[str, Any, Table]]) -> Table:
    parts, weights = [], union.transformer_weights or {}
    for name, transformer, columns in branches:
        part = _through([(name, transformer)], columns)
        parts.append(part if weights.get(name) is None else by_column(part, "Mul", weights[name]))
    if not parts:
        raise refusal(union, "drops every column", "Keep at least one.")
    return Table.beside(parts)


@transforms("ColumnTransformer")
def _column_transformer(union: Any, table: Table) -> Table:
    columns = union._transformer_to_input_indices
    branches = (
        (name, transformer, table.take(columns[name]))
        for name, transformer, _ in union.transformers_
        if transformer != "drop" and len(columns[name])
    )
    return replace(_side_by_side(union, branches), sparse=union.sparse_output_)


@transforms("FeatureUnion")
def _feature_union(union: Any, table: Table) -> Table:
    return _side_by_side(union, ((name, part, table) for name, part in union.transformer_list if part != "drop"))


@predicts("TransformedTargetRegressor")
def _transformed_target(estimator: Any, table: Table) -> Table:
    predicted = _member("regressor", estimator.regressor_, table)
    with in_step("transformer"):
        return write_inverse(estimator.transformer_, predicted)


def _best(search: Any) -> Any:
    if not search.refit:
        raise refusal(search, "has refit=False and so holds no model", "Fit it with refit=True.")
    return search.best_estimator_


predicts(*_SEARCHES)(lambda search, table: write_estimator(_best(search), table))
transforms(*_SEARCHES)(lambda search, table: write_transform(_best(search), table))
predicts("FrozenEstimator")(lambda frozen, table: write_estimator(frozen.estimator, table))
transforms("FrozenEstimator")(lambda frozen, table: write_transform(frozen.estimator, table))
predicts("RANSACRegressor")(lambda ransac, table: _member("estimator", ransac.estimator_, table))
predicts("RFE", "RFECV")(lambda rfe, table: _member("estimator", rfe.estimator_, write_transform(rfe, table)))


def _require_probabilities(ensemble: Any, members: Iterable[Any]) -> None:
    for member in members if hasattr(ensemble, "classes_") else ():
        if not hasattr(member, "predict_proba"):
            cause = f"combines the labels of a {type(member).__name__}"
            raise refusal(ensemble, cause, "Use members that have `predict_proba`.")


def _named_members(ensemble: Any, table: Table) -> list[Table]:
    return [_member(name, member, table) for name, member in ensemble.named_estimators_.items() if member != "drop"]


def _mean(parts: Sequence[Table], weights: Any = None) -> Table:
    if len(parts) == 1:
        return replace(parts[0], rule=HIGHEST_SCORE)
    weights = np.ones(len(parts)) if weights is None else np.asarray(weights, dtype=np.float64)
    return Table.beside(parts).linear(np.kron(weights[:, None] / weights.sum(), np.eye(parts[0].width)))


@predicts("VotingClassifier", "VotingRegressor")
def _voting(ensemble: Any, table: Table) -> Table:
    if getattr(ensemble, "voting", "soft") != "soft":
        raise refusal(ensemble, "counts hard votes", "Use voting='soft'.")
    _require_probabilities(ensemble, ensemble.estimators_)
    return _mean(_named_members(ensemble, table), ensemble._weights_not_none)


@predicts("StackingClassifier", "StackingRegressor")
def _stacking(ensemble: Any, table: Table) -> Table:
    parts = _named_members(ensemble, table)
    if hasattr(ensemble, "classes_"):
        for member, method in zip(ensemble.estimators_, ensemble.stack_method_, strict=True):
            if method != ("predict_proba" if hasattr(member, "predict_proba") else "decision_function"):
                raise refusal(
                    ensemble, f"stacks the `{method}` of a {type(member).__name__}", "Use stack_method='auto'."
                )
        # Of two probabilities it keeps the second.
        parts = [part.take([part.width - 1]) if len(ensemble.classes_) == 2 else part for part in parts]
    stacked = Table.beside([*parts, table] if ensemble.passthrough else parts)
    return _member("final_estimator", ensemble.final_estimator_, stacked)


@predicts("MultiOutputClassifier", "MultiOutputRegressor")
def _multi_output(ensemble: Any, table: Table) -> Table:
    _require_probabilities(ensemble, ensemble.estimators_)
    return Table.beside([_member("estimator", member, table) for member in ensemble.estimators_])


@predicts("RegressorChain")
def _chain(chain: Any, table: Table) -> Table:
    width = table.width
    for member in chain.estimators_:
        table = Table.beside([table, _member("estimator", member, table)])
    return table.take((width + np.argsort(chain.order_)).tolist())


@predicts("OneVsRestClassifier")
def _one_versus_rest(ensemble: Any, table: Table) -> Table:
    parts = [_member("estimator", member, table) for member in ensemble.estimators_]
    if len(parts) == 1:
        return replace(parts[0], rule=HIGHEST_SCORE)
    if not hasattr(ensemble, "predict_proba"):
        scores = Table.beside(parts)
        return scores.multilabel(scores) if ensemble.multilabel_ else scores
    if ensemble.multilabel_:
        leads = [(part.scores or part).linear(np.array([[-1.0], [1.0]])) for part in parts]
        return Table.beside([part.take([1]) for part in parts]).multilabel(Table.beside(leads))
    log_odds = [part.scores.take([1]) for part in parts if part.scores]
    if len(log_odds) < len(parts):
        cause = f"divides by the sum of the probabilities of a {type(ensemble.estimator).__name__}"
        raise refusal(ensemble, cause, "Fit that classifier on all classes at once.")
    scores = Table.beside(log_odds)
    # Where all probabilities underflow, this wrapper leaves them at 0.
    shares = one_versus_rest(scores)
    return replace(shares.apply("Sub", all_underflow(scores).apply("Div", scores.width)), rule=shares.rule)


@predicts("CalibratedClassifierCV")
def _calibrated(ensemble: Any, table: Table) -> Table:
    if ensemble.method != "sigmoid" or len(ensemble.classes_) != 2:
        cause = f"calibrates {len(ensemble.classes_)} classes by the method {ensemble.method!r}"
        raise refusal(ensemble, cause, "Use method='sigmoid' with two classes, or give the classifier itself.")
    parts = []
    for fold in ensemble.calibrated_classifiers_:
        member, (curve,) = fold.estimator, fold.calibrators
        response = _member("estimator", member, table)
        if hasattr(member, "decision_function") and hasattr(member, "predict_proba"):
            if response.scores is None:
                cause = f"calibrates the raw scores of a {type(member).__name__}"
                raise refusal(ensemble, cause, "Give the classifier itself.")
            response = response.scores.apply("Div", response.score_unit)
        parts.append(response.take([response.width - 1]).apply("Mul", -curve.a_).apply("Sub", curve.b_).softmax())
    return _mean(parts)


@predicts("BaggingClassifier", "BaggingRegressor")
def _bagging(ensemble: Any, table: Table) -> Table:
    _require_probabilities(ensemble, ensemble.estimators_)
    width = getattr(ensemble, "n_classes_", None)
    members = list(zip(ensemble.estimators_, ensemble.estimators_features_, strict=True))
    kind = type(ensemble.estimator_)
    if kind.__name__ in SINGLE_TREES and kind.__module__.startswith("sklearn."):
        # As one forest, the trees share their splits.
        trees = []
        for member, features in members:
            tree = averaged_tree(member, len(members))
            targets = tree.targets if width is None else member.classes_.tolist()
            trees.append(replace(tree, feature=features[np.maximum(tree.feature, 0)], targets=targets))
        return onnx_trees(table, trees, width or len(trees[0].targets), float32=True)
    parts = []
    for member, features in members:
        part = _member("estimator", member, table.take(features.tolist()))
        # A member may not have met every class.
        parts.append(part if width is None else part.linear(np.eye(width)[member.classes_]))
    return _mean(parts)
